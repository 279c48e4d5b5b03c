from headwaiter.examples import Scene, Tour

tour = Tour(
    "An after-sales team: orders, cancellations, returns and exchanges.",
    [
        Scene(
            "I'm sam@example.com. Where is #W1000001, has #W1000003 shipped, and what do you sell?",
            "A goal with several parts is split up, and specialists work on them at once",
        ),
        Scene(
            "Please cancel #W1000002, I ordered it by mistake.",
            "A write waits until it is approved: here, by the customer",
        ),
        Scene("yes"),
        Scene(
            "Could you sponsor our school's football team?",
            "What the team cannot do goes to a person",
            answer="We would be glad to hear more. I will e-mail you today.",
        ),
    ],
    ignores=["SHOP_DATA", "SHOP_CHANGES"],
)
