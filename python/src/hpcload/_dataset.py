"""A loader's samples, one by one."""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn, cast

import numpy as np

from hpcload import _native
from hpcload._errors import DataError
from hpcload._handle import Handle
from hpcload._native import lib
from hpcload._options import Field
from hpcload._output import Column, Output
from hpcload._sealed import Sealed
from hpcload._watch import Watch

_NAME_BYTES = 8192
# The arguments of Loader that have no say in what a sample is.
_BATCH_ARGUMENTS = (
    *("batch_size", "shuffle", "drop_last", "exact", "weights", "repeats", "epoch_samples"),
    *("rank", "world_size", "slurm_ranks", "device", "threads", "prefetch", "prefetch_bytes"),
)
# What is made anew when a data set is opened again.
_OPENED = ("_handle", "_output", "_columns", "_assemble", "_watch")
# Of a subclass, whose other attributes are its own business.
_SETTINGS = ("transform", "target_transform", "transforms", "views", "targets")


class _Targets(list[int]):
    def _refuse(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError(
            "editing `targets` would not change the samples: edit a list(targets), and give "
            "that to a new data set as a field"
        )

    __setitem__ = __delitem__ = __iadd__ = __imul__ = sort = reverse = _refuse
    append = extend = insert = pop = remove = clear = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def sample_index(index: int, samples: int) -> int:
    """As in a list, a negative one counts from the end."""
    number = operator.index(index)
    if not -samples <= number < samples:
        raise IndexError(f"there is no sample {number} among {samples}")
    return number % samples


class Dataset(Sealed):
    """A map-style data set over anything that Loader reads, with those of its arguments that say
    what a sample is: `path` or `fields`, `transform`, `views`, `indices` and so on.

    `dataset[i]` loads a sample on the calling thread, on the host. It works in the workers of
    torch's DataLoader, forked or spawned, and hpcload.DataLoader reads it natively.
    A Loader's `dataset` is one too.
    """

    def __init__(self, path: Any = None, transform: Any = None, **arguments: Any) -> None:
        if misplaced := sorted(arguments.keys() & {*_BATCH_ARGUMENTS, "seed"}):
            raise TypeError(f"a Dataset takes no {misplaced[0]}: batches are the DataLoader's")
        opened = _open({"path": path, "transform": transform, **arguments})
        vars(self).update(vars(opened))
        if type(self).__getitem__ is not Dataset.__getitem__:  # which may act on any of them
            self._seal(())
        elif type(self) is not Dataset:
            self._seal(_SETTINGS)

    def __setattr__(self, name: str, value: Any) -> None:
        """A subclass may keep what it has passed on."""
        given = vars(self).get("_arguments", {})
        if type(self) is not Dataset and name in given and value is given[name]:
            vars(self)[name] = value
        elif name == "targets" and self._final != frozenset():
            super().__setattr__(name, np.asarray(value).tolist())  # refused unless they are equal
        else:
            super().__setattr__(name, value)

    def _describe(
        self,
        handle: Handle,
        info: _native.Info,
        classes: list[str],
        output: Output,
        columns: Sequence[Column],
        assemble: Callable[[list[Any]], Any],
        arguments: Mapping[str, Any],
    ) -> None:
        self._handle, self._output, self._columns = handle, output, columns
        self._assemble = assemble
        self._arguments = {k: v for k, v in arguments.items() if k not in _BATCH_ARGUMENTS}
        self._samples: int = info.samples
        self._data_hash: int = info.data_hash
        self.classes = classes or [os.fsdecode(info.classes[i]) for i in range(info.class_count)]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self.ignored_files: int = info.ignored_files
        self._watch = Watch(self._transforms())
        self._seal()

    def _transforms(self) -> list[Any]:
        fields = self._arguments["fields"]
        own = fields.values() if isinstance(fields, Mapping) else ()
        given = [self._arguments["transform"], self._arguments["views"]]
        given += [field.transform for field in own if isinstance(field, Field)]
        return [transform for transform in given if transform is not None]

    def _follow_edits(self) -> None:
        """Scripts edit a transform in place, as for progressive resizing."""
        if self._watch.has_changed():
            self._reopen()

    def _reopen(self) -> None:
        opened = _open(self._arguments)
        if opened._data_hash != self._data_hash:
            raise DataError("the data has changed since the data set was made: make it again")
        vars(self).update({name: vars(opened)[name] for name in _OPENED})

    def __len__(self) -> int:
        self._follow_edits()  # once here, rather than in each of torch's workers
        return self._samples

    def __add__(self, other: Any) -> Any:
        from torch.utils.data import ConcatDataset

        return ConcatDataset([cast(Any, self), other])

    def __getitem__(self, index: int) -> Any:
        """Random transforms draw from the global generator of torch, or of NumPy for its arrays."""
        self._follow_edits()
        number = sample_index(index, self._samples)
        arrays, buffers = self._output.empty_sample(self._columns)
        seed = self._output.random_seed()
        with self._handle.use_even_forked() as loader:
            lib.hpcload_load_sample(loader, number, seed, buffers, len(buffers))
        return self._sample_of(arrays)

    def _sample_of(self, arrays: Sequence[Any]) -> Any:
        is_label = [not c.shape and c.dtype == self._output.int64 for c in self._columns]
        return self._assemble([int(a) if label else a for a, label in zip(arrays, is_label)])

    @cached_property
    def targets(self) -> list[int]:
        """Each sample's class: its folder's, or that in the only field of integers or 'label'."""
        labels = np.empty(self._samples, np.int64)
        with self._handle.use_even_forked() as loader:
            try:
                lib.hpcload_get_labels(loader, labels.ctypes.data, len(labels))
            except ValueError as error:
                raise AttributeError(f"the data set has no targets: {error}") from None
        return _Targets(labels.tolist())

    def sample(self, index: int) -> tuple[str, int | None]:
        """The name and the class of a sample, numbered as by `indices` and `return_index`."""
        if not 0 <= operator.index(index) < 2**64:
            raise ValueError(f"index cannot be {index}")
        name, label = ctypes.create_string_buffer(_NAME_BYTES), ctypes.c_int64()
        with self._handle.use_even_forked() as loader:
            lib.hpcload_describe_sample(loader, operator.index(index), name, len(name), label)
        return os.fsdecode(name.value), label.value if label.value >= 0 else None

    def __getstate__(self) -> dict[str, Any]:
        kept = vars(self).items()
        return {k: v for k, v in kept if k not in _OPENED and not isinstance(v, _Targets)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        self._reopen()


def _open(arguments: Mapping[str, Any]) -> Dataset:
    from hpcload._fed import FedLoader  # which imports this module

    alone = {"rank": 0, "world_size": 1, "device": "cpu", "prefetch": 1, "seed": None}
    return FedLoader(**{**arguments, **alone}).dataset
