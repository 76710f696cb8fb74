"""One epoch of a DataLoader on the library: torch's sampler feeds its indices to the ring."""

from __future__ import annotations

import os
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, _DatasetKind, default_collate
from torch.utils.data.dataloader import _BaseDataLoaderIter

from hpcload._arrays import package_of
from hpcload._edits import Edits
from hpcload._errors import DataError
from hpcload._fed import FedLoader
from hpcload._torch_datasets import Contents, NotNative, Numbers, Part
from hpcload._workers import seeds_given

_TRIAL_SAMPLES = 8
_SINGLES_AHEAD = 64
_READS_PER_LOAD = 256  # about this many entries of a data set are read while it loads one image
# Their samplers do not look at training, so it makes no difference when they are asked.
_STEADY_SAMPLERS = ("torch", "accelerate", "lightning", "pytorch_lightning", "timm", "transformers")


@dataclass
class Engine:
    """The loader that serves a part."""

    part: Part
    loader: FedLoader
    device: str
    pid: int = field(default_factory=os.getpid)
    singles: FedLoader | None = None  # opened for the first batch that has a bad sample

    def can_serve(self, part: Part, device: str) -> bool:
        return (self.pid, self.device) == (os.getpid(), device) and part.is_served_like(self.part)


def _open_loader(part: Part, **settings: Any) -> FedLoader:
    arguments = {**part.arguments, "output": "torch", **settings}
    if part.paths:
        arguments["fields"] = {"image": part.paths}
    loader = FedLoader(**arguments)
    loader._assemble = list  # the part shapes its tensors
    return loader


def open_engine(part: Part, batch_size: int, device: str) -> Engine:
    loader = _open_loader(part, batch_size=batch_size, device=device)
    if part.data_hash not in (None, loader.dataset._data_hash):
        raise NotNative("the files or lists have changed since the Dataset was made: make it again")
    if part.paths:
        _try_samples(loader, part.count)
    return Engine(part, loader, device)


def _try_samples(loader: FedLoader, count: int) -> None:
    """One bad file is left to Pillow. More show a data set that we cannot serve, as when its
    images keep sizes of their own."""
    loader.begin(0)
    for number in range(0, count, -(-count // _TRIAL_SAMPLES)):
        loader.feed([number])
    failed = False
    while loader.pending:
        try:
            loader.take()
        except (DataError, OSError) as error:
            if failed:
                raise NotNative(str(error)) from None
            failed = True


def _samplers(sampler: Any) -> Iterator[Any]:
    """It and those that it wraps."""
    yield sampler
    for name in ("sampler", "batch_sampler", "_sampler"):
        if (inner := getattr(sampler, name, None)) is not None and inner is not sampler:
            yield from _samplers(inner)


def _is_steady(sampler: Any) -> bool:
    return all(
        package_of(each) in _STEADY_SAMPLERS or type(each) in (list, tuple, range, np.ndarray)
        for each in _samplers(sampler)
    )


def _data_rank(sampler: Any) -> int:
    """Not the process's: ranks that hold parts of one model must get the same batch."""
    names = "rank", "process_index"
    ranks = (getattr(each, name, None) for each in _samplers(sampler) for name in names)
    return next((rank for rank in ranks if isinstance(rank, int) and rank >= 0), 0)


@contextmanager
def _as_in_a_worker(seed: int) -> Iterator[None]:
    """Random numbers that leave those of the training process, and so its shuffling, alone."""
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed([seed % 2**32, seed >> 32])
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])


def _mix(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0])


