from headwaiter.examples import Scene, Tour

tour = Tour(
    "A help desk: a knowledge base, a CRM over HTTP, tickets, and e-mail that needs approval.",
    [
        Scene(
            "What does error E42 mean? Which plan is sam@example.com on?",
            "One specialist searches the help pages while another reads the CRM",
        ),
        Scene(
            "Open a ticket for sam@example.com: syncing fails with error E42.",
            "Triage asks for what it lacks, and code sets the priority",
            approve=True,
        ),
        Scene("It affects everyone.", approve=True),
        Scene("E-mail the customer about T-1001.", "No e-mail goes out until it is approved", approve=True),
        Scene("Please set your computers' clocks automatically. Syncing will then resume.", approve=True),
    ],
    ignores=["HELPDESK_CRM"],
)
