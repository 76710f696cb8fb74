"""Tables as a loader's fields: Parquet files, a pyarrow.Table, or a datasets.Dataset."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from hpcload import _parquet
from hpcload._arrays import holds_numbers
from hpcload._errors import DataError
from hpcload._options import Field, Path, as_field, c_indices

_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|GIF8|BM....\0{4}|II\*\0|MM\0\*", re.S
)
_ROWS_SNIFFED = 16
_MAX_FIELDS = 32
_HUGGING_FACE = ("datasets.arrow_dataset", "datasets.iterable_dataset", "datasets.dataset_dict")


class ArrowTable(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def _storage(column: Any) -> Any:
    """An extension type's plain data, with a tensor type's shape as lists."""
    arrow, kind = _parquet.import_pyarrow(), column.type
    if not isinstance(kind, arrow.BaseExtensionType):
        return column
    chunks = [chunk.storage for chunk in column.chunks]
    if isinstance(kind, arrow.FixedShapeTensorType) and not column.null_count:
        if kind.permutation and kind.permutation != sorted(kind.permutation):
            raise DataError("a column of permuted tensors cannot be loaded: store them in order")
        chunks = [chunk.flatten() for chunk in chunks]
        for length in reversed(kind.shape):
            chunks = [arrow.FixedSizeListArray.from_arrays(chunk, length) for chunk in chunks]
    return arrow.chunked_array(chunks)


def _row_shape(chunk: Any) -> tuple[int, ...] | None:
    """None unless the chunk is a dense array of numbers."""
    types = _parquet.import_pyarrow().types
    shape: list[int] = []
    while not chunk.null_count:
        kind = chunk.type
        if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
            return tuple(shape)
        if types.is_fixed_size_list(kind):
            shape.append(kind.list_size)
        elif types.is_list(kind) or types.is_large_list(kind):
            lengths = np.diff(chunk.offsets.to_numpy())
            if not len(lengths) or lengths.min() != lengths.max():
                return None
            shape.append(int(lengths[0]))
        else:
            return None
        chunk = chunk.flatten()
    return None


def _is_dense(column: Any) -> bool:
    shapes = (_row_shape(chunk) for chunk in column.chunks if len(chunk))
    first = next(shapes)
    return first is not None and math.prod(first) > 0 and all(s == first for s in shapes)


def _contents(column: Any) -> Any:
    """The bytes of Hugging Face's {bytes, path}, or the paths where it has only those."""
    arrow = _parquet.import_pyarrow()
    if arrow.types.is_struct(column.type):
        parts = dict(zip((part.name for part in column.type), column.flatten()))
        if parts.keys() == {"bytes", "path"}:
            column = parts["path" if parts["bytes"].null_count == len(column) else "bytes"]
    return column.cast(arrow.large_binary()) if column.type == arrow.binary_view() else column


def _holds_images(column: Any, feature: Mapping[str, Any]) -> bool:
    if feature.get("_type") == "Image":
        return bool(feature.get("decode", True))
    contents = _contents(column)
    return str(contents.type).endswith("binary") and any(
        _IMAGE_START.match(value or b"") for value in contents[:_ROWS_SNIFFED].to_pylist()
    )


def _bind(name: str, field: Field, column: Any, feature: Mapping[str, Any]) -> Field | None:
    """The field with the column's data, or None for a column that makes no tensor."""
    field = dataclasses.replace(field, column=None)
    if _is_dense(column):
        return dataclasses.replace(field, array=column)
    if field == Field() and not _holds_images(column, feature):
        return None

    field = dataclasses.replace(field, upright=field.upright is None or field.upright)
    mode = feature.get("mode")
    if field.kind != "mask" and mode not in (None, "RGB", "L"):
        raise ValueError(f"the images of column {name!r} are to be {mode}, not RGB or L")
    if field.kind != "mask" and mode == "L" and field.channels is None:
        field = dataclasses.replace(field, channels=1)
    contents = _contents(column)
    if "string" not in str(contents.type).partition("<")[0] or field.kind in ("bytes", "integer"):
        return dataclasses.replace(field, array=contents)
    if contents.null_count:
        raise DataError(f"column {name!r} has nulls among its paths")
    return dataclasses.replace(field, files=contents.to_pylist())


