"""PostgreSQL, which any number of processes share. Start with `database.py`."""
