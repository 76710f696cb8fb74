"""Pins batches or moves them to a GPU, on a thread, while the batch before is being used."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, cast

import torch
from torch.utils._pytree import tree_map
from torch.utils.data._utils.pin_memory import pin_memory

from hpcload._errors import DeviceError

# Runs on the thread. What it returns runs on the caller's, and gives the batch.
Finish = Callable[[Any], Callable[[], Any]]


class Delivery:
    """The batches of an iterator, each finished before it is due. Errors keep their place."""

    def __init__(self, batches: Iterator[Any], finish: Finish) -> None:
        self._batches, self._finish = batches, finish
        self._thread = ThreadPoolExecutor(1, "hpcload")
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


def moving_to(device: torch.device) -> Finish:
    """Through a side stream, and complete when handed over, so that any stream may read it."""
    stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    def finish(batch: Any) -> Callable[[], Any]:
        moved = []

        def move(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and value.is_cpu:
                moved.append(value.pin_memory().to(device, non_blocking=True))
                return moved[-1]
            # Such as the BatchEncoding of transformers, whose tensors we do not see.
            if not isinstance(value, torch.Tensor) and callable(getattr(value, "to", None)):
                with torch.cuda.stream(torch.cuda.default_stream(device)):
                    return value.to(device)
            return value

        with torch.cuda.device(device), torch.cuda.stream(stream):
            there = tree_map(move, batch)
        stream.synchronize()

        def hand_over() -> Any:
            for tensor in moved:
                tensor.record_stream(torch.cuda.current_stream(device))
            return there

        return hand_over

    return finish
