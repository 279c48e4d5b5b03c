"""The shop on the scripted model of `tau2.py`, for `headwaiter serve`."""

import os
from dataclasses import replace
from pathlib import Path

from tests.acceptance.tau2 import load_cases, scripted_model, shop

team = replace(shop, model=scripted_model(load_cases(Path(os.environ["SHOP_DATA"]).parent)))
