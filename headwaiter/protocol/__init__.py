"""Messages, events, state and the transition table. Pure: no I/O and no clock."""
