"""Cases, their scoring and comparison, and replays of stored runs."""
