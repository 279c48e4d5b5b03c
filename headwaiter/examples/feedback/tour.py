from headwaiter.examples import Tour

tour = Tour(
    "Label a file of customer feedback, and report what to fix first.",
    command=["classify", "feedback.csv", "--labels", "labels.yaml", "--examples", "examples.csv"],
)
