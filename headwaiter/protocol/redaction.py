"""Keeps secrets and card numbers out of text that leaves the process."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]+:([^/@\s]+)@")
_CARD = re.compile(
    r"(?<![0-9A-Za-z#.])[2-6]\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}|([ -])\d{6}\2\d{4,5})(?!\d)"
)
_LAST_DIGITS = re.compile(r"\d[\d -]*$")
SHORTEST_SECRET = 8


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    named = [value for name, value in environment.items() if _SECRET_NAME.search(name)]
    return named + [found for value in environment.values() for found in _URL_PASSWORD.findall(value)]


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        # A plain word, such as the password "postgres", would blank out ordinary prose.
        kept = {s for s in secrets if len(s) >= SHORTEST_SECRET and not (s.isalpha() and len(s) < 16)}
        self._secrets = sorted(kept, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return _CARD.sub(_mask_card, text)

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.json(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.json(inner) for inner in value]
        return self(value) if isinstance(value, str) else value

    def split(self, text: str) -> tuple[str, str]:
        """Streamed text that is safe to show, and the tail that may turn out to be part of a secret."""
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        cut = len(text)
        if (text[-1:].isdigit() or text[-2:-1].isdigit()) and (digits := _LAST_DIGITS.search(text)):
            cut = digits.start()
        for secret in self._secrets:
            start = text.find(secret[0], max(0, len(text) - len(secret)))
            while 0 <= start < cut and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            cut = start if 0 <= start < cut else cut
        return _CARD.sub(_mask_card, text[:cut]) if cut > 12 else text[:cut], text[cut:]


def _mask_card(match: re.Match[str]) -> str:
    digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
    luhn = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return match[0] if luhn % 10 else f"[card ending {match[0][-4:]}]"
