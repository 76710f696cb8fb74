"""A loader without an order of its own, for callers that have a sampler."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from hpcload._dataset import sample_index
from hpcload._loader import Loader
from hpcload._native import lib


class FedLoader(Loader):
    """Gives the batches that it is fed, in that order. It takes Loader's arguments.

    Random numbers follow from the pass's seed, the sample and its place in the pass.
    """

    _is_fed = True

    def begin(self, seed: int) -> None:
        """Starts a pass, and drops what is left of the last without waiting for it."""
        with self._handle.use() as loader:
            lib.hpcload_begin_pass(loader, seed % 2**64)
            self._output.follow_torch(loader)
            self._iterations += 1

    def feed(self, indices: Iterable[int]) -> None:
        """Queues a batch of 1 to `batch_size` samples. It never waits."""
        given = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
        if given.ndim != 1 or not given.size or given.dtype.kind not in "iu":
            raise TypeError("a batch is a list of the numbers of samples, and is not empty")
        samples = len(self.dataset)
        for extreme in (given.min(), given.max()):
            sample_index(extreme, samples)
        numbers = given.astype(np.int64) % samples
        with self._handle.use() as loader:
            lib.hpcload_feed(loader, numbers.ctypes.data, len(numbers))

    def take(self) -> Any:
        """The oldest batch that was fed, or None. A bad sample fails its own batch alone."""
        return self._take(self._iterations)

    def _take(self, iteration: int) -> Any:
        self._last = self._next(iteration)  # kept until the next has its memory: see _batches
        return None if self._last is None else self._assemble(self._last)

    @property
    def pending(self) -> int:
        """The batches that were fed and not yet taken."""
        return self.steps_left

    @property
    def ahead(self) -> int:
        """How many pending batches keep every worker busy."""
        with self._handle.use() as loader:
            return int(lib.hpcload_get_info(loader).contents.prefetch)

    def batches(
        self, index_batches: Iterable[Iterable[int]], seed: int, ahead: int | None = None
    ) -> Iterator[Any]:
        """One pass, fed `ahead` batches before they are due, and from this call on."""
        self.begin(seed)
        rest = iter(index_batches)
        for indices in islice(rest, ahead or self.ahead):
            self.feed(indices)
        return self._pass(rest, self._iterations)

    def _pass(self, rest: Iterator[Iterable[int]], iteration: int) -> Iterator[Any]:
        while (batch := self._take(iteration)) is not None:
            for indices in islice(rest, 1):
                self.feed(indices)
            yield batch
