"""The gate's side of yielding. It mirrors pieces.rs and board.rs in the gate crate.

A piece usually meets cold caches, so its path makes as few calls as it can.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import select
import struct
import threading
import time

import stagger

from ._gate import NO_BOARD, NOTICE_BYTES, PULSE, Aside, Held

BELLS = struct.Struct("<4Q")
WORDS, HOLD_UNTIL, QUIET_UNTIL, NEXT, RING = 512, 72, 73, 74, 256
LAP, HOLD, BEGIN, END = range(4)
MAX_HOLD_NS = 10_000_000_000


def mapped(descriptor: int) -> memoryview:
    """For good. An `mmap.mmap` would keep a descriptor, and close whatever had its number then."""
    size, call = 8 * WORDS, ctypes.CDLL(None).mmap
    call.restype = ctypes.c_ssize_t
    call.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    at, access = -1, mmap.PROT_READ | mmap.PROT_WRITE
    # A mapping of `descriptor` itself would keep its lock, in forked children too.
    with open(f"/proc/self/fd/{descriptor}", "r+b", buffering=0) as file:
        if os.fstat(file.fileno()).st_size >= size:
            at = call(None, size, access, mmap.MAP_SHARED, file.fileno(), 0)
    if at == -1:
        raise Aside(NO_BOARD)
    return memoryview((ctypes.c_char * size).from_address(at)).cast("B").cast("Q")


class Pieces:
    """To be entered for each piece. `folder` has the follower's descriptors.

    Pieces that overlap, being nested or in several threads, are marked as one.
    """

    def __init__(self, folder: str, slot_file: int) -> None:
        self.words = mapped(slot_file)
        numbers = BELLS.unpack_from(self.words, NOTICE_BYTES + PULSE.size)
        self.marks, self.holds = (
            Held(f"{folder}/{number}", f"pipe:[{inode}]", NO_BOARD)
            for number, inode in (numbers[:2], numbers[2:])
        )
        self.held_s = 0.0
        # One item for each piece that is under way. A list stays right with no lock.
        self.entered: list[None] = []
        # For the one thread that waits on the bell. A signal's handler may interrupt that one.
        self.lock = threading.RLock()
        os.register_at_fork(after_in_child=self.disown)

    def disown(self) -> None:
        """A forked child may be in a piece, or have kept one. It is never to be first or last."""
        stagger._piece = stagger._at_once
        self.entered.append(None)

    def mark(self, kind: int) -> None:
        words = self.words
        number = words[NEXT]
        words[RING + number % RING] = time.time_ns() & ~3 | kind
        words[NEXT] = number + 1
        if (kind < BEGIN or number >= words[QUIET_UNTIL]) and self.marks.is_open():
            # Not contextlib.suppress, which costs as much as the write.
            try:
                os.write(self.marks.descriptor, b"\0")
            except BlockingIOError:
                return

    def lap(self) -> None:
        self.mark(LAP)

    def hold(self) -> None:
        since_ns, held, news = time.monotonic_ns(), False, select.poll()
        news.register(self.holds.descriptor, select.POLLIN)
        while True:
            left_ns = self.words[HOLD_UNTIL] - time.time_ns()
            held_ns = time.monotonic_ns() - since_ns
            if self.entered or not (0 < left_ns <= MAX_HOLD_NS - held_ns and self.holds.is_open()):
                break
            if not held:
                held = True
                self.mark(HOLD)
            if news.poll(left_ns / 1e6) and self.holds.is_open():
                with contextlib.suppress(BlockingIOError):
                    os.read(self.holds.descriptor, 1 << 16)
        self.held_s += held * held_ns / 1e9

    def __enter__(self) -> None:
        if self.words[HOLD_UNTIL] and not self.entered:
            with self.lock:
                self.hold()
        first = not self.entered
        self.entered.append(None)
        if first:
            self.mark(BEGIN)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.entered.pop()
        if not self.entered:
            self.mark(END)
