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
from hpcload._native import enum_value, lib
from hpcload._options import c_string

# Scripts keep every label of an epoch. A field below this share of its batch is copied out, so that
# it does not keep the images too.
_COPIED_SHARE = 1 / 8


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
        self.int64 = self._framework.int64
        named = f"cuda:{device}" if isinstance(device, int) else str(device)
        self._on_gpu = self._uses_gpu(named)
        self._follows_torch = self._on_gpu and ":" not in named
        # Until it is known which GPU is this rank's, the ring stays on the host and off GPU 0.
        self.ring_device = named if self._on_gpu and not self._follows_torch else "cpu"
        self._ordinal = self._framework.cuda.current_device() if self._follows_torch else 0
        self._stream: Any = None
        if self.ring_device != "cpu":
            self._make_room(self.ring_device)

    def _uses_gpu(self, device: str) -> bool:
        kind = device.partition(":")[0]
        enum_value("device", device if kind == "auto" else kind, ("auto", "cpu", "cuda"))
        if self._framework is np and kind == "cuda":
            raise ValueError('NumPy arrays live on the host: device="cuda" needs output="torch"')
        if self._framework is np or kind == "cpu":
            return False
        torch = self._framework
        if torch.version.cuda and torch.cuda.is_available():
            return True
        if kind == "auto":
            return False
        why = "PyTorch finds no GPU" if torch.version.cuda else "this PyTorch is built without CUDA"
        raise DeviceError(f'cannot use device "{device}": {why}')

    def _current_ordinal(self) -> int:
        """Every thread starts on GPU 0, so that one does not overrule a GPU that was chosen."""
        return int(self._framework.cuda.current_device()) or self._ordinal

    @property
    def device(self) -> str:
        """Where the batches are, or would be if iteration started now."""
        if self._on_gpu and self.ring_device == "cpu":
            return f"cuda:{self._current_ordinal()}"
        return self.ring_device

    def _make_room(self, device: str) -> None:
        """The ring's memory comes from the driver, which cannot take it from torch's cache."""
        with self._framework.cuda.device(device):
            self._framework.cuda.empty_cache()

    def follow_torch(self, loader: ctypes.c_void_p) -> None:
        """Moves the ring to torch's current GPU, unless a device was named."""
        if not self._follows_torch:
            return
        self._ordinal = self._current_ordinal()
        device = f"cuda:{self._ordinal}"
        if device != self.ring_device:
            self._stream = None
            self._make_room(device)
            lib.hpcload_set_device(loader, c_string(device))
            self.ring_device = device

    def column(self, field: _native.Field) -> Column:
        name, dtype = _native.readable(field.name), _native.DTYPES[field.dtype]
        framework = self._framework
        found = getattr(framework, "bool_" if framework is np and dtype == "bool" else dtype, None)
        if found is None:
            raise ValueError(f"field {name!r} is {dtype}, which this {framework.__name__} lacks")
        shape = tuple(field.shape[1 : field.ndim])
        return Column(name, found, shape, field.bytes // field.shape[0])

    def empty_sample(
        self, columns: Sequence[Column]
    ) -> tuple[list[Any], ctypes.Array[ctypes.c_void_p]]:
        """Arrays on the host for one sample, and their addresses."""
        if self._framework is np:
            arrays = [np.empty(c.shape, c.dtype) for c in columns]
            addresses = [array.ctypes.data for array in arrays]
        else:
            tensors = [self._framework.empty(c.shape, dtype=c.dtype, device="cpu") for c in columns]
            arrays, addresses = tensors, [tensor.data_ptr() for tensor in tensors]
        return arrays, (ctypes.c_void_p * len(arrays))(*addresses)

    def random_seed(self) -> int:
        """From the framework's global generator, which DataLoader seeds anew in each worker."""
        if self._framework is np:
            return int(np.random.randint(2**63, dtype=np.uint64))
        return int(self._framework.empty((), dtype=self.int64, device="cpu").random_())

    def take(self, loader: ctypes.c_void_p, columns: Sequence[Column]) -> list[Any] | None:
        """The next batch, or None at the end of the epoch."""
        if not self._on_gpu:
            return self._take_in_place(loader, columns)

        # The library waits for the copy, so any stream may read the tensors. On a stream of our
        # own, and in memory that torch keeps for that stream, the copy waits for no training.
        cuda = self._framework.cuda
        if self._stream is None:
            self._stream = cuda.Stream(self.ring_device, priority=-1)
        with cuda.stream(self._stream):
            tensors = self.take_copy(loader, columns, self._stream.cuda_stream)
        current = cuda.current_stream(self.ring_device)
        for tensor in tensors or ():
            tensor.record_stream(current)
        return tensors

    def to_list(self, array: Any) -> Any:
        """On our own stream, where the copy to the host waits for no training."""
        if isinstance(array, int):  # of one sample
            return array
        if self._stream is None:
            return array.tolist()
        with self._framework.cuda.stream(self._stream):
            return array.tolist()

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
        return tensors if samples.value == size else [t[: samples.value].detach() for t in tensors]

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
        small = _COPIED_SHARE * sum(column.sample_bytes for column in columns)
        return [
            self._wrap(None if column.sample_bytes < small else memory, at, column, samples)
            for at, column in zip(starts, columns)
        ]

    def _wrap(self, owner: Memory | None, start: int, column: Column, samples: int) -> Any:
        """Without an owner to keep alive, the result is a copy."""
        shape = (samples, *column.shape)
        if column.sample_bytes == 0:
            return self._framework.empty(shape, dtype=column.dtype)
        buffer: Any = (ctypes.c_char * (samples * column.sample_bytes)).from_address(start)
        buffer.owner = owner
        if owner is None:
            buffer = bytearray(buffer)
        flat = self._framework.frombuffer(buffer, dtype=column.dtype)
        # torch's batches are no views, which would refuse `detach_`.
        return flat.reshape(shape) if self._framework is np else flat.resize_(shape)
