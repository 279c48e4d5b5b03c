import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headwaiter.protocol import events as ev
from headwaiter.protocol.codec import UPDATES
from headwaiter.protocol.fold import _FOLDS, fold
from headwaiter.protocol.publish import derived
from headwaiter.protocol.redaction import Redactor, secrets_in
from headwaiter.protocol.transitions import TRANSITIONS, IllegalTransition, check
from headwaiter.schemas import SCHEMAS, validator

MESSAGE = {
    "message_id": "m", "task_id": "t", "type": "dispatch", "sender": "supervisor", "receiver": "a",
    "intent": "perform", "payload": {"instruction": "Go", "after": []}, "context_ref": "r/t", "priority": 0,
    "owner": "a", "deadline": "2026-01-01T00:00:00Z",
}  # fmt: skip


def test_the_published_schemas_are_valid_and_up_to_date():
    for schema in SCHEMAS.values():
        jsonschema_rs.meta.validate(schema)
    for name, schema in derived().items():
        assert SCHEMAS[name] == schema, "run python -m headwaiter.protocol.publish"


@pytest.mark.parametrize(
    "change", [{"type": "result"}, {"deadline": "soon"}, {"owner": ""}, {"payload": {}}, {"extra": 1}]
)
def test_the_message_schema_checks_each_field_and_each_types_payload(change):
    assert validator("message").problem(MESSAGE) is None
    assert validator("message").problem(MESSAGE | change)


def test_every_stored_event_has_a_transition_and_a_fold():
    stored = {kind for kind in UPDATES.values() if issubclass(kind, ev.Event)} - {ev.RunStarted}
    assert stored == set(_FOLDS)
    assert stored - {ev.MessageSent} <= set(TRANSITIONS)


def test_nothing_new_begins_in_a_run_that_has_ended():
    state = fold([ev.RunStarted(goal="g", team="t", tenant="t"), ev.RunFinished(status="done", answer="")])
    for event in (
        ev.RunClaimed(version=""),
        ev.ToolStarted(task_id="t", call_id="c", tool="x", arguments={}),
    ):
        with pytest.raises(IllegalTransition):
            check(state, event)


def test_secrets_are_found_by_name_and_in_urls_but_plain_words_are_left_alone():
    environment = {
        "A_TOKEN": "tok-12345678",
        "DB": "postgresql://u:p4ss-w0rd@h/db",
        "PG_PASSWORD": "postgres",
    }
    redact = Redactor(secrets_in(environment | {"HOME": "/home/someone"}))
    assert (
        redact("tok-12345678 p4ss-w0rd postgres /home/someone") == "[secret] [secret] postgres /home/someone"
    )


PIECES = ["sk-abc123XYZ", "4111 1111 1111 1111", "378282246310005", "sk-", "12", " ", ". ", "word", "中文"]


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.integers(1, 9))
def test_streamed_text_never_shows_what_the_whole_would_hide(pieces, size):
    redact, text = Redactor(["sk-abc123XYZ"]), " ".join(pieces)
    shown = held = ""
    for start in range(0, len(text), size):
        safe, held = redact.split(held + text[start : start + size])
        shown += safe
        assert redact(text).startswith(shown)
