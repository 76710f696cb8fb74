"""Pins batches or moves them to a GPU, on a thread while the batch before is being used."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, cast

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from hpcload._errors import DeviceError

# May run on the thread. What it returns runs on the caller's, and gives the batch.
Finish = Callable[[Any], Callable[[], Any]]


class Delivery:
    """The batches of an iterator, finished. Errors keep their place.

    Only with `ahead` is a batch asked for before it is due: without workers, a sampler or a data
    set may look at training, share its random numbers, or fill the same tensor again.
    """

    def __init__(self, batches: Iterator[Any], finish: Finish, ahead: bool) -> None:
        self._batches, self._finish, self._ahead = batches, finish, ahead
        # As on torch's pinning thread, where a copy would else take every CPU.
        self._thread = ThreadPoolExecutor(1, "hpcload", torch.set_num_threads, (1,))
        self._coming: Future[Callable[[], Any]] | None = None

    def _start(self) -> Future[Callable[[], Any]]:
        try:
            return self._thread.submit(self._finish, next(self._batches))
        except Exception as error:
            failed: Future[Callable[[], Any]] = Future()
            failed.set_exception(error)
            return failed

    def __iter__(self) -> Delivery:
        return self

    def __len__(self) -> int:
        return len(cast(Sized, self._batches))

    def __next__(self) -> Any:
        if not self._ahead:
            return self._finish(next(self._batches))()
        due, self._coming = self._coming or self._start(), None
        if not (due.done() and isinstance(due.exception(), StopIteration)):
            self._coming = self._start()
        return due.result()()


def pinning() -> Finish:
    device = torch.cuda.current_device()

    def finish(batch: Any) -> Callable[[], Any]:
        with torch.cuda.device(device):  # or each rank would open GPU 0
            pinned = pin_memory(batch)  # type: ignore[no-untyped-call]
        return lambda: pinned

    return finish


def current_gpu(device: torch.device) -> torch.device:
    if not torch.cuda.is_available():
        raise DeviceError(f"cannot use the device '{device}': torch finds no GPU")
    return torch.device(
        "cuda", torch.cuda.current_device() if device.index is None else device.index
    )


def map_movable(function: Callable[[Any], Any], batch: Any) -> Any:
    """A copy of the batch, with `function` applied to all in it that has a `to`. Such an object is
    not looked into, since a PackedSequence, for one, keeps a tensor on the host."""
    inner = functools.partial(map_movable, function)
    if callable(getattr(type(batch), "to", None)):
        return function(batch)
    if isinstance(batch, tuple):
        return getattr(batch, "_make", type(batch))(list(map(inner, batch)))
    if isinstance(batch, (MutableMapping, list, deque)):
        result = copy.copy(batch)
        for key, value in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
            result[key] = inner(value)
        return result
    if isinstance(batch, Mapping):
        return {key: inner(value) for key, value in batch.items()}
    if dataclasses.is_dataclass(type(batch)):
        record = copy.copy(batch)
        for field in dataclasses.fields(batch):  # which may be frozen
            object.__setattr__(record, field.name, inner(getattr(batch, field.name)))
        return record
    return batch


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all epochs, because torch keeps freed memory apart for each stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested


def moving_to(device: torch.device) -> Finish:
    """Through a side stream, and complete when handed over, so that any stream may read it."""
    stream = _side_stream(device)

    def send(value: Any) -> Any:
        if not (_is_dense(value) and value.is_cpu):
            return value
        # Pinning keeps the strides, and so fails where elements share memory, as after `expand`.
        source = value.pin_memory() if value.is_contiguous() else value
        return source.to(device, non_blocking=True)

    def hand_over(value: Any) -> Any:
        if _is_dense(value) and value.device == device:
            value.record_stream(torch.cuda.current_stream(device))
            return value
        # Its memory is out of our sight, so it moves on the caller's stream, and perhaps in place.
        moved = value.to(device)
        return value if moved is None else moved

    def finish(batch: Any) -> Callable[[], Any]:
        with torch.cuda.device(device), torch.cuda.stream(stream):
            sent = map_movable(send, batch)
        stream.synchronize()
        return lambda: map_movable(hand_over, sent)

    return finish
