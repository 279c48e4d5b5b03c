"""A team whose runs freeze or kill their process. HAZARDS names a folder for what it leaves behind."""

import os
import signal
from pathlib import Path

from headwaiter import tool
from headwaiter.storage import claims
from headwaiter.testing import ScriptedModel, call, finish
from tests.bank import forever, solo

claims.LEASE_SECONDS = 5
FOLDER = Path(os.environ["HAZARDS"])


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
        os.kill(os.getpid(), signal.SIGKILL)
    if "bystander" in asked.text:
        await forever()
    if "freeze" in asked.text and not any(FOLDER.glob("*.froze")):
        (FOLDER / f"{os.getpid()}.froze").touch()
        os.kill(os.getpid(), signal.SIGSTOP)
    return call("pay")


team = solo(ScriptedModel(script), pay)
