"""A team whose runs freeze or kill their process. HAZARDS names a folder for what it leaves behind."""

import os
import signal
import sys
from pathlib import Path

from headwaiter import tool
from headwaiter.storage.claims import LEASE_SECONDS
from headwaiter.testing import ScriptedModel, call, finish
from tests.bank import forever, solo
from tests.services import number_from

FOLDER = Path(os.environ["HAZARDS"])
[DB] = [option.removeprefix("--db=") for option in sys.argv if option.startswith("--db=")]


def stop_for_a_whole_lease(how):
    """As far as the database can tell. Writing first also sees that no commit of ours is under way."""
    age = f"UPDATE holders SET expires_at = expires_at - {LEASE_SECONDS}"
    number_from(DB, f"{age} WHERE id IN (SELECT holder FROM runs) RETURNING expires_at")
    os.kill(os.getpid(), how)


@tool(approval=False)
def pay() -> str:
    with (FOLDER / "ledger").open("a") as ledger:
        print("paid", file=ledger)
    return "Paid"


async def script(asked):
    if asked.step or ("bystander" in asked.text and (FOLDER / "poisoned").exists()):
        return finish("Done.")
    if "poison" in asked.text:
        (FOLDER / "poisoned").touch()
        stop_for_a_whole_lease(signal.SIGKILL)
    if "bystander" in asked.text:
        await forever()
    if "freeze" in asked.text and not (FOLDER / "froze").exists():
        (FOLDER / "froze").touch()
        stop_for_a_whole_lease(signal.SIGSTOP)
    return call("pay")


team = solo(ScriptedModel(script), pay)
