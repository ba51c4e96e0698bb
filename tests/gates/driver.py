"""Calls the Python gate for tests/core/gates.rs, by a clock that the test sets.

Each line of input is a call, and each line of output is what it slept in ms and what it said.
"""

import contextlib
import io
import json
import os
import sys
import time
from fractions import Fraction
from unittest import mock

import stagger


def call(at_ms: int) -> None:
    with (
        mock.patch.object(time, "time", return_value=Fraction(at_ms, 1000)),
        mock.patch.object(time, "sleep") as sleep,
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        wait_s = stagger.gate()
    if wait_s:
        sleep.assert_called_with(wait_s)
    print(json.dumps([float(wait_s * 1000), said.getvalue().splitlines()]), flush=True)


def reuse(checkpoint: str) -> None:
    slot_file = os.stat(os.environ["STAGGER_SLOT_FILE"])
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(number), slot_file):
                os.dup2(os.open(checkpoint, os.O_RDWR), number)


for line in sys.stdin:
    first, at_ms, checkpoint = json.loads(line)
    if first == "reuse":
        reuse(checkpoint)
    if first != "fork":
        call(at_ms)
    elif os.fork():
        os.wait()
    else:
        call(at_ms)
        os._exit(0)
