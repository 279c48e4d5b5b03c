"""The arguments and options that several commands share."""

import click

team_argument = click.argument("team_name", metavar="TEAM")
db_option = click.option(
    "--db",
    metavar="PATH|URL",
    help="A SQLite file or a postgresql:// URL.  [default: HEADWAITER_DB, else .headwaiter/headwaiter.db]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
