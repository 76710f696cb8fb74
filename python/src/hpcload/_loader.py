"""The loader."""

from __future__ import annotations

import ctypes
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal, NoReturn, TypedDict, cast

from hpcload import _native, _pillow, _preview, _ranks
from hpcload._dataset import Dataset
from hpcload._errors import DataError, Error
from hpcload._frameworks import check_framework
from hpcload._handle import Handle, open_handle
from hpcload._native import enum_value, lib, positive
from hpcload._options import (
    Images,
    Layout,
    Path,
    Transform,
    c_string,
    class_members,
    source_members,
)
from hpcload._output import Output
from hpcload._sampling import sampling_members
from hpcload._sealed import Sealed
from hpcload._seed import SeedAgreement, default_order, torch_seed
from hpcload._table import ArrowTable, Table, listed, open_table
from hpcload.transforms import PerChannel

_WAIT_MS = 100  # Python sees Ctrl-C between two waits
_PREVIEW_SAMPLES = 32
# What DataLoader and torchvision's data sets act on.
_TORCH_SETTINGS = (
    *("collate_fn", "generator", "in_order", "num_workers", "persistent_workers", "pin_memory"),
    *("prefetch_factor", "target_transform", "timeout", "transforms", "worker_init_fn"),
)


class Stats(TypedDict):
    """Totals since the loader was created."""

    batches: int
    samples: int
    substituted: int
    bytes_read: int
    cache_hits: int
    cache_misses: int
    elapsed_seconds: float
    wait_seconds: float
    read_seconds: float
    decode_seconds: float
    copy_seconds: float
    bottleneck: Literal["none", "read", "decode", "copy"]
    advice: str
    last_substituted: str
    huffman_loop: Literal["hpcload", "libjpeg"]


def _unsigned(what: str, value: int) -> int:
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"{what} cannot be {value}")
    return operator.index(value)


def _flag(what: str, value: object) -> bool:
    if isinstance(value, (str, bytes)):
        raise TypeError(f"{what} must be True or False, not {value!r}")
    return bool(value)


def _find_parts(
    columns: list[str], views: Sequence[Transform] | None, fields: Mapping[str, Any] | None
) -> dict[str, int | slice]:
    """Which columns make each part of a batch. The library numbers views: NAME.0, NAME.1..."""
    parts: dict[str, int | slice] = {}
    at = 0
    while at < len(columns):
        name = columns[at].removesuffix(".0")
        if views and name != columns[at] and columns[at] not in (fields or ()):
            parts[name] = slice(at, at + len(views))
            at += len(views)
        else:
            parts[columns[at]] = at
            at += 1
    return parts


def _assemble(
    places: Mapping[str, int | slice],
    as_dict: bool,
    table: Table | None,
    output: Output,
    arrays: list[Any],
) -> Any:
    """A batch or a sample as the user gets it."""
    parts = [arrays[where] for where in places.values()]
    if table:
        return table.complete(dict(zip(places, parts)), output.to_list)
    if as_dict:
        return dict(zip(places, parts))
    return tuple(parts) if len(parts) > 1 else parts[0]


class _Sampler(Sealed):
    """For code that was written for a DistributedSampler, and for Lightning."""

    def __init__(self, handle: Handle, samples: int) -> None:
        self._handle, self._samples = handle, samples
        self._seal()

    def __len__(self) -> int:
        """The samples that this rank gets in a whole epoch."""
        return self._samples

    def set_epoch(self, epoch: int) -> None:
        with self._handle.use() as loader:
            lib.hpcload_set_epoch(loader, _unsigned("epoch", epoch))


