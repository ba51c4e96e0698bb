"""What is hooked in PyTorch, and torchrun's order of nodes."""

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


def skip_frames(torch: Any, function: Any, deeply: bool) -> None:
    """Keeps torch.compile from compiling `function` by itself and, if `deeply`, what that calls.

    Unlike torch.compiler.disable, it does not import the compiler, which takes seconds.
    """
    frames = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    if frames and hasattr(frames, "set_code_exec_strategy"):
        actions = frames._FrameAction
        inner = actions.SKIP if deeply else actions.DEFAULT
        strategy = frames._FrameExecStrategy(actions.SKIP, inner)
        frames.set_code_exec_strategy(function.__code__, strategy)
    elif frames:
        frames.skip_code(function.__code__)


def unseen(
    torch: Any, action: Callable[..., None], traced: Callable[..., None] = lambda *_: None
) -> Callable[..., None]:
    """`action`, such that it causes no graph break. A compiled graph has `traced` in its place."""
    is_traced = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)

    def call(*args: Any) -> None:
        (traced if is_traced() else action)(*args)

    skip_frames(torch, call, deeply=True)
    return call


def install() -> None:
    patches: dict[str, Callable[[Any], None]] = {}

    def hook(torch: Any) -> None:
        if leads:
            from ._steps import Steps

            Steps(torch).install(patches)
        if is_movable:
            from ._signals import Ranks

            optimizers = sys.modules["torch.optim.optimizer"]
            optimizers.register_optimizer_step_pre_hook(unseen(torch, Ranks(torch).before_step))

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
