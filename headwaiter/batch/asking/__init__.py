"""All that a job says to a language model, and what it believes of the replies. Read `asker` first.

A `question` is one kind of request. `packs` puts many rows in one, `asker` sends them until each has an
answer, and the `notebook` keeps what has been paid for.
"""
