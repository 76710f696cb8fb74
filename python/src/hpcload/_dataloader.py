"""torch's DataLoader, on the library wherever that gives the same batches."""

from __future__ import annotations

import functools
import logging
import weakref
from collections.abc import Callable, Sized
from dataclasses import replace
from typing import Any, TypeVar, cast

import torch
from torch.utils import data

from hpcload._dataset import Dataset
from hpcload._delivery import Delivery, current_gpu, moving_to, pinning
from hpcload._errors import DeviceError
from hpcload._native_pass import Engine, NativePass, open_engine
from hpcload._torch_datasets import Contents, NotNative, read_dataset
from hpcload._workers import check_workers

T_co = TypeVar("T_co", covariant=True)
_GUESSED_BATCH_SIZE = 256  # for a batch sampler that does not say; larger batches are split
_log = logging.getLogger("hpcload")
_loaders: weakref.WeakValueDictionary[int, DataLoader[Any]] = weakref.WeakValueDictionary()


class _Timeout(float):
    """accelerate and Trainer build a new loader, always of torch's class, from the attributes of
    the user's. `timeout` is one that they pass on untouched, so it carries word of our class."""

    device: torch.device | None = None


@functools.wraps(data.DataLoader.__init__)
def _new(cls: type, *_arguments: Any, **keywords: Any) -> Any:
    was_ours = cls is data.DataLoader and isinstance(keywords.get("timeout"), _Timeout)
    return object.__new__(DataLoader if was_ours else cls)


data.DataLoader.__new__ = staticmethod(_new)  # type: ignore[method-assign]


class DataLoader(data.DataLoader[T_co]):
    """`torch.utils.data.DataLoader`, with its arguments and its batches.

    The data sets and transforms that hpcload knows are loaded by native threads, and all else
    exactly as in torch. `native` says which.

    Args:
        device: Where the batches are delivered, such as "cuda". The default is the host.
    """

    # Lightning builds a loader again from this signature, so it names torch's arguments.
    def __init__(
        self,
        dataset: data.Dataset[T_co] | Dataset,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        device: str | int | torch.device | None = None,
        **keywords: Any,
    ) -> None:
        device = getattr(timeout, "device", None) if device is None else device
        marked = _Timeout(timeout)
        marked.device = self.__device = None if device is None else torch.device(device)
        if marked.device is not None and marked.device.type not in ("cpu", "cuda"):
            raise ValueError(f"device must be the CPU or a CUDA device, not '{marked.device}'")
        super().__init__(  # by name, for Lightning may record this call and repeat it with changes
            cast("data.Dataset[T_co]", dataset),
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=marked,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            **keywords,
        )
        self._engines: list[Engine] = []
        self._last_pass: weakref.ref[NativePass] | None = None
        self._obstacle = ""
        _loaders[id(self)] = self

    @functools.cached_property
    def device(self) -> torch.device | None:
        """As it was given. A subclass may use the name for a device of its own."""
        return self.__device

    @property
    def native(self) -> bool:
        """Whether an epoch that began now would run on libhpcload. If not, the log says why."""
        return self._prepare() is not None

    def __iter__(self) -> Any:
        contents = self._prepare()
        if isinstance(self._iterator, NativePass) != (contents is not None):
            self._iterator = None
        batches = super().__iter__() if contents is None else self._begin(contents)
        gpu, ahead = self._gpu(), self.num_workers > 0
        if gpu is None and (contents is None or not batches._pin_memory):
            return batches
        if ahead and isinstance(batches, NativePass):
            batches.expect_early_reads()
        return Delivery(batches, moving_to(gpu) if gpu else pinning(), ahead)

    def __getstate__(self) -> dict[str, Any]:
        kept = None if isinstance(self._iterator, NativePass) else self._iterator
        return {**vars(self), "_engines": [], "_last_pass": None, "_iterator": kept}

    def _gpu(self) -> torch.device | None:
        device = self.__device
        return current_gpu(device) if device and device.type == "cuda" else None

    def _begin(self, contents: Contents) -> NativePass:
        batches = self._iterator if isinstance(self._iterator, NativePass) else NativePass(self)
        batches.begin(self, contents, self._engines, self._read)
        self._last_pass = weakref.ref(batches)
        if self.persistent_workers:
            self._iterator = batches
        return batches

    def _prepare(self) -> Contents | None:
        """Keeps the engines of the last epoch that still fit, unless its iterator is in use."""
        last = self._last_pass() if self._last_pass else None
        in_use = last is not None and last is not self._iterator and last.engines is self._engines
        self._engines = [] if in_use else list(self._engines)
        return self._read(self._engines)

    def _read(self, engines: list[Engine]) -> Contents | None:
        """Makes `engines` those that serve the data set as it is now."""
        try:
            contents = self._contents()
            self._check_partners(contents)
            self._open_engines(contents, engines)
        except DeviceError:
            raise
        except Exception as error:  # torch then meets a real fault itself, as the script expects
            engines.clear()
            reason = " ".join(str(error).split()) or type(error).__name__
            if reason != self._obstacle:
                _log.warning("hpcload.DataLoader runs as torch's: %s", reason)
            self._obstacle = reason
            return None
        return contents

    def _contents(self) -> Contents:
        if isinstance(self.dataset, data.IterableDataset):
            raise NotNative("the data set is iterable; hpcload.Dataset reads shards natively")
        if self.batch_sampler is None:
            raise NotNative("batch_size is None: give a batch_size or a batch_sampler")
        if self.timeout:
            raise NotNative("timeout watches worker processes: leave it out")
        contents = read_dataset(self.dataset)
        if self.num_workers:
            check_workers(self, contents.parts)
        return contents

    def _check_partners(self, contents: Contents) -> None:
        """Images and masks in two loaders share their crops if both run as torch's, or neither."""
        if not (self.num_workers and self.generator and any(p.is_random for p in contents.parts)):
            return
        for other in list(_loaders.values()):
            if (
                other.generator not in (None, self.generator)
                and other.generator.initial_seed() == self.generator.initial_seed()
                and other.num_workers == self.num_workers
                and isinstance(other.dataset, Sized)
                and len(other.dataset) == len(contents.numbers)
            ):
                try:
                    other._contents()
                except Exception as error:
                    raise NotNative(
                        f"another loader has the same seed and length, so it may share this one's "
                        f"crops, and is not native ({error}): if it does not, give it another seed"
                    ) from None

    def _open_engines(self, contents: Contents, engines: list[Engine]) -> None:
        old, engines[:] = list(engines), []
        is_plain = self.collate_fn is data.default_collate and len(contents.parts) == 1
        device = str(self._gpu() or "cpu") if is_plain else "cpu"
        size = getattr(self.batch_sampler, "batch_size", None) or _GUESSED_BATCH_SIZE
        for part, engine in zip(contents.parts, [*old, *[None] * len(contents.parts)]):
            if engine and engine.can_serve(part, device):
                engines.append(replace(engine, part=part))
            else:
                engines.append(open_engine(part, min(size, len(contents.numbers)), device))