class _Values:
    """A column's rows as Python values. pyarrow's `take` may first join all the chunks."""

    def __init__(self, column: Any) -> None:
        self._chunks = column.chunks
        self._starts = [0, *itertools.accumulate(map(len, self._chunks))]

    def __getitem__(self, row: int) -> Any:
        number = bisect.bisect(self._starts, row) - 1
        return self._chunks[number][row - self._starts[number]].as_py()


def _has_source(field: Field) -> bool:
    return any(
        source is not None for source in (field.files, field.file, field.array, field.suffix)
    )


class Table:
    """What the library is to load in a table's place, and how its batches are completed.

    Columns that make no tensor are looked up by the samples' numbers, which the library gives as
    "index". So whatever else has that name goes by another in the library.
    """

    def __init__(
        self,
        table: Any,
        features: Mapping[str, Any],
        order: np.ndarray[Any, Any] | None,
        fields: Mapping[str, Field],
        indices: Iterable[int] | None,
        return_index: bool,
        copy: _parquet.DecodedFiles | None = None,
    ) -> None:
        self._copy = copy
        self.fields: dict[str, Field] = {}
        self.classes: list[str] = []
        self._parts: dict[str, str | _Values] = {}  # the library's name for it, or its values
        if not table.num_rows:
            raise DataError("the table has no rows")
        for name, field in fields.items():
            if not _has_source(field):
                self._add_column(name, field, table, features)
            elif order is None:
                self._add(name, field)
            else:
                raise ValueError(f"field {name!r} is no column: call flatten_indices() first")
        if not self.fields:
            raise DataError(f"no column makes a tensor, of {', '.join(fields)}")

        if return_index and "index" in fields:
            raise ValueError('return_index would replace the column "index": rename its field')
        if return_index and order is not None:
            self._add("index", Field(array=_inverse(order, table.num_rows)))
        elif return_index:
            self._parts["index"] = "index"
        self._looks_up = any(isinstance(part, _Values) for part in self._parts.values())
        self.return_index = return_index or self._looks_up
        if len(self.fields) + self.return_index > _MAX_FIELDS:
            raise ValueError(f"a batch has at most {_MAX_FIELDS} tensors: choose with `fields`")

        self.indices = indices
        if order is not None and indices is not None:
            chosen = np.asarray(c_indices(indices))
            if chosen.max() >= len(order):
                raise ValueError(f"indices holds {chosen.max()}, but there are {len(order)} rows")
            self.indices = order[chosen]
        elif order is not None:
            self.indices = order

    def _add(self, name: str, field: Field) -> None:
        self._parts[name] = alias = "index (column)" if name == "index" else name
        self.fields[alias] = field

    def _add_column(self, name: str, field: Field, table: Any, features: Mapping[str, Any]) -> None:
        wanted = field.column or name
        if wanted not in table.column_names:
            raise DataError(f"there is no column {wanted!r}, only {', '.join(table.column_names)}")
        feature = features.get(wanted)
        feature = feature if isinstance(feature, Mapping) else {}
        if feature.get("_type") == "ClassLabel" and (not self.classes or name == "label"):
            self.classes = list(feature.get("names") or ())
        column = _storage(table.column(wanted))
        if bound := _bind(wanted, field, column, feature):
            self._add(name, bound)
        else:
            self._parts[name] = _Values(column)

    def settle(self, loaded: Iterable[str]) -> list[str]:
        """The names in a batch. The library adds some, such as the sizes of a field of bytes."""
        known = {"index", *self.fields}
        self._parts |= {name: name for name in loaded if name not in known}
        return list(self._parts)

    def complete(self, loaded: Mapping[str, Any], to_list: Callable[[Any], Any]) -> dict[str, Any]:
        """From the library's fields, of a batch or of one sample."""
        rows = loaded["index"] if self._looks_up else 0
        rows = rows if isinstance(rows, int) else to_list(rows)
        result = {}
        for name, part in self._parts.items():
            if isinstance(part, str):
                result[name] = loaded[part]
            else:
                result[name] = [part[row] for row in rows] if isinstance(rows, list) else part[rows]
        return result

    def close(self) -> None:
        if self._copy:
            self._copy.close()


