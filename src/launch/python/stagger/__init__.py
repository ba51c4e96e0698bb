"""The gate of `stagger run`, for training code that is not plain PyTorch."""

import os

__all__ = ["gate"]

# Whether the script calls gate() itself.
_manual = False


def gate() -> float:
    """Waits for the job's turn, and returns the seconds that it waited.

    Call it once in each iteration, just before communication starts, on any or all ranks. It never
    raises. Once it has been called, the automatic gate in PyTorch stands back.
    """
    global _manual
    _manual = True
    from . import _gate

    return _gate.wait()


def _leads() -> bool:
    return bool(os.environ.get("STAGGER_SLOT_FILE")) and os.environ.get("LOCAL_RANK", "") in (
        "",
        "0",
    )


def _install() -> None:
    """It imports little, since every Python process of the job pays for it."""
    if _leads() or os.environ.get("STAGGER_ORDERED_NODES"):
        from . import _torch

        _torch.install()
