"""Yielding in PyTorch: DDP's buckets and FSDP2's layers go as pieces.

Only the leader runs this, so the other ranks must see the same collectives in the same order.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import queue
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

import stagger

from . import _gate
from ._torch import wrap

FSDP = "torch.distributed.fsdp._fully_shard._fsdp_collectives"
FSDP_CALLS = ("all_gather_", "reduce_scatter_", "all_reduce")
# A batch of sends is fenced as a whole, or a bucket would become a part of it.
FENCED = ("c10d::", "_c10d_functional::batch_p2p_ops")

# Held during a piece.
_turn = threading.Lock()


@functools.lru_cache(maxsize=None)
def say_once(text: str) -> None:
    _gate.say(text)


def wanted() -> bool:
    return not stagger._manual and stagger.piece() is not stagger._at_once


class Bucket:
    """An allreduce that the reducer takes to be under way."""

    def __init__(self, torch: Any, group: Any, tensors: Any, options: Any, stream: Any) -> None:
        self.torch, self.group, self.tensors, self.options = torch, group, tensors, options
        self.future = torch.futures.Future()
        self.work: Any = None
        self.stream = stream
        if stream is not None:
            self.filled = torch.cuda.Event(blocking=True)
            self.filled.record(torch.cuda.current_stream(stream.device))

    def on_stream(self) -> Any:
        if self.stream is None:
            return contextlib.nullcontext()
        return self.torch.cuda.stream(self.stream)

    def issue(self) -> None:
        with self.on_stream():
            if self.stream is not None:
                self.stream.wait_event(self.filled)
            self.work = self.group.allreduce(self.tensors, self.options)

    def complete(self) -> None:
        with self.on_stream():
            if self.work is not None:
                self.work.wait()
            if self.stream is not None:
                # On a GPU, wait() only orders the stream.
                self.stream.synchronize()


class Sender:
    """Sends buckets from a thread of its own, so that the backward pass goes on while they wait."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.work_from = torch._C._distributed_c10d._create_work_from_future
        self.stream = functools.lru_cache(maxsize=None)(torch.cuda.Stream)
        self.buckets: queue.SimpleQueue[Bucket] = queue.SimpleQueue()
        self.unissued: collections.deque[Bucket] = collections.deque()
        self.lock, self.issuing = threading.RLock(), False
        self.errors: list[Exception] = []

        def allreduce(stand_in: Any, *args: Any) -> Any:
            return self.defer(stand_in.group, *args)

        def broadcast(stand_in: Any, *args: Any) -> Any:
            return stand_in.group.broadcast(*args)

        # A comm hook would not do: the reducer rounds differently when it has one.
        base = torch.distributed.ProcessGroup
        self.stand_in = type("StandIn", (base,), {"allreduce": allreduce, "broadcast": broadcast})

        # Collectives from Python, C++ and compiled code all pass the dispatcher. The fence stays
        # for good, since another thread may be inside it at any time.
        self.libraries: list[Any] = []
        for name in torch._C._dispatch_get_all_op_names():
            if name.startswith(FENCED):
                self.fence(*name.split("::"))
        wrap(base, "_start_coalescing", self.after_flush)
        threading.Thread(target=self.run, name="stagger", daemon=True).start()

    def fence(self, space: str, name: str) -> None:
        torch, key = self.torch, self.torch._C.DispatchKey.BackendSelect
        packet, _, overload = name.partition(".")
        op = getattr(getattr(getattr(torch.ops, space), packet), overload or "default")
        redispatch = op.redispatch

        def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
            return self.after_flush(redispatch, keys.remove(key), *args, **kwargs)

        # A library's kernels last as long as it does.
        self.libraries.append(torch.library.Library(space, "IMPL"))
        self.libraries[-1].impl(name, kernel, key.name, with_keyset=True)

    def after_flush(self, collective: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """To wait for the buckets instead would stall the backward pass, and could deadlock."""
        if self.flush():
            say_once("DDP's buckets stop yielding whenever another collective follows them")
        return collective(*args, **kwargs)

    def flush(self, only: Bucket | None = None) -> bool:
        """Issues the buckets that wait, or `only` one of them. True if there were any."""
        with self.lock:
            # A bucket's own allreduce passes the fence too.
            if self.issuing or not self.unissued:
                return False
            self.issuing = True
            try:
                while self.unissued and only in (None, self.unissued[0]):
                    try:
                        self.unissued.popleft().issue()
                    except Exception as error:
                        self.errors.append(error)
            finally:
                self.issuing = False
            return True

    def defer(self, group: Any, tensors: Any, options: Any) -> Any:
        first = tensors[0]
        if first.is_sparse or first.device.type not in ("cpu", "cuda"):
            say_once("DDP yields only with dense gradients on CPUs or CUDA")
        elif first.is_cuda and self.torch.cuda.is_current_stream_capturing():
            say_once("DDP does not yield in a CUDA graph")
        else:
            stream = self.stream(first.device) if first.is_cuda else None
            bucket = Bucket(self.torch, group, tensors, options, stream)
            with self.lock:
                self.unissued.append(bucket)
                self.buckets.put(bucket)
            return self.work_from(bucket.future)
        return group.allreduce(tensors, options)

    def run(self) -> None:
        while True:
            self.send(self.buckets.get())

    def send(self, bucket: Bucket) -> None:
        try:
            if bucket.stream is not None:
                self.torch.cuda.set_device(bucket.stream.device)
                # The host runs ahead, and a piece must not begin before its gradients exist.
                bucket.filled.synchronize()
            with contextlib.ExitStack() as stack:
                # The reducer's small map of used parameters only keeps its place in the line.
                if bucket.work is None and bucket.tensors[0].dtype != self.torch.int32:
                    stack.enter_context(_turn)
                    stack.enter_context(stagger.piece())
                self.flush(bucket)
                bucket.complete()
        except Exception as error:
            # The reducer would not see an exception in a Python future. backward() raises it.
            self.errors.append(error)
            self.flush(bucket)
        bucket.future.set_result(bucket.tensors)


def layer(collective: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """On CPUs, FSDP2 waits for each collective anyway, so no overlap is lost."""
    if not any(getattr(each, "is_cpu", False) for each in (*args, *kwargs.values())):
        say_once("FSDP2 does not yield on GPUs: holding the host back would leave them idle")
    elif kwargs.get("async_op"):
        say_once("FSDP2's asynchronous all-gathers do not yield")
    elif wanted() and _turn.acquire(blocking=False):
        try:
            with stagger.piece():
                return collective(*args, **kwargs)
        finally:
            _turn.release()
    return collective(*args, **kwargs)


class Layers(types.ModuleType):
    """What FSDP2 has for torch.distributed while it yields."""

    def __getattr__(self, name: str) -> Any:
        found = getattr(sys.modules["torch.distributed"], name)
        return functools.partial(layer, found) if name.startswith(FSDP_CALLS) else found


class Pieces:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        # Each DDP model, with the group that its reducer was given.
        self.models: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.sender: Sender | None = None
        self.unfit = self.layered = False
        # Held during the outermost backward pass. Checkpointing nests them.
        self.outermost = threading.Lock()
        ddp = torch.nn.parallel.DistributedDataParallel
        if hasattr(ddp, "_ddp_init_helper"):
            wrap(ddp, "_ddp_init_helper", self.note)

    def note(self, original: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(model, *args, **kwargs)
        with contextlib.suppress(TypeError):
            self.models[model] = model.process_group
        return result

    def backward(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        wants = wanted()
        if wants != self.layered and FSDP in sys.modules:
            dist = Layers("torch.distributed") if wants else self.torch.distributed
            vars(sys.modules[FSDP])["dist"], self.layered = dist, wants
        with contextlib.ExitStack() as undo:
            if wants and not self.unfit and self.outermost.acquire(blocking=False):
                undo.callback(self.outermost.release)
                try:
                    for model, group in list(self.models.items()):
                        self.divert(model, group, undo)
                except Exception as error:
                    self.unfit = True
                    _gate.say(f"DDP does not yield in PyTorch {self.torch.__version__}: {error!r}")
            result = original(*args, **kwargs)
        if self.sender and self.sender.errors:
            errors, self.sender.errors = self.sender.errors, []
            raise errors[0]
        return result

    def divert(self, model: Any, group: Any, undo: contextlib.ExitStack) -> None:
        """Until `undo`, the model's reducer has a stand-in for its group."""
        if (
            group is not model.process_group
            or type(group) is not self.torch.distributed.ProcessGroup
        ):
            say_once("DDP does not yield with a custom or replaced process group")
        elif getattr(model, "_use_python_reducer", False):
            say_once("DDP does not yield with the Python reducer of torch.compile")
        elif model._get_ddp_logging_data().get("comm_hook"):
            # Its callbacks may issue collectives, whose order depends on when they run.
            say_once("DDP does not yield with a comm hook")
        elif group.size() > 1:
            update = model.reducer._update_process_group
            self.sender = self.sender or Sender(self.torch)
            stand_in = self.sender.stand_in(group.rank(), group.size())
            stand_in.group = group
            update(stand_in)
            # The reducer does not keep the stand-in's Python half alive. This does.
            undo.callback(lambda: update(stand_in.group))
            undo.callback(self.sender.flush)