class Loader(Sealed):
    """Iterates over batches, which are safe to keep. Each iteration is the next epoch.

    With a path, a batch is a tuple such as `(images, labels)`, or one tensor where a sample has
    only one part. With `fields` or a table it is a dict.

    Args:
        path: A folder, a pack, a tar, a zip, a folder inside one, a range of shards
            ("train-{000..099}.tar"), a .npy or .npz file, or a list of these. Or a table: Parquet
            files (a folder, a pattern, a list), a pyarrow.Table or a datasets.Dataset.
        batch_size: Samples in a batch, on each rank.
        shuffle: A new order in each epoch, which depends only on `seed` and the epoch.
        fields: The parts of a sample by name: lists of files, arrays, or `Field`s. For a table,
            also a list of its columns; the default is all.
        pair_by: Which files of the lists make a sample. "auto" goes by position, but refuses lists
            whose names say otherwise.
        format: How the files under `path` make up samples.
        classes: The names of the class folders by label, such as another loader's `classes`.
        indices: Use only these samples.
        return_index: Add each sample's number to the batch, last or as "index".
        transform: torchvision's or timm's, or a list of `hpcload.transforms`. It must leave all
            images with one size.
        views: In its place, several. Each image is decoded once and gives a list of tensors.
        normalize: `(mean, std)`, to give images as (pixel / 255 - mean) / std.
        dtype: Of images: uint8, float32, float16 or bfloat16. Floats without `normalize` run from
            0 to 1. The default is float32 with `normalize`, else uint8.
        channels: 3 for RGB, the default, or 1 for grey.
        layout: The order of the images' dimensions.
        max_pixels: A larger image is a bad sample.
        seed: For the order and the random transforms. It must be the same on every rank.
            The default is torch's seed on rank 0, when iteration first starts.
        weights: One for each sample in use, or "balanced" to make all classes as likely. An epoch
            is then drawn with replacement, as by WeightedRandomSampler.
        repeats: Each drawn sample comes this often in a row, augmented anew. A shuffled epoch keeps
            its length, as with DeiT's RASampler; any other has all samples this often.
        epoch_samples: The length of a shuffled or weighted epoch, over all ranks.
        drop_last: Only full batches, and no sample twice.
        exact: Each sample exactly once over all ranks, for validation.
        substitute: Replace a bad sample with another and count it in `stats`, instead of raising.
        rank, world_size: The default is torch.distributed's, else torchrun's or mpirun's, else one
            process.
        slurm_ranks: Failing those, take the ranks from Slurm's job step.
        device: "cpu", "cuda" (torch's current device when iteration starts), "cuda:N", or "auto":
            as "cuda" if there is a GPU.
        output: The default is "torch" where it is installed.
        threads: The default is this rank's share of the CPUs.
        prefetch: Batches to prepare ahead.
        prefetch_bytes: The most that those may take. The default is 2 GiB, or two batches.
        cache_bytes: Compressed or shared data over this (64 MiB) is kept in the node's scratch.
            Otherwise a pack's frames take up to this (1 GiB) of memory.
        cache_dir: Where to keep the decoded copy of Parquet files. By default it is temporary.
    """

    _is_fed = False

    def __init__(
        self,
        path: Path | Iterable[Any] | ArrowTable | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        fields: Mapping[str, Any] | list[str] | None = None,
        format: Literal["auto", "class_folders", "groups", "files"] = "auto",
        classes: Iterable[str] | Mapping[str, int] | None = None,
        pair_by: Literal["auto", "name", "position"] = "auto",
        indices: Iterable[int] | None = None,
        return_index: bool = False,
        transform: Transform | None = None,
        views: Sequence[Transform] | None = None,
        normalize: tuple[PerChannel, PerChannel] | None = None,
        dtype: Any = None,
        channels: int | None = None,
        layout: Layout = "NCHW",
        max_pixels: int | None = None,
        seed: int | None = None,
        weights: Iterable[float] | Literal["balanced"] | None = None,
        repeats: int | None = None,
        epoch_samples: int | None = None,
        drop_last: bool = False,
        exact: bool = False,
        substitute: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        slurm_ranks: bool = False,
        device: object = "auto",
        output: Literal["torch", "numpy"] | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        prefetch_bytes: int | None = None,
        cache_bytes: int | None = None,
        cache_dir: Path | None = None,
    ) -> None:
        arguments = {k: v for k, v in locals().items() if k in Loader.__init__.__annotations__}
        inherited = set(vars(self))
        images = Images(transform, normalize, dtype, channels, layout, max_pixels, views)
        self._output = Output(output, device)
        source, parts = listed(path), cast(Any, fields)
        return_index = _flag("return_index", return_index)
        may_guess = format == "auto" and classes is None
        table = self._table = open_table(
            source, fields, indices, return_index, cache_dir, may_guess
        )
        if table:
            source, parts = None, table.fields
            indices, return_index = table.indices, table.return_index
        options = _native.Options(
            **source_members(source, parts, indices, images),
            **_ranks.rank_members(rank, world_size),
            **class_members(classes),
            **sampling_members(weights, repeats, epoch_samples),
            **_pillow.reader_members(),
            fed=self._is_fed,
            pair_by=enum_value("pair_by", pair_by, _native.PAIRINGS),
            format=enum_value("format", format, _native.FORMATS),
            return_index=return_index,
            batch_size=positive("batch_size", batch_size),
            shuffle=_flag("shuffle", shuffle),
            drop_last=_flag("drop_last", drop_last),
            exact=_flag("exact", exact),
            substitute=_flag("substitute", substitute),
            seed=torch_seed() if seed is None else _unsigned("seed", seed),
            slurm_ranks=_flag("slurm_ranks", slurm_ranks),
            device=c_string(self._output.ring_device),
            threads=positive("threads", threads),
            prefetch=positive("prefetch", prefetch),
            prefetch_bytes=positive("prefetch_bytes", prefetch_bytes),
            wait_for_copy=True,
            cache_bytes=positive("cache_bytes", cache_bytes),
        )
        self._handle = open_handle(options)
        self._substitutes: bool = options.substitute
        self._ranks_given = rank is not None
        self._exact, self._shuffles = options.exact, options.shuffle
        self._iterations = 0
        if lack_of_room := Loader.stats(self)["advice"]:
            warnings.warn(lack_of_room, RuntimeWarning, stacklevel=4 if self._is_fed else 2)

        with self._handle.use() as loader:
            info = lib.hpcload_get_info(loader).contents
        self._steps: int = info.steps
        self._has_leftover = not options.drop_last and info.samples % info.world_size != 0
        self._columns = [self._output.column(f.contents) for f in info.fields[: info.field_count]]
        places = _find_parts([column.name for column in self._columns], views, parts)
        self._assemble: Callable[[list[Any]], Any] = partial(
            _assemble, places, bool(parts), table, self._output
        )
        self.dataset = Dataset.__new__(Dataset)
        self.dataset._describe(
            self._handle,
            info,
            table.classes if table else [],
            self._output,
            self._columns,
            self._assemble,
            arguments | {"path": source or path},
        )
        self.sampler = _Sampler(self._handle, info.rank_samples)
        self.batch_sampler = None  # Lightning looks for one
        self.classes = self.dataset.classes
        self.field_names = table.settle(places) if table else list(places)
        self.batch_size: int = info.batch_size
        self.rank: int = info.rank
        self.world_size: int = info.world_size
        self.threads: int = info.threads

        self._seed_given = seed is not None
        self._is_random = options.shuffle or weights is not None
        self._samples: int = info.samples
        self._agreement: SeedAgreement | None = SeedAgreement(
            self.rank, self.world_size, self._is_random, f"{info.samples}/{info.batch_size}"
        )
        # A note of the user's own is harmless, and a subclass may keep its arguments.
        settings = (*Loader.__init__.__annotations__, *_TORCH_SETTINGS)
        self._seal(
            (
                *dir(Loader),
                *vars(self).keys() - inherited,
                *(settings if type(self) is Loader else ()),
            )
        )

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        return self._steps

    def __iter__(self) -> Iterator[Any]:
        if not self._ranks_given:
            _ranks.check_group(self.rank, self.world_size)
        leftover = self._has_leftover and not self._ranks_given
        check_framework(self.world_size, leftover, self._exact, self._shuffles)
        with self._handle.use() as loader:
            self._settle_seed(loader)
            lib.hpcload_begin_epoch(loader)
            self._output.follow_torch(loader)
            self._iterations += 1
            place = lib.hpcload_seed(loader), lib.hpcload_epoch(loader), self.rank, self._samples
            return self._batches(self._iterations, None if self._seed_given else place)

    def _settle_seed(self, loader: ctypes.c_void_p) -> None:
        """Once, and as late as can be: a script may seed torch after it has made its loaders."""
        if self._agreement is not None:
            given = lib.hpcload_seed(loader) if self._seed_given else None
            lib.hpcload_set_seed(loader, self._agreement.settle(given))
            self._agreement = None

    def _batches(self, iteration: int, order: tuple[int, ...] | None) -> Iterator[Any]:
        # `arrays` keeps a batch until the next has its own memory. A prefetcher drops it while its
        # own stream has yet to read it, and makes the current stream wait for that only later.
        with default_order(order, id(self)) if order and self._is_random else nullcontext():
            while arrays := self._next(iteration):
                yield self._assemble(arrays)

    def _next(self, iteration: int) -> list[Any] | None:
        while True:
            with self._handle.use() as loader:
                if iteration != self._iterations:
                    raise Error("a newer iteration over this loader has begun: use two loaders")
                if lib.hpcload_wait(loader, _WAIT_MS):
                    return self._output.take(loader, self._columns)

    @property
    def seed(self) -> int:
        """The seed in use. Asking settles it, as iterating does."""
        with self._handle.use() as loader:
            self._settle_seed(loader)
            return int(lib.hpcload_seed(loader))

    @property
    def device(self) -> str:
        """Where the batches are, or before the first iteration where they would be."""
        return self._output.device

    @property
    def device_note(self) -> str:
        """Why images are not normalised on the GPU, once the loader is on one."""
        with self._handle.use() as loader:
            return _native.readable(lib.hpcload_get_info(loader).contents.device_note or b"")

    @property
    def epoch(self) -> int:
        """The epoch that the next batch belongs to."""
        with self._handle.use() as loader:
            return int(lib.hpcload_epoch(loader))

    @property
    def steps_left(self) -> int:
        """The batches that this rank has left in that epoch."""
        with self._handle.use() as loader:
            return int(lib.hpcload_steps_left(loader))

    def set_epoch(self, epoch: int) -> None:
        """Moves to the start of `epoch`, unless a state from within it was just loaded."""
        self.sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, str]:
        """The position after the batches delivered so far. It is the same on every rank."""
        state = ctypes.create_string_buffer(_native.STATE_MAX_BYTES)
        with self._handle.use() as loader:
            self._settle_seed(loader)
            length = lib.hpcload_get_state(loader, state)
        return {"hpcload": state.raw[:length].hex()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next iteration resume there, with any number of ranks and any batch size."""
        try:
            state = bytes.fromhex(state_dict["hpcload"])
        except (KeyError, TypeError, ValueError):
            raise DataError("this is not the state_dict() of an hpcload.Loader") from None
        with self._handle.use() as loader:
            lib.hpcload_set_state(loader, state, len(state))
            self._seed_given = True

    def preview(self, path: Path | None = None, samples: int = _PREVIEW_SAMPLES) -> Any:
        """Draws this rank's next `samples` as training will see them, and moves nothing.

        Normalising is undone, and masks are laid over their images. The result is a Pillow image,
        which is also saved at `path`. Before the first loop, the seed is not yet torch's final one.
        """
        count = positive("samples", samples)
        with self._handle.use() as loader:
            found = _preview.peek(loader, self._output, self._columns, count, self._substitutes)
        sheet = _preview.contact_sheet(found, self.classes)
        if path is not None:
            sheet.save(path)
        return sheet

    def stats(self) -> Stats:
        """How long training has waited for data, why, and what would help."""
        stats = _native.Stats()
        with self._handle.use() as loader:
            lib.hpcload_get_stats(loader, stats)
        values = {name: getattr(stats, name) for name in Stats.__annotations__}
        values["bottleneck"] = _native.STAGES[stats.bottleneck]
        for name in ("advice", "last_substituted", "huffman_loop"):
            values[name] = _native.readable(values[name])
        return cast(Stats, values)

    def close(self) -> None:
        """Stops the threads now rather than at collection. Batches stay valid."""
        self._handle.close()
        if self._table:
            self._table.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Loader cannot be pickled: create it in the process that uses it, "
            "and save its state_dict()"
        )
