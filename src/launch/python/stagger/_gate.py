"""The gate. It mirrors gate.rs and Turns in slot.rs; slot_file.rs describes the file."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import json
import math
import os
import struct
import sys
import time
from collections.abc import Callable

from . import _leads

NOTICE_BYTES = 512
PULSE = struct.Struct("<4d")


def say(text: str) -> None:
    with contextlib.suppress(Exception):
        print(f"stagger: {text}", file=sys.stderr, flush=True)


class Gate:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.raw = b""
        self.lease: dict[str, int] | None = None
        self.timed = False
        self.said = None
        # The period and opening that were followed last, and the number of the turn taken.
        self.last: tuple[int, int, int] | None = None
        self.count = self.missed = 0
        self.first_s = self.last_s = self.waited_s = 0.0

    def read(self) -> None:
        raw = os.pread(self.descriptor, NOTICE_BYTES, 0)
        if raw == self.raw:
            return
        try:
            notice = json.loads(raw)
        except ValueError:
            # The follower was in the middle of writing it.
            return
        self.raw, self.timed = raw, notice["timed"]
        self.lease = notice["lease"] if notice["closed"] else None
        if notice["say"] not in (None, self.said):
            self.said = notice["say"]
            say(notice["say"])

    def release_ms(self, now_ms: float) -> float:
        lease = self.lease
        if not lease or now_ms >= lease["until_ms"]:
            self.last = None
            return now_ms
        period = lease["period_ms"]
        opening = (lease["shift_ms"] + lease["gate_ms"]) % period
        taken = self.last[2] if self.last and self.last[:2] == (period, opening) else None
        passed = math.floor((now_ms - opening) / period)
        late_by = now_ms - opening - passed * period
        if taken is not None and taken != passed and late_by <= lease["late_ms"]:
            turn, at_once = passed, True
        else:
            turn, at_once = passed + 1, taken is not None and period - late_by <= lease["early_ms"]
        self.missed += taken is not None and turn - taken > 1
        self.last = (period, opening, turn)
        return now_ms if at_once else max(now_ms, opening + turn * period)

    def wait(self, catch_up: Callable[[], None] | None) -> float:
        self.read()
        if self.timed and catch_up:
            catch_up()
        now_ms = time.time() * 1000
        release_ms = self.release_ms(now_ms)
        self.count += 1
        os.pwrite(
            self.descriptor, PULSE.pack(self.count, now_ms, release_ms, self.missed), NOTICE_BYTES
        )
        self.last_s = time.monotonic()
        self.first_s = self.first_s or self.last_s
        wait_s = (release_ms - now_ms) / 1000
        self.waited_s += wait_s
        return wait_s

    def sum_up(self, owner: int) -> None:
        if self.count and os.getpid() == owner:
            mean_ms = (self.last_s - self.first_s) * 1000 / max(self.count - 1, 1)
            times = f"mean {mean_ms:.1f} ms, waited {self.waited_s:.1f} s"
            say(f"{self.count} iterations, {times}, missed {self.missed} slots")


def _open() -> Gate | None:
    try:
        descriptor = os.open(os.environ["STAGGER_SLOT_FILE"], os.O_RDWR)
        # Of several workers on the leader's node, the first takes the gate.
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (KeyError, OSError):
        return None
    gate = Gate(descriptor)
    atexit.register(gate.sum_up, os.getpid())
    return gate


_gates: dict[int, Gate | None] = {}


def wait(catch_up: Callable[[], None] | None = None) -> float:
    """`catch_up` waits until the device has done all that the host has asked of it."""
    process = os.getpid()
    if process not in _gates:
        _gates[process] = _open() if _leads() else None
    gate = _gates[process]
    try:
        wait_s = gate.wait(catch_up) if gate else 0.0
    except (OSError, ArithmeticError, KeyError, TypeError) as error:
        _gates[process] = None
        say(f"the gate has failed, and the job runs free: {error!r}")
        return 0.0
    # Outside the try: what a signal's handler raises meanwhile is the script's own.
    if wait_s > 0:
        time.sleep(wait_s)
    return wait_s
