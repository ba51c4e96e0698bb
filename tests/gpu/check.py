"""`make gpu-test`: stagger's gates, with two real NCCL ranks on one GPU. It prints a table.

With `--no-gpu LIST` it only tests itself: the stand-in for NCCL plays that list, and the hook runs
on CPUs.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property
from statistics import fmean, median
from typing import Any

from runs import ROOT, STAGGER, STEPS, Run, busy_neighbour, run

DEADLINE = time.monotonic() + 450
LONGEST_RUN_S = 60
HOLD, HOOK = "--no-hook --nccl=hold", "--nccl=off"
MACHINE = """
import torch
nccl = ".".join(map(str, torch.cuda.nccl.version()))
print(f"{torch.cuda.get_device_name(0)}, PyTorch {torch.__version__}, NCCL {nccl} as built")
"""
JAX = "import jax; jax.devices('gpu')"
Result = tuple[bool, str]


class Checks:
    """Of one job. Each run is made once, when a check first needs it."""

    def __init__(self, command: list[str], flags: str) -> None:
        self.command, self.flags = command, flags
        self.runs: dict[str, Run | RuntimeError] = {}

    def run(self, name: str, flags: str | None, **plan: Any) -> Run:
        if name not in self.runs:
            seconds = min(LONGEST_RUN_S, DEADLINE - time.monotonic())
            try:
                if seconds <= 0:
                    raise RuntimeError("the test's time was up")
                self.runs[name] = run(self.command, flags, seconds, **plan)
            except RuntimeError as error:
                self.runs[name] = error
        found = self.runs[name]
        if isinstance(found, RuntimeError):
            raise found
        return found

    @property
    def plain(self) -> Run:
        return self.run("plain", None)

    @property
    def measured(self) -> Run:
        return self.run("measured", "--no-hook --nccl=measure")

    @cached_property
    def period_ms(self) -> int:
        return round(1.5 * median(self.plain.printed["steps_ms"]))

    @property
    def paced(self) -> Run:
        # A slot that allows drift is kept to, although it is no fit.
        slot = {"period_ms": self.period_ms, "shift_ms": 0, "gate_ms": 0, "early_ms": 1}
        return self.run("paced", self.flags, lease=slot | {"late_ms": 1, "until_ms": 1 << 60})

    def loads(self) -> Result:
        is_loaded = "in NCCL" in self.measured.said
        return is_loaded, "" if is_loaded else "it saw no send; it needs NCCL 2.27.5 or later"

    def counts(self) -> Result:
        # A job also sends its first weights once, or makes a step before it is captured.
        ratio = self.measured.figure("N# bytes") / self.measured.printed["bytes"]
        return 0.99 <= ratio <= 1.06, f"{ratio:.3f} of the bytes that the steps need"

    def finds_period(self) -> Result:
        count, found_ms = (self.measured.figure(it) for it in ("N# iterations", "mean N# ms"))
        true_ms = fmean(self.measured.printed["steps_ms"][5:])
        is_right = count >= STEPS - 8 and abs(found_ms / true_ms - 1) <= 0.02
        return is_right, f"{found_ms:.1f} ms against {true_ms:.1f}, in {count:.0f} of {STEPS} steps"

    def keeps_slot(self) -> Result:
        # After a while, the job tries running without a slot that slows it.
        kept = sum(abs(ms / self.period_ms - 1) < 0.1 for ms in self.paced.printed["steps_ms"])
        waited_s = self.paced.figure("waited N# s")
        return kept >= 8 and waited_s > 0, f"{kept} steps of {self.period_ms} ms"

    def waits_for_cuda(self) -> Result:
        plain, paced = (sum(it.printed["caught_up"][5:]) for it in (self.plain, self.paced))
        return paced == STEPS - 5 > plain, f"it had caught up {paced} times, against {plain}"

    def yields(self) -> Result:
        with busy_neighbour() as yielding:
            yielded_s = self.run("yielding", self.flags, yielding=yielding).figure("yielded N# s")
        return yielded_s > 0, f"for {yielded_s:.1f} s"

    def same_loss(self) -> Result:
        losses = [it.printed["loss"] for it in self.runs.values() if isinstance(it, Run)]
        return len(losses) == len(self.runs) and len(set(losses)) == 1, f"in {len(losses)} runs"


def row(job: str, check: Callable[[], Result]) -> bool:
    try:
        passed, detail = check()
    except RuntimeError as error:
        passed, detail = False, str(error)
    name = check.__name__.replace("_", " ")
    print(f"| {job:14} | {name:14} | {'pass' if passed else 'FAIL':7} | {detail} |", flush=True)
    return passed


def succeeds(code: str) -> bool:
    command = [sys.executable, "-c", code]
    return subprocess.run(command, stderr=subprocess.DEVNULL, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-gpu", metavar="LIST")
    stand_in = parser.parse_args().no_gpu
    for built in (STAGGER, ROOT / "build/lib/stagger/libnccl-profiler-stagger.so"):
        if not built.exists():
            sys.exit(f"{built} is missing: run `make core` here, or copy build/ from elsewhere")
    if stand_in:
        print("No GPU: a stand-in for NCCL, and the hook on CPUs.")
    elif not succeeds(MACHINE):
        sys.exit(f"{sys.executable} has no PyTorch with a GPU; name another with PYTHON=")

    def train(kind: str) -> list[str]:
        device = "cpu" if stand_in else "cuda"
        return [sys.executable, str(ROOT / "tests/gpu/train.py"), kind, device, str(STEPS)]

    host = [str(ROOT / "build/bin/nccl-host"), f"list={stand_in}", f"steps={STEPS}"]
    jobs = {kind: train(kind) for kind in ("ddp", "fsdp2", "graph", "jax")}
    jobs = {"stand-in": [*host, "compute_ms=80", "megabytes=4"]} if stand_in else jobs
    print(f"\n| {'job':14} | {'check':14} | result  | detail |\n|---|---|---|---|")
    hook = Checks(train("ddp"), HOOK)
    on_cuda = [] if stand_in else [hook.waits_for_cuda]
    passed = [
        row("hook, ddp", it) for it in (hook.keeps_slot, *on_cuda, hook.yields, hook.same_loss)
    ]
    for name, command in jobs.items():
        if name == "jax" and not succeeds(JAX):
            print(f"| {'plugin, jax':14} | {'all':14} | skipped | there is no JAX for GPUs |")
            continue
        its = Checks(command, HOLD)
        checks = [its.loads, its.counts, its.finds_period, its.keeps_slot, its.yields]
        passed += [row(f"plugin, {name}", it) for it in checks + [its.same_loss] * (not stand_in)]
    print(f"\n{sum(passed)} of {len(passed)} checks passed.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
