import click

from headwaiter.cli.options import db_option, json_option
from headwaiter.cli.screen import print_json
from headwaiter.cli.stored import with_records


@click.command("case")
@click.argument("run_id", metavar="ID")
@db_option
@json_option
def command(run_id: str, db: str | None, as_json: bool) -> None:
    """Print a run as a case for `eval`, to append to a YAML file of cases.

    A run that went well expects the same owners and tools again. One that got a thumbs-down or a
    correction expects something better. The case holds the user's words and context: read it before you
    share it.

    \b
    Example:
      headwaiter runs case run_0655f3 >> cases.yaml
    """
    from headwaiter.evals.harvest import as_yaml, case_from

    case = case_from(with_records(db, lambda records: records.past(run_id)))
    if as_json:
        print_json(case)
    else:
        # The file that it is appended to may not end in a line break.
        click.echo(f"\n{as_yaml(case)}".encode(), nl=False)
