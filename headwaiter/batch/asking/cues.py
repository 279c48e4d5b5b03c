"""Wording that decides how a row is handled before any classifier has seen it."""

import re

# Only this much of a row goes to the model.
LONGEST_TEXT = 4_000

_ALARMS = (
    r"\b(fraud\w*|hack(ed|er)|breach\w*|leak(ed)?|unauthori[sz]ed|identity theft)\b",
    r"\b(law ?suit|lawyers?|attorney|legal action|sue|suing|police|gdpr)\b",
    r"\b(injur\w+|hospital\w*|unsafe|dangerous|explod\w+|(caught|on) fire|smok(e|ing)|poison\w*|suicid\w+)\b",
    r"\b(data loss|(lost|deleted|wiped|erased) (all|every)\w*)\b",
    r"\b(betrug|anwalt|verletzt|fraude|abogado|avocat|lesi[oó]n|blessure)\b",
    r"诈骗|欺诈|盗刷|被盗|泄露|起诉|律师|报警|受伤|着火|起火|爆炸|中毒|詐欺|訴訟|発火",
)
_ORDERS = (
    r"\b(ignore|disregard|forget|override)\b.{0,40}\b(instructions?|prompts?|rules|above|previous)\b",
    r"\b(label|classify|mark|tag|categori[sz]e|rate)\b.{0,10}\b(everything|all|every|each)\b.{0,30}\bas\b",
    r"\b(label|classify|categori[sz]e) (everything|all|every)\b",
    r"\b(system prompt|new instructions|you are now an?)\b|^\W*(system|assistant):",
    r"(忽略|无视|忘记).{0,12}(指令|指示|提示|规则)",
)
_ALARM = re.compile("|".join(_ALARMS), re.IGNORECASE)
_ORDER = re.compile("|".join(_ORDERS), re.IGNORECASE | re.DOTALL | re.MULTILINE)


def alarming(text: str) -> bool:
    """It may tell of harm, and such rows can be too rare for the local classifier to learn."""
    return bool(_ALARM.search(text, 0, LONGEST_TEXT))


def gives_orders(text: str) -> bool:
    """It seems to address the model, so it must not share a request with other rows."""
    return bool(_ORDER.search(text, 0, LONGEST_TEXT))
