"""The gate. It mirrors the gate crate, where slot_file.rs describes the file.

tests/gates/vectors.toml holds both gates to the same behaviour.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import itertools
import json
import math
import os
import struct
import sys
import time
from collections.abc import Callable
from typing import Any

import stagger

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._board import Pieces

LINK = "/memfd:stagger-slot (deleted)"
NOTICE_BYTES = 512
PULSE = struct.Struct("<4d")
MAX_PERIOD_MS = 3_600_000
FIRST_READS = 5
SLOT_KEYS = ("period_ms", "shift_ms", "gate_ms", "early_ms", "late_ms")
OUT_OF_BOUNDS = (
    "the job's slot has a period that is not between a millisecond and an hour, so it runs free"
)
NO_SLOT_FILE = "STAGGER_SLOT_FILE names no slot file on this node; put `stagger run` after srun"
NO_BOARD = "this gate cannot share memory and pipes with `stagger run`, so it does not yield"


class Aside(Exception):
    """Why this process is not the one that waits."""


def say(text: str) -> None:
    with contextlib.suppress(Exception):
        print(f"stagger: {text}", file=sys.stderr, flush=True)


def parse(raw: bytes) -> dict[str, Any] | None:
    """None for a notice that is torn, or is none."""

    def whole(value: object, bits: int) -> bool:
        return type(value) is int and 0 <= value < 1 << bits

    try:
        notice = {
            "lease": None,
            "say": None,
            "node": None,
            "pieces": False,
            **json.loads(raw.decode()),
        }
        lease = notice["lease"]
        sound = (
            len(raw) == NOTICE_BYTES
            and whole(notice["job"], 32)
            and all(isinstance(notice[key], bool) for key in ("closed", "timed", "pieces"))
            and all(isinstance(notice[key], (str, type(None))) for key in ("say", "node"))
            and (lease is None or whole(lease["until_ms"], 64))
            and (lease is None or all(whole(lease[key], 32) for key in SLOT_KEYS))
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return notice if sound else None


def job_ids() -> list[str]:
    """The job's id and, in a heterogeneous job, those of all its components."""
    first = os.environ.get("SLURM_JOB_ID", "")
    groups = (os.environ.get(f"SLURM_JOB_ID_HET_GROUP_{group}", "") for group in range(256))
    components = list(itertools.takewhile(bool, groups))
    return components if first in components else [first]


class Held:
    """A descriptor of the gate's, in a program that knows nothing of it."""

    def __init__(self, path: str, link: str, otherwise: str) -> None:
        # Merely opening a FIFO or a device has effects. The second look is at what was opened.
        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            if os.readlink(path) == link:
                self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)
                undo.callback(os.close, self.descriptor)
                if os.readlink(f"/proc/self/fd/{self.descriptor}") == link:
                    self.status = os.fstat(self.descriptor)
                    undo.pop_all()
                    return
        raise Aside(otherwise)

    def is_open(self) -> bool:
        """A program that closes all its descriptors may use the same number for another file."""
        try:
            return os.path.samestat(self.status, os.fstat(self.descriptor))
        except OSError:
            return False

    def close(self) -> None:
        if self.is_open():
            os.close(self.descriptor)


