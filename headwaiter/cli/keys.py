"""`keys`: who may call a server."""

import click

from headwaiter.cli.options import db_option, json_option, option
from headwaiter.cli.screen import print_json, result, table
from headwaiter.cli.stored import with_records
from headwaiter.runtime import requests
from headwaiter.storage import keys
from headwaiter.storage.database import T, Work


@click.group("keys")
def command() -> None:
    """Create, list and revoke a server's keys. A running server sees each change at once.

    \b
    Example:
      headwaiter keys create --tenant acme --role client
    """


@command.command()
@option("--tenant", default="default", help="Whose runs the key may see.")
@option(
    "--role",
    type=click.Choice(["client", "reviewer", "admin"]),
    default="client",
    help="A client starts runs, a reviewer also decides the inbox, and an admin may do everything.",
)
@option("--name", help="Who holds it. Its decisions are recorded under this name.")
@db_option
@json_option
def create(tenant: str, role: str, name: str | None, db: str | None, as_json: bool) -> None:
    """Make a key. It is shown only this once.

    \b
    Example:
      headwaiter keys create --tenant acme --role reviewer --name night-shift
    """
    requests.name("tenant", tenant)
    requests.name("name", name)
    id, secret = _stored(db, lambda sql: keys.create(sql, tenant, keys.Role(role), name))
    if as_json:
        print_json({"id": id, "key": secret})
    else:
        click.echo(f"Made {id}, with the role {role} in tenant {tenant}. It is not shown again:", err=True)
        click.echo(secret)


@command.command("list")
@db_option
@json_option
def list_keys(db: str | None, as_json: bool) -> None:
    """List the keys, without their secrets.

    \b
    Example:
      headwaiter keys list --json
    """
    found = _stored(db, keys.listed)
    rows = [
        (
            k.id,
            k.tenant,
            k.role,
            f"{k.created_at:%Y-%m-%d}",
            "revoked" if k.revoked_at else "live",
            k.name or "",
        )
        for k in found
    ]
    listed = table(["Id", "Tenant", "Role", "Made", "State", "Name"], rows)
    result(
        as_json, found, [listed if found else "There are no keys. Make one with `headwaiter keys create`."]
    )


@command.command()
@click.argument("key_id", metavar="ID")
@db_option
def revoke(key_id: str, db: str | None) -> None:
    """Revoke a key, with its tokens and its open connections.

    \b
    Example:
      headwaiter keys revoke key_0657f3a1c2b4e9d8a7c6b5a4f
    """
    _stored(db, lambda sql: keys.revoke(sql, key_id))
    click.echo(f"Revoked {key_id}.")


def _stored(db: str | None, work: Work[T]) -> T:
    return with_records(db, lambda records: records.database.write(work))