@dataclass
class _Share:
    """What one engine was fed of a batch."""

    engine: Engine
    places: Numbers  # in the batch
    numbers: Numbers  # in its part

    def labels(self) -> list[Any] | None:
        part = self.engine.part
        if part.labels is None:
            return None
        labels = [part.labels[number] for number in self.numbers.tolist()]
        return labels if part.target_transform is None else list(map(part.target_transform, labels))

    def collated(self, columns: list[torch.Tensor]) -> Any:
        batch, labels = self.engine.part.to_batch(columns), self.labels()
        # Within tuples, as in torch, where labels of text so become a tuple.
        return batch if labels is None else [*batch, *default_collate([(y,) for y in labels])]

    def samples(self, columns: list[torch.Tensor]) -> Iterator[Any]:
        samples = (self.engine.part.to_sample(list(row)) for row in zip(*columns))
        labels = self.labels()
        return samples if labels is None else ((*s, label) for s, label in zip(samples, labels))

    def good_samples(self, seed: int) -> Iterator[tuple[int, Any]]:
        """With their places. They are loaded singly, so that a bad one fails alone."""
        engine = self.engine
        if engine.singles is None:
            engine.singles = _open_loader(engine.part, device="cpu", prefetch=_SINGLES_AHEAD)
        engine.singles.begin(seed)
        for number in self.numbers:
            engine.singles.feed([number])
        for at, place in enumerate(self.places.tolist()):
            try:
                columns = engine.singles.take()
            except (DataError, OSError):
                continue
            one = _Share(engine, self.places[at : at + 1], self.numbers[at : at + 1])
            yield place, next(one.samples(columns))


@dataclass
class _Batch:
    indices: Any
    shares: list[_Share] = field(default_factory=list)
    entries: list[Any] | None = None  # that it is made from, if edits are followed