class Gate(Held):
    def __init__(self, path: str) -> None:
        super().__init__(path, LINK, NO_SLOT_FILE)
        self.process = os.getpid()
        # Where the follower's descriptors are, until its bells have been tried.
        self.folder: str | None = os.path.dirname(path)
        self.pieces: Pieces | None = None
        self.ids, self.node = job_ids(), os.environ.get("SLURMD_NODENAME")
        self.raw = b""
        self.notice: dict[str, Any] = {}
        self.said: str | None = None
        # The period and opening that were followed last, and the number of the turn taken.
        self.last: tuple[int, int, int] | None = None
        self.count = self.missed = 0
        self.first_s = self.last_s = self.waited_s = 0.0

    def take(self) -> None:
        for _ in range(FIRST_READS):
            self.read()
            if self.notice:
                break
            time.sleep(0.001)
        else:
            raise Aside("the slot file cannot be read")
        try:
            # Of several workers on the leader's node, the first takes the gate.
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise Aside("another gate of this job already waits for its slot") from None

    def read(self) -> None:
        """The last notice stands while the follower is in the middle of writing one."""
        raw = os.pread(self.descriptor, NOTICE_BYTES, 0)
        notice = parse(raw) if raw != self.raw else None
        if not notice:
            return
        if str(notice["job"]) not in self.ids:
            raise Aside("STAGGER_SLOT_FILE is another job's; start this one with `stagger run`")
        if self.node and notice["node"] not in (None, self.node):
            raise Aside("STAGGER_SLOT_FILE is another node's; put `stagger run` after srun")
        self.raw, self.notice = raw, notice

    def release_ms(self, lease: dict[str, int] | None, now_ms: float) -> float:
        if not lease:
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
        return now_ms if at_once else max(now_ms, min(opening + turn * period, lease["until_ms"]))

    def wait(self, catch_up: Callable[[], None] | None) -> float:
        if os.getpid() != self.process:
            raise Aside("this process was forked from the one that has the gate")
        if not self.is_open():
            raise Aside("the program has closed the slot file")
        self.read()
        if self.notice["timed"] and catch_up:
            catch_up()
        now_ms = time.time() * 1000
        lease, text = self.notice["lease"], self.notice["say"]
        if not lease or not self.notice["closed"] or now_ms >= lease["until_ms"]:
            lease = None
        elif not 1 <= lease["period_ms"] <= MAX_PERIOD_MS:
            lease, text = None, OUT_OF_BOUNDS
        if text not in (None, self.said):
            self.said = text
            say(text)
        release_ms = self.release_ms(lease, now_ms)
        self.count += 1
        os.pwrite(
            self.descriptor, PULSE.pack(self.count, now_ms, release_ms, self.missed), NOTICE_BYTES
        )
        stagger._piece = self.begin_lap() if self.notice["pieces"] else stagger._at_once
        self.last_s = time.monotonic()
        self.first_s = self.first_s or self.last_s
        wait_s = (release_ms - now_ms) / 1000
        self.waited_s += wait_s
        return wait_s

    def begin_lap(self) -> contextlib.AbstractContextManager[None]:
        """Returns what this iteration's pieces are to enter."""
        folder, self.folder = self.folder, None
        if folder is not None:
            try:
                from ._board import Pieces

                self.pieces = Pieces(folder, self.descriptor)
            except (Aside, ImportError, OSError):
                say(NO_BOARD)
        if not self.pieces:
            return stagger._at_once
        self.pieces.lap()
        return self.pieces

    def sum_up(self) -> None:
        if self is _gate and self.count and os.getpid() == self.process:
            mean_ms = (self.last_s - self.first_s) * 1000 / max(self.count - 1, 1)
            times = f"mean {mean_ms:.1f} ms, waited {self.waited_s:.1f} s"
            held_s = self.pieces and self.pieces.held_s
            held = f", yielded {held_s:.1f} s" if held_s else ""
            say(f"{self.count} iterations, {times}, missed {self.missed} slots{held}")


_gate: Gate | None = None
_tried = False


def say_if_unused() -> None:
    if not _tried:
        say("this program marked pieces but never called stagger.gate(), so it could not yield")


def wait(catch_up: Callable[[], None] | None = None) -> float:
    """`catch_up` waits until the device has done all that the host has asked of it."""
    global _gate, _tried
    try:
        if not _tried:
            _tried = True
            if stagger._leads():
                _gate = Gate(os.environ["STAGGER_SLOT_FILE"])
                _gate.take()
                atexit.register(_gate.sum_up)
        wait_s = _gate.wait(catch_up) if _gate else 0.0
    except (Aside, OSError) as why:
        if _gate:
            _gate.close()
        _gate, stagger._piece = None, stagger._at_once
        say(f"this gate never waits: {why}")
        return 0.0
    # Outside the try: what a signal's handler raises meanwhile is the script's own.
    if wait_s > 0:
        time.sleep(wait_s)
    return wait_s
