"""Takes batches from the library as NumPy arrays or torch tensors."""

from __future__ import annotations

import ctypes
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcload import _native
from hpcload._errors import DeviceError
from hpcload._handle import Memory
from hpcload._native import lib
from hpcload._options import enum_value


@dataclass(frozen=True)
class Column:
    """One field of the batches."""

    name: str
    dtype: Any  # NumPy's or torch's
    shape: tuple[int, ...]  # of one sample
    sample_bytes: int


class Output:
    """A framework and a device."""

    def __init__(self, output: str | None, device: object) -> None:
        if output is None:
            output = "torch" if importlib.util.find_spec("torch") else "numpy"
        enum_value("output", output, ("torch", "numpy"))
        self._framework: Any = importlib.import_module(output)
        self.device = self._resolve(f"cuda:{device}" if isinstance(device, int) else str(device))

    def _resolve(self, device: str) -> str:
        kind = device.partition(":")[0]
        enum_value("device", kind, ("auto", "cpu", "cuda"))
        if self._framework is np and kind == "cuda":
            raise ValueError('NumPy arrays live on the host: device="cuda" needs output="torch"')
        if self._framework is np or kind == "cpu":
            return "cpu"
        torch = self._framework
        if torch.version.cuda and torch.cuda.is_available():
            return device if ":" in device else f"cuda:{torch.cuda.current_device()}"
        if kind == "auto":
            return "cpu"
        why = "PyTorch finds no GPU" if torch.version.cuda else "this PyTorch is built without CUDA"
        raise DeviceError(f'cannot use device "{device}": {why}')

    def column(self, field: _native.Field) -> Column:
        name, dtype = _native.readable(field.name), _native.DTYPES[field.dtype]
        framework = self._framework
        found = getattr(framework, "bool_" if framework is np and dtype == "bool" else dtype, None)
        if found is None:
            raise ValueError(f"field {name!r} is {dtype}, which this {framework.__name__} lacks")
        shape = tuple(field.shape[1 : field.ndim])
        return Column(name, found, shape, field.bytes // field.shape[0])

    def take(self, loader: ctypes.c_void_p, columns: Sequence[Column]) -> list[Any] | None:
        """The next batch, or None at the end of the epoch."""
        if self.device == "cpu":
            return self._take_in_place(loader, columns)
        stream = self._framework.cuda.current_stream(self.device).cuda_stream
        return self.take_copy(loader, columns, stream)

    def take_copy(
        self, loader: ctypes.c_void_p, columns: Sequence[Column], stream: int | None
    ) -> list[Any] | None:
        """Only memory from torch's own allocator is safe to drop while kernels are queued on it."""
        empty: Callable[..., Any] = self._framework.empty
        size = lib.hpcload_get_info(loader).contents.batch_size
        tensors = [empty((size, *c.shape), dtype=c.dtype, device=self.device) for c in columns]
        buffers = (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))
        samples = ctypes.c_size_t()
        if not lib.hpcload_next_into(loader, stream, buffers, len(buffers), samples):
            return None
        return tensors if samples.value == size else [tensor[: samples.value] for tensor in tensors]

    def _take_in_place(
        self, loader: ctypes.c_void_p, columns: Sequence[Column]
    ) -> list[Any] | None:
        """On the host, fresh memory and a copy into it can cost more than the loading did."""
        batch, memory = ctypes.c_void_p(), Memory()
        try:
            if not lib.hpcload_next(loader, None, batch):
                return None
            samples = lib.hpcload_batch_samples(batch)
            starts = [lib.hpcload_batch_field(batch, i).contents.data for i in range(len(columns))]
            lib.hpcload_keep(batch, memory.pointer)
        finally:
            if batch and not memory.pointer:
                lib.hpcload_release(batch, None)
        return [self._wrap(memory, at, column, samples) for at, column in zip(starts, columns)]

    def _wrap(self, memory: Memory, start: int, column: Column, samples: int) -> Any:
        shape = (samples, *column.shape)
        if column.sample_bytes == 0:
            return self._framework.empty(shape, dtype=column.dtype)
        buffer: Any = (ctypes.c_char * (samples * column.sample_bytes)).from_address(start)
        buffer.owner = memory
        return self._framework.frombuffer(buffer, dtype=column.dtype).reshape(shape)
