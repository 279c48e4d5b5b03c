"""The schemas that follow from the code. `python -m headwaiter.protocol.publish` rewrites their files."""

import json
import operator
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from headwaiter import schemas
from headwaiter.protocol.codec import UPDATES
from headwaiter.protocol.inbox import Item
from headwaiter.protocol.views import Run


def derived() -> dict[str, dict[str, Any]]:
    message = schemas.SCHEMAS["message"]
    event = TypeAdapter(reduce(operator.or_, UPDATES.values())).json_schema()
    for name, kind in UPDATES.items():
        own = event["$defs"][kind.__name__]
        stamps = ["run_id", "type"] if name.startswith("text.") else ["run_id", "seq", "at", "type"]
        own["required"] = list(dict.fromkeys(stamps + own.get("required", [])))
    shapes = {
        "event": {"title": "Event", **event},
        "run": TypeAdapter(Run).json_schema(),
        "inbox-item": TypeAdapter(Item).json_schema(),
        "result": {"title": "Result", **message["$defs"]["result"]},
    }
    return {name: {"$schema": message["$schema"], **shape} for name, shape in shapes.items()}


if __name__ == "__main__":
    for name, schema in derived().items():
        Path(schemas.__file__).with_name(f"{name}.json").write_text(json.dumps(schema, indent=2) + "\n")
