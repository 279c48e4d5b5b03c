"""Which indexed rows each event changes. They are stored in the same transaction as the event."""

from collections.abc import Iterator
from functools import partial

from headwaiter.protocol import events as ev
from headwaiter.protocol.moves import patched
from headwaiter.protocol.state import Call, CallStatus, State
from headwaiter.storage import index, threads
from headwaiter.storage.database import Work
from headwaiter.storage.threads import Thread


class Indexer:
    """Keeps the run's rows, and its thread, in step with its state."""

    def __init__(self, state: State, thread: Thread, lane: str) -> None:
        self._state, self._thread, self._lane = state, thread, lane
        self._listed_at_rest = False
        """It has been listed as waiting while still held, because a write was under way."""
        self._writes_seen = len(state.writes)
        self._open_writes: dict[Call, CallStatus] = {
            call: call.status for call in state.writes.values() if call.status is not CallStatus.DONE
        }

    def rows(self, event: ev.Event) -> Iterator[Work[object]]:
        """For an event that has just been folded."""
        state, thread = self._state, self._thread
        match event:
            case ev.ToolFinished(state=changes) if changes:
                thread.state = patched(thread.state, changes)
                if state.started.thread:
                    yield index.thread_state(self._lane, thread.state)
            case ev.InputChecked(history=history) if history and state.started.thread:
                thread.before = history
                yield partial(threads.begin, lane=self._lane, history=history)
            case ev.ThreadSummarised():
                yield index.thread_summary(self._lane, event)
            case ev.InboxOpened():
                yield index.item(state, event.item)
            case ev.InboxWithdrawn():
                yield index.closed_item(event.item_id)
            case ev.UserSent():
                yield from (index.item(state, item) for item in state.items.values())
            case ev.RunWaiting() | ev.RunFinished():
                self._listed_at_rest = True
                yield index.run(state, release=False)
            case ev.RunClaimed() if self._listed_at_rest:
                yield index.run(state, release=False)
        for call in self._changed_writes() if state.writes else ():
            self._open_writes[call] = call.status
            if call.status is CallStatus.DONE:
                del self._open_writes[call]
            yield index.write(state, self._lane, call, event.at)

    def _changed_writes(self) -> list[Call]:
        """Decisions and cancellations change writes too, so they are compared, not told by the event."""
        writes = self._state.writes
        changed = [call for call, status in self._open_writes.items() if call.status is not status]
        if len(writes) > self._writes_seen:
            self._writes_seen = len(writes)
            changed.append(next(reversed(writes.values())))
        return changed
