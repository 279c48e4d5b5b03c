"""Runs, events, signals and the inbox on disk. Start with `database.py`, then `migrations/0001_runs.sql`.

Each operation is written once, over queries that are named in `sql/`, and runs on `sqlite.py` or `postgres/`.
`claims.py` says who may write to a run, `appends.py` stores its events, and `index.py` the rows beside them.
"""