def _inverse(order: np.ndarray[Any, Any], rows: int) -> np.ndarray[Any, Any]:
    numbers = np.zeros(rows, np.int64)
    numbers[order] = np.arange(len(order))
    if not np.array_equal(numbers[order], np.arange(len(order))):
        raise ValueError("return_index cannot number repeated rows: call flatten_indices() first")
    return numbers


def _features_of(table: Any) -> Mapping[str, Any]:
    with_features = (table.schema.metadata or {}).get(b"huggingface", b"{}")
    return json.loads(with_features).get("info", {}).get("features") or {}


def _from_datasets(dataset: Any) -> tuple[Any, Mapping[str, Any], np.ndarray[Any, Any] | None]:
    """The table under a datasets.Dataset, its features, and its rows after shuffle or select."""
    import datasets

    if isinstance(dataset, Mapping):
        raise TypeError(f"give Loader one split of the data set, of {', '.join(dataset)}")
    if not isinstance(dataset, datasets.Dataset):
        raise TypeError("a streamed data set has no order to shuffle: load it without streaming")
    style = dataset.format
    if style["type"] == "custom" or style["format_kwargs"]:
        raise ValueError(
            "the data set has a transform or format of its own, which would not be applied: give "
            "Loader dataset.with_format(None), and the transform as `transform`"
        )
    table = dataset.data.table
    if not style["output_all_columns"]:
        table = table.select([name for name in table.column_names if name in style["columns"]])
    order = None if dataset._indices is None else dataset._indices.column(0).to_numpy()
    return table, dataset.features.to_dict(), order


def _is_table(path: object) -> bool:
    """A Series has an Arrow stream too, but is a list of paths."""
    has_columns = hasattr(path, "columns") and hasattr(path, "__arrow_c_stream__")
    return has_columns or any(kind.__module__ in _HUGGING_FACE for kind in type(path).__mro__)


def listed(path: Any) -> Any:
    """Paths that can be gone through twice."""
    if hasattr(path, "dtype") and holds_numbers(path):
        raise TypeError('Loader takes the path of the data: give an array as fields={"x": array}')
    several = isinstance(path, Iterable) and not isinstance(path, (str, bytes, os.PathLike))
    return list(path) if several and not _is_table(path) else path


def open_table(
    path: Any,
    fields: Mapping[str, Any] | Sequence[str] | None,
    indices: Iterable[int] | None,
    return_index: bool,
    cache_dir: Path | None,
    may_guess: bool,
) -> Table | None:
    """None where the data is no table. Without `may_guess`, a folder is one only if it must be."""
    if isinstance(fields, (str, bytes)):
        raise TypeError("fields must be a dict, or a list of a table's columns")
    if isinstance(fields, Mapping):
        chosen = {name: as_field(field) for name, field in fields.items()}
    else:
        chosen = {name: Field(column=name) for name in fields or ()}
    columns = [field.column or name for name, field in chosen.items() if not _has_source(field)]
    certain = any(field.column is not None for field in chosen.values())

    files, names = [], []
    if not _is_table(path) and (certain or (may_guess and (columns or not chosen))):
        paths = [path] if isinstance(path, (str, bytes, os.PathLike)) else path
        if isinstance(paths, list):
            names = [os.fsdecode(p) for p in paths]
            files = _parquet.find_files(names, certain)
    if cache_dir is not None and not files:
        raise ValueError("cache_dir is for Parquet files, and this data has none")

    copy = order = None
    if files:
        folder = None if cache_dir is None else os.fsdecode(cache_dir)
        partitions = _parquet.partition_columns(names, files)
        copy = _parquet.DecodedFiles(files, partitions, columns or None, folder)
        table, features = copy.table, _features_of(copy.table)
    elif not _is_table(path):
        if certain:
            raise ValueError("a column needs Parquet files, a pyarrow.Table or a datasets.Dataset")
        return None
    elif hasattr(path, "columns"):
        table = _parquet.import_pyarrow().table(path)
        features = _features_of(table)
    else:
        table, features, order = _from_datasets(path)

    if chosen and not columns:
        raise ValueError("no field takes a column of the table")
    # pandas stores its index under such names.
    chosen = chosen or {
        n: Field() for n in table.column_names if not n.startswith("__index_level_")
    }
    return Table(table, features, order, chosen, indices, return_index, copy)
