"""A team behind HTTP and WebSocket.

Read `table.py` first: it lists every operation and who may call it. An operation is a function, such as
those in `runs.py`, whose parameters are the request's fields. `http.py` and `websocket.py` carry requests
to it, `gate.py` lets callers in, `visibility.py` says what they see, and `app.py` puts these together.
"""
