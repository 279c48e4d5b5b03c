"""The faults. One counts only once it has really struck something."""

import asyncio
import math
import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from bench.faults.fleet import Fleet, Process
from bench.faults.world import MODEL_FAULTS, TOOL_FAULTS, World

_KILL, _FREEZE = "kill a process during a write", "freeze a process past its lease"


class Havoc:
    def __init__(self, fleet: Fleet, world: World, group: asyncio.TaskGroup, seed: int, lease: float) -> None:
        self.struck: Counter[str] = Counter()
        self._fleet, self._world, self._group, self._lease = fleet, world, group, lease
        self._dice = random.Random(seed)
        self._spared_until: dict[str, float] = {}
        """By service, which would otherwise hardly ever be up."""
        self._last_ambush = _KILL
        self._faults: dict[str, tuple[int, Callable[[], bool]]] = {
            "kill a process": (2, partial(self._signal, signal.SIGKILL)),
            _KILL: (2, self._kill_in_a_write),
            "stop a process with SIGTERM": (1, partial(self._signal, signal.SIGTERM)),
            "freeze a process briefly": (3, self._freeze_briefly),
            _FREEZE: (1, self._freeze_in_a_write),
            "fail model calls": (4, partial(self._fail, world.model_faults, MODEL_FAULTS)),
            "fail tool calls": (4, partial(self._fail, world.tool_faults, TOOL_FAULTS)),
            **{f"cut connections to {name}": (3, partial(self._cut, name)) for name in fleet.wires},
            **{f"crash and restart {name}": (1, partial(self._restart, name)) for name in fleet.services},
        }
        if "postgres" in fleet.wires:
            self._faults["lose a commit or its reply"] = (3, self._lose_a_commit)
        self._cards = [name for name, (copies, _) in self._faults.items() for _ in range(copies)]
        self._deck = self._dice.sample(self._cards, len(self._cards))

    def strike(self) -> None:
        """The first fault that can strike now, from a shuffled deck.

        The first deck is played out, so that even a short campaign meets every fault. After that, cards that
        must wait hold nothing up.
        """
        if name := next((name for name in self._deck if self._faults[name][1]()), None):
            self._deck.remove(name)
            self.struck[name] += 1
        elif self.struck.total() >= len(self._cards):
            self._deck = self._dice.sample(self._cards, len(self._cards))

    @property
    def needs_work(self) -> bool:
        """A fault lies in wait for a write."""
        return bool(self._world.at_next_write)

    def unspent(self) -> Counter[str]:
        """Call off the faults that still lie in wait, and count them."""
        wires = self._fleet.wires.get("postgres", [])
        left = Counter(
            {
                self._last_ambush: len(self._world.at_next_write),
                "fail model calls": len(self._world.model_faults),
                "fail tool calls": len(self._world.tool_faults),
                "lose a commit or its reply": sum(wire.cut_at_commit(None) for wire in wires),
            }
        )
        self._world.at_next_write.clear()
        return left

    def _victim(self) -> Process | None:
        return self._dice.choice([process for process in self._fleet.processes if process.is_well] or [None])

    def _signal(self, number: signal.Signals) -> bool:
        if self._is_one_down() or not (victim := self._victim()):
            return False
        victim.signal(number)
        return True

    def _is_one_down(self) -> bool:
        """Processes end one at a time, or on a slow machine they would do nothing but start."""
        since = time.monotonic() - self._lease / 3
        starting = any(not each.ready.is_set() or each.ready_at > since for each in self._fleet.processes)
        return starting or bool(self._world.at_next_write)

    def _kill_in_a_write(self) -> bool:
        return not self._is_one_down() and self._ambush(_KILL, lambda writer: writer.signal(signal.SIGKILL))

    def _freeze_in_a_write(self) -> bool:
        """Whoever writes surely holds runs. One process stays awake, to take them."""
        if self._world.at_next_write or any(process.frozen for process in self._fleet.processes):
            return False
        return self._ambush(_FREEZE, partial(self._freeze, seconds=self._lease * 5 / 3))

    def _ambush(self, name: str, attack: Callable[[Process], None]) -> bool:
        def spring(pid: int) -> None:
            if writer := next(
                (each for each in self._fleet.processes if each.pid == pid and each.is_well), None
            ):
                attack(writer)
            else:  # Another fault got there first, so the next writer has it.
                self._world.at_next_write.append(spring)

        self._world.at_next_write.append(spring)
        self._last_ambush = name
        return True

    def _freeze_briefly(self) -> bool:
        if victim := self._victim():
            self._freeze(victim, self._dice.uniform(0.2, 2))
        return bool(victim)

    def _freeze(self, victim: Process, seconds: float) -> None:
        async def thaw(pid: int) -> None:
            await asyncio.sleep(seconds)
            if victim.pid == pid:
                victim.signal(signal.SIGCONT)

        victim.signal(signal.SIGSTOP)
        self._group.create_task(thaw(victim.pid))

    def _fail(self, next_calls: list, faults: tuple) -> bool:
        next_calls += self._dice.choices(faults, k=self._dice.randint(1, 8))
        return True

    def _cut(self, name: str) -> bool:
        return self._dice.choice(self._fleet.wires[name]).cut() > 0

    def _lose_a_commit(self) -> bool:
        wire = self._dice.choice(self._fleet.wires["postgres"])
        return not wire.cut_at_commit(self._dice.choice(["cut_before", "cut_after", "cut_after"]))

    def _restart(self, name: str) -> bool:
        async def restart(pause: float) -> None:
            await asyncio.to_thread(self._fleet.services[name].stop)
            await asyncio.sleep(pause)
            await asyncio.to_thread(self._fleet.services[name].start)
            self._spared_until[name] = time.monotonic() + self._lease

        if time.monotonic() < self._spared_until.get(name, 0):
            return False
        self._spared_until[name] = math.inf
        self._group.create_task(restart(self._dice.uniform(0, 2)))
        return True
