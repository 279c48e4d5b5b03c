"""The handle on one held run: record, commit, reserve."""