class NativePass(_BaseDataLoaderIter):
    """It draws on the sampler and the generator when torch's iterator would, so that their later
    numbers are the same too. With persistent workers, one serves every epoch."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._passes = 0
        self.engines: list[Engine] = []  # until the pass ends

    def begin(
        self,
        loader: DataLoader[Any],
        contents: Contents,
        engines: list[Engine],
        read_again: Callable[[list[Engine]], Contents | None],
    ) -> None:
        self.engines, self._numbers = engines, contents.numbers
        self._fed: deque[_Batch] = deque()
        self._drawn = 0
        # The sampler's end is no kept exception, whose traceback would keep the data set open.
        self._has_ended = False
        self._failure: Exception | None = None  # of the sampler
        self._passes += 1
        self._ahead, self._last_early = 0, float("inf")
        self._has_started = False
        self._edits: Edits | None = None
        if loader.num_workers:  # which have copies of the data set, and so see no edits
            seeds = seeds_given(loader, 0, int(self._base_seed))
            self._start(seeds.get("torch", int(self._base_seed)))
            self._reset(loader)
            self._ahead = (loader.prefetch_factor or 2) * loader.num_workers
            self._draw(self._ahead)
        else:
            self._edits, self._read_again = Edits(self._dataset, contents), read_again
            self._debt = 0  # the samples to deliver before the data set is read again

    def _start(self, seed: int) -> None:
        """Feeds all that was drawn, in place of what the engines were fed."""
        self._seed = _mix(seed % 2**64, self._passes, _data_rank(self._index_sampler))
        for number, engine in enumerate(self.engines):
            engine.loader.begin(_mix(self._seed, number))
        self._fed = deque(self._feed(batch.indices) for batch in self._fed)
        self._has_started = True

    def _start_without_workers(self) -> None:
        """Transforms then draw from the global generator, whichever the loader was given."""
        is_random = any(engine.part.is_random for engine in self.engines)
        self._start(int(torch.randint(2**62, (), device="cpu")) if is_random else 0)
        self._ahead = 0
        if self.engines and _is_steady(self._index_sampler):
            with suppress(TypeError):  # one without a length repeats another, across epochs
                # Not the last batch: a RandomSampler uses its generator once more when it ends.
                self._ahead, self._last_early = self.engines[0].loader.ahead, len(self) - 1

    def _follow_edits(self) -> bool:
        """Whether the next batch is made from the data set as it now is. One that is edited all the
        time loads some batches itself, since to read it for each would take longer."""
        batch = self._fed[0]
        self._debt -= max(1, sum(len(share.places) for share in batch.shares))
        if self._edits is None or self._edits.leave_alone(batch.indices, batch.entries):
            return True
        if self._debt > 0:
            return False
        contents, self._edits = self._read_again(self.engines), None
        if contents is not None:
            self._edits, self._numbers = Edits(self._dataset, contents), contents.numbers
        self._debt = len(self._numbers) // _READS_PER_LOAD
        self._start_without_workers()
        return True

    def expect_early_reads(self) -> None:
        """The caller will hold one batch in hand, which is one of those that torch draws ahead."""
        self._ahead -= 1

    def _draw(self, pending: float) -> None:
        while len(self._fed) < pending and not self._has_ended:
            try:
                indices = next(self._sampler_iter)
            except StopIteration:
                self._has_ended = True
            except Exception as error:
                self._failure, self._has_ended = error, True
            else:
                self._fed.append(self._feed(indices) if self._has_started else _Batch(indices))
                self._drawn += 1

    def _feed(self, indices: Any) -> _Batch:
        """Nothing is fed of a batch that only the data set itself can judge."""
        try:
            given = np.asarray(indices)
            if given.ndim != 1 or given.dtype.kind not in "iu":
                return _Batch(indices)
            numbers = self._numbers[given]
        except (IndexError, ValueError):
            return _Batch(indices)
        shares = []
        for engine in self.engines:
            own, size = numbers - engine.part.start, engine.loader.batch_size
            mine = np.flatnonzero((own >= 0) & (own < engine.part.count))
            for places in (mine[at : at + size] for at in range(0, len(mine), size)):
                shares.append(_Share(engine, places, own[places]))
                engine.loader.feed(shares[-1].numbers)
        return _Batch(indices, shares, self._edits.entries_read(given) if self._edits else None)

    def _next_data(self) -> Any:
        self._draw(1)
        if not self._fed:
            failure, self._failure = self._failure, None
            self.engines = []
            raise failure or StopIteration()
        if not self._has_started:
            self._start_without_workers()
        is_current = self._num_workers > 0 or self._follow_edits()
        due = self._fed.popleft()
        indices, shares = due.indices, due.shares
        self._draw(min(self._ahead, len(self._fed) + self._last_early - self._drawn))

        batches = []
        for share in shares:
            try:
                batches.append(share.engine.loader.take())
            except (DataError, OSError):
                continue
        if not is_current:
            shares = []
        is_whole = bool(shares) and len(batches) == len(shares)
        is_plain = is_whole and len(shares) == 1 and self._collate_fn is default_collate
        runs_no_code = is_plain and shares[0].engine.part.target_transform is None
        apart = self._num_workers and not runs_no_code
        with _as_in_a_worker(_mix(self._seed, self._num_yielded)) if apart else nullcontext():
            if is_plain:
                return shares[0].collated(batches[0])
            return self._collate(shares, batches) if is_whole else self._mend(indices, shares)

    def _collate(self, shares: list[_Share], batches: list[Any]) -> Any:
        samples: dict[int, Any] = {}
        for share, batch in zip(shares, batches):
            samples.update(zip(share.places.tolist(), share.samples(batch)))
        return self._collate_fn([samples[place] for place in range(len(samples))])

    def _mend(self, indices: Any, shares: list[_Share]) -> Any:
        """Only the samples that we refuse are left to the data set, since it runs on one thread."""
        if not shares:
            return self._collate_fn(self._fetch_as_torch(indices))
        samples: dict[int, Any] = {}
        for number, share in enumerate(shares):
            samples.update(share.good_samples(_mix(self._seed, self._num_yielded, number, 1)))
        rest = [place for place in range(len(indices)) if place not in samples]
        samples.update(zip(rest, self._fetch_as_torch([indices[place] for place in rest])))
        return self._collate_fn([samples[place] for place in range(len(samples))])

    def _fetch_as_torch(self, indices: Any) -> Any:
        """Pillow may read what we refuse. If not, the error is the one that the script knows."""
        fetcher = _DatasetKind.create_fetcher(  # type: ignore[no-untyped-call]
            self._dataset_kind, self._dataset, True, list, self._drop_last
        )
        return fetcher.fetch(indices)
