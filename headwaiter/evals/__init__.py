"""Tries a team on cases, and on stored runs. Start with running.py.

An eval reads cases.py, plays them on a team with stand-ins (rehearsal.py), holds what happened against what
was expected (scoring.py, judge.py) and sums that up (report.py). A stored run can become a case (harvest.py),
be read back (transcript.py), or be played again on today's code (replay.py, departures.py).
"""
