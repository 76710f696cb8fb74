"""Which seed a loader uses: the one given, else torch's, and the same on every rank."""

from __future__ import annotations

import gc
import sys
import time
import weakref
from collections import Counter
from typing import Any

import numpy as np

from hpcload import _ranks
from hpcload._errors import Error

_RANK_ZERO_WAIT_SECONDS = 60
_POLL_SECONDS = 0.01
_CHOSEN_BELOW = 2**32  # left alone, torch seeds itself with 64 random bits

_loaders_by_shape: Counter[str] = Counter()
_open: weakref.WeakSet[SeedAgreement] = weakref.WeakSet()


def torch_seed() -> int:
    """What torch.manual_seed was given, or 0 without torch. It draws no random number."""
    torch = sys.modules.get("torch")
    return int(torch.initial_seed()) if torch else 0


class SeedAgreement:
    """One loader's side of settling a seed with its counterparts on the other ranks.

    They meet in the process group's store and not in a collective, so that one rank may look at a
    batch while the others do something else. The first seed to be written there is the group's.
    """

    def __init__(
        self, rank: int, world_size: int, shuffle: bool, samples: int, batch_size: int
    ) -> None:
        """Counterparts are known by their shape, and by their turn among the loaders of that."""
        self._rank, self._world_size, self._shuffle = rank, world_size, shuffle
        self._shape = f"{samples}/{batch_size}/{shuffle}"
        self._key = ""
        self._draws = rank, world_size, shuffle, samples  # with the seed, all that they depend on
        self._seed: int | None = None
        self.is_settled = False

    def hold(self, seed: int | None) -> None:
        """Keeps the seed from other loaders, for as long as this one is open."""
        self._seed = seed
        if seed is not None:
            _open.add(self)

    def _is_held(self, seed: int) -> bool:
        def look() -> bool:
            return any((x._draws, x._seed) == (self._draws, seed) for x in _open if x is not self)

        if not look():
            return False
        gc.collect()  # or the answer would depend on when a dropped loader happens to be collected
        return look()

    def _unheld(self, seed: int) -> int:
        """Two loaders with one seed would pair the same samples in every epoch."""
        while self._is_held(seed):
            seed = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        return seed

    def settle(self, given: int | None) -> int:
        seed = self._choose(given)
        self.hold(seed)
        self.is_settled = True
        return seed

    def _choose(self, given: int | None) -> int:
        is_alone = self._world_size == 1
        store = None if is_alone else _ranks.group_store(self._rank, self._world_size)
        if store is None and not is_alone and given is None and self._shuffle:
            return self._without_group(torch_seed())
        own = self._unheld(torch_seed()) if given is None else given
        if store is None:
            return own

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
            if self._is_held(0):
                raise Error(
                    "two loaders of the same length would shuffle alike, and their ranks have no "
                    "process group to agree on another seed: pass each loader a seed= of its own, "
                    "or the same to keep them in step"
                )
            return 0
        raise Error(
            f"torch's seed is {own} on rank {self._rank} of {self._world_size}, and these ranks "
            "have no process group to show whether it is the same on all: pass the loader a "
            f"seed= that is, such as seed={own} unless you added the rank"
        )
