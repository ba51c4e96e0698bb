"""The gate of `stagger run`, for code that its hook cannot see. Anywhere else it does nothing."""

from __future__ import annotations

import atexit
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

__all__ = ["gate", "piece"]

# Whether the script calls gate() itself.
_manual = False


class _AtOnce:
    entered = False

    def __enter__(self) -> None:
        if not self.entered and _leads():
            from . import _gate

            atexit.register(_gate.say_if_unused)
        self.entered = True

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass


_at_once = _AtOnce()
# What a piece enters. The gate sets it for each iteration.
_piece: AbstractContextManager[None] = _at_once


def gate() -> float:
    """Waits for the job's turn, and returns the seconds that it waited.

    Call it once in each iteration, just before communication starts, on any or all ranks. It never
    raises. Once it has been called, the automatic gate in PyTorch stands back.
    """
    global _manual
    _manual = True
    if not _leads():
        return 0.0
    from . import _gate

    return _gate.wait()


def piece() -> AbstractContextManager[None]:
    """Put `with stagger.piece():` around each piece of an iteration's traffic.

    The body sends the piece and waits until it has gone. If the job yields, the body first waits
    while a neighbour that ranks first is sending. gate() must still be called in each iteration.
    Pieces that overlap count as one.
    """
    return _piece


def _leads() -> bool:
    return bool(os.environ.get("STAGGER_SLOT_FILE")) and os.environ.get("LOCAL_RANK", "") in (
        "",
        "0",
    )


def _install() -> None:
    """It imports little, since every Python process of the job pays for it."""
    if _leads() or os.environ.get("STAGGER_ORDERED_NODES") or os.environ.get("STAGGER_MOVABLE"):
        from . import _torch

        _torch.install()
