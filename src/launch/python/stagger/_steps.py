"""The automatic gate in PyTorch: once in each optimizer step, where gradients start to travel.

That is the first of these to come:

1. a backward pass in which DDP or FSDP1 reduces, which their flags say beforehand;
2. a large reduction that Python code asks for once a backward pass has begun, as DeepSpeed, FSDP2
   and hand-written loops do;
3. any backward pass, if the last step had neither;
4. the end of the step.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import stagger

from . import _gate, _pieces
from ._torch import skip_frames, unseen, wrap

# The methods of a process group behind the reductions of torch.distributed, each with the place
# of its input.
REDUCTIONS = {
    "allreduce": 0,
    "allreduce_coalesced": 0,
    "reduce": 0,
    "reduce_scatter": 1,
    "reduce_scatter_single": 1,
    "reduce_scatter_single_coalesced": 1,
    "reduce_scatter_tensor_coalesced": 1,
    "_reduce_scatter_base": 1,
}
# A reduction of fewer elements is of a loss, a norm or a flag.
FEW = 64
# A large one has at least one in so many of the elements of the last step's largest.
LARGE = 64
# After so many backward passes with no step, the script is taken to use no optimizer that it made.
UNUSED = 64


def elements(tensors: Any) -> int:
    if isinstance(tensors, (list, tuple)):
        return sum(map(elements, tensors))
    return int(tensors.numel()) if hasattr(tensors, "numel") else 0


class Steps:
    def __init__(self, torch: Any) -> None:
        self.torch, self.pieces = torch, _pieces.Pieces(torch)
        self.is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
        self.has_optimizer = self.has_stepped = False
        # The optimizer whose step ends an iteration, and the others that have stepped since it did.
        self.lead = 0
        self.others: dict[int, int] = {}
        self.passes = 0
        # Whether the step's last forward pass of DDP or FSDP1, if any, was outside no_sync().
        self.syncs: bool | None = None
        # Of this step: whether it has had a backward pass, its gate, and its end.
        self.has_begun = self.has_gated = self.has_ended = False
        # The elements and the group of the largest reduction in this step, and in the last.
        self.largest = (0, 0)
        self.known: tuple[int, int] | None = None

    def install(self, patches: dict[str, Callable[[Any], None]]) -> None:
        torch, optimizers = self.torch, sys.modules["torch.optim.optimizer"]
        optimizers.register_optimizer_step_post_hook(unseen(torch, self.stepped, self.end))
        self.before(optimizers.Optimizer, "__init__", self.note_optimizer)
        if hasattr(getattr(torch, "amp", None), "GradScaler"):
            self.before(torch.amp.GradScaler, "update", self.scaled)
        # From PyTorch 2.3, backward() and grad() both go through this, which no compiler traces.
        has_both = hasattr(torch.autograd, "_engine_run_backward")
        wrap(torch.autograd, "_engine_run_backward" if has_both else "backward", self.backward)
        # All functions from wrap() have the same code, so one stands for them.
        for function in (optimizers.Optimizer.__init__, self.backward):
            skip_frames(torch, function, deeply=False)
        for function in (self.begin_pass, self.pieces.backward):
            skip_frames(torch, function, deeply=True)
        self.watch(torch.nn.parallel.DistributedDataParallel, "require_backward_grad_sync")
        patches["torch.distributed.fsdp"] = lambda fsdp: self.watch(
            fsdp.FullyShardedDataParallel, "_sync_gradients"
        )
        patches["torch.distributed.fsdp.sharded_grad_scaler"] = lambda module: self.before(
            module.ShardedGradScaler, "update", self.scaled
        )
        groups = getattr(torch.distributed, "ProcessGroup", None)
        for name, at in REDUCTIONS.items():
            if hasattr(groups, name):
                self.before(groups, name, lambda it, *args, at=at: self.reduce(it, args[at:][:1]))

    def before(self, owner: Any, name: str, action: Callable[..., None]) -> None:
        call = unseen(self.torch, action)

        def wrapper(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            call(*args)
            return original(*args, **kwargs)

        skip_frames(self.torch, wrapper, deeply=False)
        wrap(owner, name, wrapper)

    def watch(self, wrapper: type, flag: str) -> None:
        def note(module: Any, *_: object) -> None:
            if self.torch.is_grad_enabled():
                self.syncs = bool(getattr(module, flag, True))

        self.before(wrapper, "forward", note)

    def note_optimizer(self, *_: object) -> None:
        self.has_optimizer = True

    def gate(self) -> None:
        if not self.has_gated and not stagger._manual:
            _gate.wait(self.catch_up)
        self.has_gated = True

    def catch_up(self) -> None:
        """The host runs ahead of a GPU, which may still be in the forward pass or before it."""
        cuda = self.torch.cuda
        if cuda.is_initialized() and not cuda.is_current_stream_capturing():
            cuda.current_stream().synchronize()

    def backward(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.begin_pass(kwargs.get("accumulate_grad", True)):
            return self.pieces.backward(original, *args, **kwargs)
        return original(*args, **kwargs)

    def begin_pass(self, accumulates: bool) -> bool:
        """Returns whether yielding has a part in it."""
        # The compiler runs backward passes of its own.
        if self.is_compiling():
            return False
        self.passes += 1
        # With no optimizer of PyTorch's, a step ends once its gradients have travelled.
        expects_step = self.has_stepped or (self.has_optimizer and self.passes <= UNUSED)
        if self.has_gated and not expects_step:
            self.has_ended = self.torch._C._current_graph_task_id() < 0
        if self.has_ended:
            self.known, self.largest = self.largest if self.has_begun else None, (0, 0)
            self.has_gated = self.has_ended = False
        self.has_begun = True
        if (self.syncs and accumulates) or (self.syncs is None and self.known == (0, 0)):
            self.gate()
        return accumulates and (self.pieces.layered or _pieces.wanted())

    def reduce(self, group: Any, tensors: Any) -> None:
        count = elements(tensors)
        if not self.has_begun or self.has_ended or count < FEW or self.syncs is not None:
            return
        self.largest = max(self.largest, (count, id(group)))
        # Tensor parallelism reduces too, but less at a time, and in another group.
        largest, its_group = self.known or (0, 0)
        if count * LARGE >= largest and its_group in (0, id(group)):
            self.gate()

    def stepped(self, optimizer: object, *_: object) -> None:
        key = id(optimizer)
        if not self.passes:
            return
        # One that steps after two backward passes in a row has taken over from the lead.
        if self.lead in (0, key) or self.others.setdefault(key, self.passes) != self.passes:
            self.lead = key
            self.others.clear()
            if not self.has_ended:
                self.gate()
            self.end()

    def scaled(self, *_: object) -> None:
        """The scaler skips the optimizer's step if the gradients have overflowed."""
        if self.has_gated and self.passes not in self.others.values():
            self.end()

    def end(self, *_: object) -> None:
        """A compiled optimizer does this much too: a graph can set an attribute."""
        self.has_ended, self.has_stepped, self.syncs = True, True, None
