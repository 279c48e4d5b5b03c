"""Runs, events, signals and the inbox on disk. All SQL lives here, in `.sql` files."""
