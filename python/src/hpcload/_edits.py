"""Without workers, torch reads the data set as each batch is due, and so sees every edit at once.

We have read it earlier. This tells whether that makes a difference to a batch, at a cost that does
not grow with the data set.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch

from hpcload._torch_datasets import Contents, Numbers, by_index
from hpcload._watch import Watch

_LONG_ROW_BYTES = 256
_LIVE, _READ = 0, 1

# From a data set's indices and one of those two sides, to all that their samples are made from.
Look = Callable[[Numbers, int], list[Any]]


def _as_array(values: Any) -> Any:
    if not isinstance(values, torch.Tensor):
        return values
    tensor = values.detach().cpu().resolve_conj().resolve_neg()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _with_copy(values: Any) -> tuple[Any, Any]:
    live = _as_array(values)
    if isinstance(live, np.ndarray):
        return live, live.copy()
    if type(live) in (tuple, range):
        return live, live
    return live, [entry[:] if type(entry) is list else entry for entry in by_index(live)]


def _has_long_rows(values: Any) -> bool:
    return bool(values[:1].nbytes > _LONG_ROW_BYTES)


def _spots(values: Any) -> Any:
    """A view of a few numbers of each long row. All of them would slow CIFAR by a third."""
    array = _as_array(values)
    steps = (slice(n // 4, None, max(1, n // 2)) for n in array.shape[1:])
    return array[(slice(None), *steps)] if _has_long_rows(array) else array


def _pick(column: Any, rows: Numbers) -> Any:
    if isinstance(column, np.ndarray):
        return column[rows].tobytes()
    return operator.itemgetter(*rows.tolist())(column)


class Edits:
    def __init__(self, dataset: Any, contents: Contents) -> None:
        self._leaves = contents.leaves
        self._looks: dict[int, Look] = {}
        self._views: list[Collection[Any]] = []
        self._watched: list[Any] = []
        self._look = self._follow(dataset)
        self._watch = Watch(self._watched, self._views)

    def entries_read(self, indices: Numbers) -> list[Any]:
        """What a batch that is fed now will be made from."""
        return self._look(indices.astype(np.int64), _READ) if len(indices) else []

    def leave_alone(self, indices: Any, entries: list[Any] | None) -> bool:
        if entries is None or self._watch.has_changed():
            return False
        try:
            return not entries or self._look(np.asarray(indices, np.int64), _LIVE) == entries
        except Exception:  # such as a list that has shrunk
            return False

    def _follow(self, dataset: Any) -> Look:
        if id(dataset) not in self._looks:
            self._views.append(vars(dataset).values())
            if id(dataset) in self._leaves:
                follow = self._follow_leaf
            else:
                is_joined = isinstance(dataset, torch.utils.data.ConcatDataset)
                follow = self._follow_joined if is_joined else self._follow_subset
            self._looks[id(dataset)] = follow(dataset)
        return self._looks[id(dataset)]

    def _follow_leaf(self, dataset: Any) -> Look:
        part = self._leaves[id(dataset)]
        self._watched += part.transforms
        self._views.append(getattr(getattr(dataset, "reader", None), "__dict__", {}).values())
        columns = [*map(_with_copy, part.read), *(tuple(map(_spots, p)) for p in part.lent)]
        # Between those spots, torch counts the edits of a tensor.
        tensors = (live for live, _ in part.lent if torch.is_tensor(live))
        self._watched += [tensor for tensor in tensors if _has_long_rows(_as_array(tensor))]
        return lambda rows, side: [_pick(column[side], rows) for column in columns]

    def _follow_subset(self, dataset: Any) -> Look:
        column, inner = _with_copy(dataset.indices), self._follow(dataset.dataset)
        indices = np.array(column[_READ], np.int64)
        return lambda rows, side: [_pick(column[side], rows), *inner(indices[rows], side)]

    def _follow_joined(self, dataset: Any) -> Look:
        self._views.append(dataset.datasets)
        members = list(map(self._follow, dataset.datasets))
        starts = np.array([0, *dataset.cumulative_sizes])

        def look(rows: Numbers, side: int) -> list[Any]:
            rows = rows % starts[-1]
            homes = np.searchsorted(starts, rows, "right") - 1
            return [members[k](rows[homes == k] - starts[k], side) for k in set(homes.tolist())]

        return look
