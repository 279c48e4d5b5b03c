from headwaiter.examples import Scene, Tour

tour = Tour(
    "Researchers search documents in parallel, a writer cites them, and a reviewer checks the report.",
    [
        Scene(
            "Should Sampleton buy electric buses? Weigh the cost against how they did in the trial.",
            "The user adds to the goal halfway, and the work already done is kept",
            add="Also say what the passengers thought.",
        )
    ],
    needs_model=True,
)
