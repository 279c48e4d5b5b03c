"""A team behind HTTP and WebSocket. `table.py` lists what it does, and `app.py` starts it."""
