"""Parquet files as a table that can be read in any order.

A row of a Parquet file costs the decoding of its whole row group. So pyarrow decodes the files
once, a piece at a time, into an Arrow file on disk, which all processes of a user on a node share.
"""

from __future__ import annotations

import errno
import fcntl
import glob
import hashlib
import os
import re
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from hpcload._errors import DataError, Error

_PIECE_BYTES = 8 << 20
_MOST_PIECE_ROWS = 1 << 16
_MOST_BYTES_IN_MEMORY = 1 << 30
_MOST_STRAYS = 20
_MOST_OTHERS = 1000
_ENTRIES_PER_TABLE = 8  # with its checksum and the folders of its partition
_SAMPLES = re.compile(r"\.(jpe?g|png|webp|bmp|gif|tiff?|p[pg]m|npy|pth?|tar|zst|tgz|gz)$", re.I)
_SPLITS = {"train", "training", "test", "val", "valid", "validation", "dev", "eval"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_HUB_NAME = re.compile(r"^(\w+)-\d{5}-of-\d{5}")  # starts with its split


def import_pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError:
        pyarrow = None
    if not pyarrow or not hasattr(pyarrow.ChunkedArray, "__arrow_c_stream__"):
        raise ImportError("tables need pyarrow 16 or later: pip install --upgrade pyarrow")
    return pyarrow


def _entries_below(folder: str) -> Iterator[tuple[os.DirEntry[str], bool]]:
    """Each with whether it may be data: not a folder, hidden, or Spark's own."""
    with os.scandir(folder) as entries:
        for entry in entries:
            is_shown = not entry.name.startswith((".", "_"))
            yield entry, is_shown and not entry.is_dir()
            if is_shown and entry.is_dir():
                yield from _entries_below(entry.path)


def _in_folder(folder: str, certain: bool) -> list[str]:
    """Parquet files beside samples or shards describe those, unless they outweigh a few strays."""
    tables, samples = [], []
    for count, (entry, is_data) in enumerate(_entries_below(folder)):
        if is_data and entry.name.lower().endswith(".parquet"):
            tables.append(entry.path)
        elif is_data and _SAMPLES.search(entry.name):
            samples.append(entry.path)
        others = count - _ENTRIES_PER_TABLE * len(tables)
        if not certain and (len(samples) > _MOST_STRAYS or others > _MOST_OTHERS):
            return []
    is_one_stray = len(samples) == 1 and not samples[0].endswith((".tar", ".zst", "gz"))
    if tables and samples and not (certain or is_one_stray):
        table_bytes, sample_bytes = (sum(map(os.path.getsize, f)) for f in (tables, samples))
        if table_bytes < sample_bytes + 4096 * len(samples):
            return []
    return sorted(tables)


def _refuse_splits(folder: str, files: Sequence[str]) -> None:
    splits: dict[frozenset[str], str] = {}
    for file in files:
        name = os.path.relpath(file, folder)
        words = set(re.findall("[a-z]+", name.lower())) & _SPLITS
        splits.setdefault(frozenset(words.union(_HUB_NAME.findall(os.path.basename(name)))), name)
    if len(splits) > 1:
        one, other, *_ = splits.values()
        raise ValueError(
            f"{folder} holds both {one} and {other}, which look like different splits: name the "
            "files, with a list or a pattern such as data/train-*.parquet"
        )


def find_files(paths: Sequence[str], certain: bool) -> list[str]:
    """The Parquet files that the paths stand for; none if they hold other data."""
    found = []
    for path in paths:
        if os.path.isdir(path):
            try:
                files = _in_folder(path, certain)
            except OSError:
                if certain:
                    raise
                return []
            _refuse_splits(path, files)
        elif path.lower().endswith(".parquet"):
            files = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
            if not files:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        else:
            files = []
        if not files:
            return []
        found += files
    return found


def partition_columns(paths: Sequence[str], files: Sequence[str]) -> dict[str, Any]:
    """What folders such as label=3 say, as arrays with a value for each file.

    The rules are pyarrow's: under one folder only its subfolders count, of a list the whole paths.
    """
    arrow = import_pyarrow()
    root = paths[0] if len(paths) == 1 and os.path.exists(paths[0]) else ""
    texts: dict[str, list[str | None]] = {}
    for number, file in enumerate(files):
        for folder in os.path.dirname(file.removeprefix(root)).split(os.sep):
            name, equals, text = map(unquote, folder.partition("="))
            if name and equals:
                if name not in texts:
                    texts[name] = [None] * len(files)
                texts[name][number] = None if text == _HIVE_NULL else text
    columns = {name: arrow.array(values, arrow.string()) for name, values in texts.items()}
    for name, column in columns.items():
        with suppress(arrow.ArrowInvalid):
            columns[name] = column.cast(arrow.int32())
    return columns


@contextmanager
def _reading(path: str) -> Iterator[Any]:
    arrow = import_pyarrow()
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(
            path, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
        ) as file:
            yield file
    except (arrow.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise DataError(f"{path}: {error}") from None


def _survey(
    files: Sequence[str], partitions: Mapping[str, Any], wanted: Sequence[str] | None
) -> tuple[Any, int]:
    """The schema that all the files can be given, and about how many bytes they hold."""
    arrow, size = import_pyarrow(), 0
    schemas: list[Any] = []
    for path in files:
        with _reading(path) as file:
            schema, metadata = file.schema_arrow, file.metadata
        for name, column in partitions.items():
            if name not in schema.names:
                schema = schema.append(arrow.field(name, column.type))
        size += sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        names = wanted or [*(schemas[0].names if schemas else ()), *schema.names]
        for name in names:
            if name not in schema.names:
                raise DataError(f"{path} has no column {name!r}, only {', '.join(schema.names)}")
        schemas.append(arrow.schema(map(schema.field, dict.fromkeys(names)), schema.metadata))
        if len(schemas[-1]) != len(schemas[0]):
            raise DataError(f"{path} has columns that {files[0]} lacks: choose some with `fields`")
    try:
        return arrow.unify_schemas(schemas, promote_options="permissive"), size
    except arrow.ArrowException as error:
        raise DataError(f"the files from {files[0]} on differ in their types: {error}") from None


def _pieces(files: Sequence[str], partitions: Mapping[str, Any], schema: Any) -> Iterator[Any]:
    arrow = import_pyarrow()
    for place, path in enumerate(files):
        with _reading(path) as file:
            present = set(file.schema_arrow.names)
            stored = [name for name in schema.names if name in present]
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                rows = _PIECE_BYTES * group.num_rows // max(group.total_byte_size, 1)
                rows = min(max(rows, 1), _MOST_PIECE_ROWS)
                for piece in file.iter_batches(rows, [number], stored, use_threads=False):
                    columns = [
                        piece[name]
                        if name in present
                        else arrow.repeat(partitions[name][place], len(piece))
                        for name in schema.names
                    ]
                    yield arrow.table(columns, schema.names).cast(schema)


def _convert(pieces: Iterator[Any], schema: Any, target: str, keep: bool) -> None:
    arrow = import_pyarrow()
    folder = os.path.dirname(target)
    fd, partial = tempfile.mkstemp(".part", dir=folder)
    try:
        with arrow.OSFile(partial, "wb") as sink, arrow.ipc.new_stream(sink, schema) as writer:
            # Small row groups are joined, since each piece takes some memory while it is in use.
            held, held_bytes = [], 0
            for piece in pieces:
                held.append(piece)
                held_bytes += piece.nbytes
                if held_bytes >= _PIECE_BYTES // 2 or len(held) == 1000:
                    writer.write_table(arrow.concat_tables(held).combine_chunks())
                    held, held_bytes = [], 0
            if held:
                writer.write_table(arrow.concat_tables(held).combine_chunks())
        if keep:
            os.fsync(fd)
        os.replace(partial, target)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        message = f"{folder} has no room for the decoded Parquet files: give another `cache_dir`"
        raise OSError(error.errno, message) from None
    finally:
        os.close(fd)
        arrow.default_memory_pool().release_unused()
        with suppress(FileNotFoundError):
            os.unlink(partial)


def _is_memory(folder: str) -> bool:
    device = os.stat(folder).st_dev
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        return any(
            line.split()[2] == f"{os.major(device)}:{os.minor(device)}"
            and line.partition(" - ")[2].startswith(("tmpfs", "ramfs", "rootfs"))
            for line in mounts
        )


def _temporary_folder(size: int) -> str:
    parents = [tempfile.gettempdir(), *["/var/tmp"] * os.access("/var/tmp", os.W_OK)]
    parents = [p for p in parents if size <= _MOST_BYTES_IN_MEMORY or not _is_memory(p)]
    if not parents:
        raise ValueError(
            f"the Parquet files decode to {size / 1e9:.1f} GB, and {tempfile.gettempdir()} is in "
            "memory: give a `cache_dir` on a disk"
        )
    folder = os.path.join(parents[0], f"hpcload-{os.getuid()}")
    os.makedirs(folder, 0o700, exist_ok=True)
    status = os.lstat(folder)
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise Error(f"{folder} is not yours alone: remove it, or give a `cache_dir`")
    return folder


def _lock(fd: int, how: int) -> bool:
    """A file system without locks costs only work that is done twice."""
    with suppress(OSError):
        fcntl.flock(fd, how)
        return True
    return False


def _remove_if_unused(fd: int, path: str, pid: int) -> None:
    with suppress(OSError):
        if os.getpid() == pid and _lock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB):
            os.unlink(path)
    os.close(fd)


class DecodedFiles:
    """`table` is mapped from the copy. Without a `cache_dir`, its last user removes that."""

    def __init__(
        self,
        files: Sequence[str],
        partitions: Mapping[str, Any],
        columns: Sequence[str] | None,
        cache_dir: str | None,
    ) -> None:
        arrow = import_pyarrow()
        stats = [(os.path.realpath(f), (s := os.stat(f)).st_size, s.st_mtime_ns) for f in files]
        schema, size = _survey(files, partitions, columns)
        folder = os.path.abspath(cache_dir or _temporary_folder(size))
        os.makedirs(folder, exist_ok=True)
        values = {name: column.to_pylist() for name, column in partitions.items()}
        key = hashlib.sha256(ascii((stats, schema.names, values)).encode()).hexdigest()[:32]
        path = os.path.join(folder, f"hpcload-{key}.arrow")

        guard = os.open(folder, os.O_RDONLY)  # its lock guards making copies and sweeping them
        try:
            if _lock(guard, fcntl.LOCK_EX) and not cache_dir:
                # What killed processes have left.
                for other in {os.path.join(folder, name) for name in os.listdir(folder)} - {path}:
                    with suppress(OSError):
                        _remove_if_unused(os.open(other, os.O_RDONLY), other, os.getpid())
            try:
                fd = os.open(path, os.O_RDONLY)
            except FileNotFoundError:
                _convert(_pieces(files, partitions, schema), schema, path, keep=bool(cache_dir))
                fd = os.open(path, os.O_RDONLY)
            _lock(fd, fcntl.LOCK_SH)
        finally:
            _lock(guard, fcntl.LOCK_UN)
            os.close(guard)

        self.close = weakref.finalize(
            self, _remove_if_unused, fd, path, -1 if cache_dir else os.getpid()
        )
        try:
            with arrow.memory_map(f"/proc/self/fd/{fd}") as mapped:
                self.table = arrow.ipc.open_stream(mapped).read_all()
        except (arrow.ArrowInvalid, OSError) as error:
            raise DataError(f"cannot read the decoded copy {path}: {error}") from None
