"""`headwaiter corrections`: the labels that people have corrected, which later jobs keep."""

import click

from headwaiter.batch import corrections
from headwaiter.cli.options import db_option, json_option
from headwaiter.cli.screen import count, result, table
from headwaiter.cli.stored import with_records
from headwaiter.errors import BadInput, NotFound
from headwaiter.protocol.markers import clip
from headwaiter.runtime.records import Records

tenant_option = click.option("--tenant", metavar="NAME", default="default", show_default=True)


@click.group("corrections")
def command() -> None:
    """List and delete the corrections that `classify` has been given.

    \b
    Example:
      headwaiter corrections list
    """


@command.command("list")
@tenant_option
@db_option
@json_option
def list_corrections(tenant: str, db: str | None, as_json: bool) -> None:
    """List corrections, oldest first. With --json, the list can be given as --examples.

    \b
    Example:
      headwaiter corrections list --json > examples.json
    """
    kept = with_records(db, lambda records: corrections.latest(records.database, tenant))
    rows = [(one.id, one.label, one.severity or "", clip(one.text or "(pruned)", 300)) for one in kept]
    shown = table(["id", "label", "severity", "text"], rows) if kept else "There are no corrections."
    result(as_json, kept, [shown])


@command.command("delete")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="All of the tenant's.")
@tenant_option
@db_option
@json_option
def delete(ids: tuple[str, ...], everything: bool, tenant: str, db: str | None, as_json: bool) -> None:
    """Delete corrections for good, so that later jobs label those texts afresh.

    \b
    Example:
      headwaiter corrections delete 3f9a61c07be24d58a1c0
    """
    if bool(ids) == everything:
        raise BadInput("Give either ids or --all. `headwaiter corrections list` shows the ids.")

    async def work(records: Records) -> int:
        known = {one.id for one in await corrections.latest(records.database, tenant)}
        if unknown := set(ids) - known:
            raise NotFound(
                f"There is no correction {min(unknown)}. `headwaiter corrections list` shows the ids."
            )
        await corrections.delete(records.database, tenant, doomed := set(ids) or known)
        await records.database.scrub()
        return len(doomed)

    deleted = with_records(db, work)
    result(as_json, {"deleted": deleted}, [f"Deleted {count(deleted, 'correction')}."])
