from headwaiter.examples import Scene, Tour

tour = Tour(
    "Write code, test it, review it: a fixed plan with typed hand-overs.",
    [
        # No `approve=True`: a demo must not run a model's code on your machine unread.
        Scene(
            "Write slugify(title): lower case, with one hyphen for each run of anything but a-z and 0-9.",
            "Running the code is a write, so the plan stops here until you approve it (try --serve)",
        )
    ],
    needs_model=True,
)
