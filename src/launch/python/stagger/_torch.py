"""The automatic gate in PyTorch, and torchrun's order of nodes."""

from __future__ import annotations

import os
import sys
import time

import stagger

from ._imports import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

RENDEZVOUS = "torch.distributed.elastic.rendezvous"
# A node's id in a c10d rendezvous carries its planned rank, in multiples of this.
RANK_STEP = 1 << 20
# How long the nodes of a static rendezvous wait for each other's word.
AGREE_S = 20


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the original, and then its arguments."""
    import functools

    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


class Steps:
    """Finds the one backward pass in each iteration at which gradients start to travel."""

    def __init__(self, torch: Any) -> None:
        from . import _gate, _pieces

        self.torch, self.wait = torch, _gate.wait
        self.pieces = _pieces.Pieces(torch)
        self.armed = True
        # Whether the last forward pass was under no_sync().
        self.accumulating = False
        # The optimizer whose step ends an iteration, and the others that have stepped since it did.
        self.lead = 0
        self.others: dict[int, int] = {}
        self.passes = 0

    def stepped(self, optimizer: object, *_: object) -> None:
        key = id(optimizer)
        # One that steps after two backward passes in a row has taken over from the lead.
        if self.lead in (0, key) or self.others.setdefault(key, self.passes) != self.passes:
            self.lead, self.armed = key, True
            self.others.clear()

    def backward(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.passes += 1
        if self.armed and not self.accumulating and not stagger._manual:
            self.armed = False
            self.wait(self.catch_up)
        return self.pieces.backward(original, *args, **kwargs)

    def catch_up(self) -> None:
        """The host runs ahead of a GPU, which may still be in the forward pass or before it."""
        cuda = self.torch.cuda
        if cuda.is_initialized() and not cuda.is_current_stream_capturing():
            cuda.current_stream().synchronize()

    def watch(self, wrapper: type, flag: str) -> None:
        def forward(original: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
            if self.torch.is_grad_enabled():
                self.accumulating = not getattr(module, flag, True)
            return original(module, *args, **kwargs)

        wrap(wrapper, "forward", forward)


def install() -> None:
    patches: dict[str, Callable[[Any], None]] = {}

    def gate(torch: Any) -> None:
        steps = Steps(torch)
        sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(steps.stepped)
        wrap(torch.autograd, "backward", steps.backward)
        steps.watch(torch.nn.parallel.DistributedDataParallel, "require_backward_grad_sync")
        patches["torch.distributed.fsdp"] = lambda fsdp: steps.watch(
            fsdp.FullyShardedDataParallel, "_sync_gradients"
        )

    def hook(torch: Any) -> None:
        if leads:
            gate(torch)
        if is_movable:
            from ._signals import Ranks

            optimizers = sys.modules["torch.optim.optimizer"]
            optimizers.register_optimizer_step_pre_hook(Ranks(torch).before_step)

    leads, is_movable = stagger._leads(), os.environ.get("STAGGER_MOVABLE")
    if leads or is_movable:
        patches["torch"] = hook
    if os.environ.get("STAGGER_ORDERED_NODES"):
        patches[f"{RENDEZVOUS}.dynamic_rendezvous"] = order_c10d
        patches[f"{RENDEZVOUS}.static_tcp_rendezvous"] = order_static
    sys.meta_path.insert(0, Watcher(patches))


def keep_order(why: str) -> None:
    from ._gate import say

    say(f"torchrun's ranks keep their usual order, not the planned one: {why}")


def order_c10d(module: Any) -> None:
    """One node assigns all ranks, by host name. It reorders them if every node bears its mark."""
    mark = RANK_STEP * (1 + int(os.environ["STAGGER_NODE_RANK"]))

    def generate(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        node = original(*args, **kwargs)
        return type(node)(node.addr, node.pid, node.local_id + mark)

    def complete(original: Callable[..., Any], executor: Any) -> None:
        original(executor)
        ranks = executor._state.participants
        if all(node.local_id >= RANK_STEP for node in ranks):
            for rank, node in enumerate(sorted(ranks, key=lambda node: (node.local_id, node))):
                ranks[node] = rank
        else:
            keep_order("not every node has the hook of `stagger run`")

    wrap(module._DistributedRendezvousOpExecutor, "_mark_rendezvous_complete", complete)
    wrap(module._NodeDescGenerator, "generate", generate)


def order_static(module: Any) -> None:
    """Each node brings its own rank, so they first agree, in their store, on whether to change."""
    planned, count = int(os.environ["STAGGER_NODE_RANK"]), int(os.environ["STAGGER_ORDERED_NODES"])

    def agree(store: Any, given: int) -> bool:
        keys = [f"stagger/{rank}" for rank in range(count)]
        store.set(keys[given], str(planned))
        deadline = time.monotonic() + AGREE_S
        while not (present := store.check(keys)) and time.monotonic() < deadline:
            time.sleep(0.05)
        wishes = [int(store.get(key)) for key in keys] if present else [-1]
        # The store is on the node that was given rank 0. The first verdict stands for all.
        sound = wishes[0] == 0 and sorted(wishes) == list(range(count))
        return bool(store.compare_set("stagger/verdict", "", str(sound)) == b"True")

    def meet(original: Callable[..., Any], handler: Any) -> Any:
        result = original(handler)
        if handler.world_size == count and not hasattr(handler, "stagger_agreed"):
            handler.stagger_agreed = True
            if agree(handler._store, handler.rank):
                handler.rank = planned
                return original(handler)
            if handler.rank == 0:
                keep_order("not every node has the hook, or --node_rank=0 is not the first node")
        elif handler.world_size != count and handler.rank == 0:
            keep_order("--nnodes is not the number of nodes in the step")
        return result

    wrap(module.StaticTCPRendezvous, "next_rendezvous", meet)
