"""Lets all ranks of a movable job handle its signal at the same step.

A handler that saves a checkpoint, such as Lightning's, runs collectives of its own. If the signal
finds one rank in the all-reduce of the gradients and another short of it, they wait for each other
for good. So the handler is put off until just before an optimizer step that the ranks agree on.
"""

from __future__ import annotations

import _thread
import math
import signal
import threading
import time

from ._gate import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Handler = Callable[[int, FrameType | None], object]

SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP)
# Slurm's signal reaches all ranks within this time.
SPREAD_S = 1.0
# A rank that has stopped stepping handles the signal after this time and that of three steps.
PATIENCE_S = 5.0


class Ranks:
    """Counts the optimizer steps, of which every rank makes the same."""

    def __init__(self, torch: Any) -> None:
        self.distributed = torch.distributed
        self.steps, self.since, self.step_s = 0, 0.0, SPREAD_S
        self.agreements = 0

    def before_step(self, *_: object) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if not (is_main and self.distributed.is_available() and self.distributed.is_initialized()):
            return
        if self.steps:
            self.step_s = (time.monotonic() - self.since) / self.steps
        else:
            self.since = time.monotonic()
        self.steps += 1
        for number in SIGNALS:
            handler = signal.getsignal(number)
            if isinstance(handler, Deferred):
                handler.run_if_due()
            elif callable(handler):
                signal.signal(number, Deferred(number, handler, self))

    def agree(self) -> int:
        """The step that the first rank to ask has proposed."""
        self.agreements += 1
        proposal = self.steps + math.ceil(SPREAD_S / self.step_s)
        try:
            store = self.distributed.distributed_c10d._get_default_store()
            return int(store.compare_set(f"stagger/signal/{self.agreements}", "", str(proposal)))
        except Exception as error:
            say(f"the ranks cannot agree on a step for the signal, so it is handled now: {error!r}")
            return self.steps


class Deferred:
    """Stands in for the script's handler of one signal."""

    def __init__(self, number: int, handler: Handler, ranks: Ranks) -> None:
        self.number, self.handler, self.ranks = number, handler, ranks
        # Stands for the signal that waits, if one does.
        self.waiting: object | None = None
        self.due_at: int | None = None
        self.overdue = False

    def is_installed(self) -> bool:
        return signal.getsignal(self.number) is self

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if not self.is_installed():
            # A newer handler passes the signal on, and has itself been put off.
            self.handler(number, frame)
        elif self.overdue:
            self.overdue = False
            self.run(frame)
        elif self.waiting is None:
            self.waiting = object()
            # Starting a Thread takes locks that the interrupted code may hold.
            _thread.start_new_thread(self.remind, (self.waiting,))

    def remind(self, waiting: object) -> None:
        time.sleep(PATIENCE_S + 3 * self.ranks.step_s)
        if self.waiting is not waiting:
            return
        if self.is_installed():
            self.overdue = True
            signal.pthread_kill(threading.main_thread().ident or 0, self.number)
        else:
            say("the script removed its signal handler before the step at which it was to run")

    def run_if_due(self) -> None:
        if self.waiting is None:
            return
        if self.due_at is None:
            self.due_at = self.ranks.agree()
        if self.ranks.steps >= self.due_at:
            self.run(None)

    def run(self, frame: FrameType | None) -> None:
        waiting, self.waiting, self.due_at = self.waiting, None, None
        if waiting is not None:
            self.handler(self.number, frame)
