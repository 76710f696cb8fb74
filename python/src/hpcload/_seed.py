"""Which seed a loader uses: the one given, else torch's, and the same on every rank."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hpcload import _ranks
from hpcload._errors import Error

_RANK_ZERO_WAIT_SECONDS = 60
_POLL_SECONDS = 0.01
_CHOSEN_BELOW = 2**32  # left alone, torch seeds itself with 64 random bits

_loaders_by_shape: Counter[str] = Counter()
_orders_in_use: list[tuple[tuple[int, ...], int]] = []


def torch_seed() -> int:
    """What torch.manual_seed was given, or 0 without torch. It draws no random number."""
    torch = sys.modules.get("torch")
    return int(torch.initial_seed()) if torch else 0


@contextmanager
def default_order(order: tuple[int, ...], owner: int) -> Iterator[None]:
    """Spans an epoch that is drawn without a seed=. `order` is all that the draw depends on.

    Loaders that run side by side may be images and their masks, or two unpaired domains.
    """
    if any(other == order and its_owner != owner for other, its_owner in _orders_in_use):
        raise Error(
            "two loaders of the same length run side by side without a seed, and would pair the "
            "same samples in every epoch: give both the same seed= to keep them in step, or each "
            "its own to shuffle them apart"
        )
    _orders_in_use.append((order, owner))
    try:
        yield
    finally:
        _orders_in_use.remove((order, owner))


class SeedAgreement:
    """One loader's side of settling a seed with its counterparts on the other ranks.

    They meet in the process group's store and not in a collective, so that one rank may look at a
    batch while the others do something else. The first seed to be written there is the group's.
    """

    def __init__(self, rank: int, world_size: int, shuffle: bool, shape: str) -> None:
        """Counterparts are known by `shape`, and by their turn among the loaders of that shape."""
        self._rank, self._world_size, self._shuffle = rank, world_size, shuffle
        self._shape = f"{shape}/{shuffle}"
        self._key = ""

    def settle(self, given: int | None) -> int:
        own = torch_seed() if given is None else given
        if self._world_size == 1:
            return own
        store = _ranks.group_store(self._rank, self._world_size)
        if store is None:
            return self._without_group(own) if given is None and self._shuffle else own

        agreed = self._agree(store, own, defer=given is None and self._rank != 0)
        if given is not None and given != agreed and self._shuffle:
            raise Error(
                f"rank {self._rank} has the seed {given} and another rank has {agreed}, so they "
                "would share some samples and miss others: give every rank the same seed (each "
                "sample still gets its own crop), or none"
            )
        return agreed if given is None else given

    def _agree(self, store: Any, own: int, defer: bool) -> int:
        if not self._key:
            self._key = f"hpcload/seed/{self._shape}/{_loaders_by_shape[self._shape]}"
            _loaders_by_shape[self._shape] += 1

        # Rank 0's seed makes runs repeatable, but rank 0 may be waiting for this one.
        deadline = time.monotonic() + _RANK_ZERO_WAIT_SECONDS
        while defer and not store.add(f"{self._key}/set", 0) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        agreed = int(store.compare_set(self._key, "", str(own)))
        store.add(f"{self._key}/set", 1)
        return agreed

    def _without_group(self, own: int) -> int:
        if not 0 < own < _CHOSEN_BELOW:
            return 0
        raise Error(
            f"torch's seed is {own} on rank {self._rank} of {self._world_size}, and these ranks "
            "have no process group to show whether it is the same on all: pass the loader a "
            f"seed= that is, such as seed={own} unless you added the rank"
        )
