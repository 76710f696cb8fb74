"""Reads a torch data set for what it would give, so that the library can give the same.

A data set is known by the function that is its `__getitem__`, so a subclass that inherits it is
known too, and one that has its own is not.
"""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset, default_collate

from hpcload._arrays import dense
from hpcload._compile import compile_transform
from hpcload._dataset import Dataset
from hpcload._errors import UnsupportedTransform
from hpcload._options import Field
from hpcload._recipe import Recipe
from hpcload._wrappers import unwrap

Numbers = npt.NDArray[np.int64]
_MOST_PARTS = 8  # each has threads and buffers of its own
_OWN_DATASET = "hpcload.Dataset reads lists of paths and labels natively"


class NotNative(Exception):
    """What stands in the way, and what would lift it."""


@dataclass
class Part:
    """Samples that one loader can give."""

    count: int
    arguments: dict[str, Any]  # of that loader, less `paths`
    key: Any  # with `paths`, equal for parts that the same loader serves; None is equal to nothing
    paths: list[Any] | None = None
    labels: list[Any] | None = None  # which follow the image in a sample
    target_transform: Callable[[Any], Any] | None = None
    # From the library's tensors to a sample, and to what default_collate makes of samples.
    to_sample: Callable[[list[torch.Tensor]], Any] = tuple
    to_batch: Callable[[list[torch.Tensor]], Any] = list
    start: int = 0  # its first sample's number among those of all parts
    data_hash: int | None = None  # which that loader must have
    transforms: list[Any] = field(default_factory=list)
    is_random: bool = False
    # The data set's own containers, with an entry for each sample: those that were read here, and
    # those that the library reads, each with the memory that it was given for it.
    read: list[Any] = field(default_factory=list)
    lent: list[tuple[Any, Any]] = field(default_factory=list)

    def is_served_like(self, other: Part) -> bool:
        return self.key is not None and self.key == other.key and self.paths == other.paths


@dataclass
class Contents:
    parts: list[Part]
    numbers: Numbers  # for each index of the data set
    leaves: dict[int, Part]  # by the id of each data set that holds samples itself


def origin(function: Any) -> str:
    """Where a function was written, which functools.wraps does not copy."""
    if not inspect.isfunction(function):
        return ""
    return f"{function.__globals__.get('__name__')}.{function.__qualname__}"


def _compile(transform: Any) -> Recipe:
    try:
        recipe = compile_transform(transform, given="pil")
    except UnsupportedTransform as error:
        raise NotNative(str(error)) from None
    if recipe.output == "pil":
        raise NotNative("the samples are Pillow images: end the transform with ToTensor")
    return replace(recipe, refuse_grey16=True)


def _memory_key(array: Any) -> Any:
    """The library reads dense memory in place, and so sees edits. Of the rest it has a copy."""
    if isinstance(array, torch.Tensor):
        return (array.data_ptr(), array.shape, array.dtype) if array.is_contiguous() else None
    return (array.ctypes.data, array.shape, array.dtype) if array.flags.c_contiguous else None


def by_index(values: Any) -> Any:
    """As a data set looks them up. To iterate a dict or a pandas Series would give others."""
    if type(values) in (list, tuple, range) or isinstance(values, (np.ndarray, torch.Tensor)):
        return values
    return [values[index] for index in range(len(values))]


def _ints(labels: Any) -> list[int]:
    return list(np.asarray(by_index(labels)).astype(np.int64).tolist())


def _images(dataset: Any, mode: str, labels: Any, source: Any, *read: Any) -> Part:
    """Pillow images of one mode with their labels, from a list of paths or from an array."""
    if type(dataset.transform) in (list, tuple):
        raise NotNative("the transform is a list, which a data set cannot call: use Compose")
    views, container = unwrap(dataset.transform)
    recipes = [_compile(view) for view in views]
    arguments: dict[str, Any] = {"channels": len(mode)}
    arguments |= {"views": recipes} if container else {"transform": recipes[0]}
    settings = recipes, container, mode
    part = Part(len(source), arguments, settings, labels=list(by_index(labels)), read=[*read])
    part.transforms, part.is_random = [dataset.transform], any(r.is_random for r in recipes)
    part.target_transform = dataset.target_transform

    def to_sample(tensors: list[torch.Tensor]) -> Any:
        images = [t.numpy() if r.output == "numpy" else t for t, r in zip(tensors, recipes)]
        return [container(images)] if container else images

    part.to_sample = to_sample
    if container:
        part.to_batch = lambda tensors: [list(tensors)]
    if isinstance(source, list):
        part.paths = source
    else:
        part.lent = [(source, dense("image", source))]
        arguments["fields"] = {"image": Field(array=part.lent[0][1], kind="image")}
        part.key = (key := _memory_key(source)) and (settings, key)
    _check_first_sample(dataset, mode, part)
    return part


def _check_first_sample(dataset: Any, mode: str, part: Part) -> None:
    """Guards against a release whose `__getitem__` is not the one that we know."""
    bare = copy.copy(dataset)
    bare.transform = bare.target_transform = None
    image, label = bare[0]
    labels = part.labels or []
    alike = len(labels) == part.count and type(label) is type(labels[0])
    if not (alike and image.mode == mode and np.array_equal(label, labels[0])):
        raise NotNative(f"{type(dataset).__name__} does not give what its attributes hold")


def _files(dataset: Any, paths: Any, labels: Any, *read: Any) -> Part:
    known = ("torchvision.datasets.folder.default_loader", "torchvision.datasets.folder.pil_loader")
    if hasattr(dataset, "loader") and origin(dataset.loader) not in known:
        raise NotNative("the data set has a `loader` of its own: leave that argument out")
    if sys.modules["torchvision"].get_image_backend() != "PIL":
        raise NotNative("torchvision's image backend is not PIL")
    return _images(dataset, "RGB", labels, list(by_index(paths)), *read)


def _pairs(dataset: Any, samples: Sequence[Any]) -> Part:
    pairs = by_index(samples)
    return _files(dataset, [path for path, _ in pairs], [label for _, label in pairs], samples)


def _cifar(dataset: Any) -> Part:
    planes = dataset.data.transpose(0, 3, 1, 2)  # as it was read, which saves a copy
    pixels = planes if planes.flags.c_contiguous else dataset.data
    return _images(dataset, "RGB", dataset.targets, pixels, dataset.targets)


def _timm(dataset: Any) -> Part:
    reader = getattr(dataset, "reader", None)
    if not origin(getattr(type(reader), "__getitem__", None)).endswith(
        ".reader_image_folder.ReaderImageFolder.__getitem__"
    ):
        raise NotNative(f"timm reads through {type(reader).__name__}: give it class folders")
    mode = getattr(dataset, "input_img_mode", getattr(dataset, "img_mode", None))
    if mode not in ("RGB", "L") or dataset.load_bytes:
        raise NotNative("timm's data set gives neither RGB nor grey images")
    samples = by_index(dataset.reader.samples)
    if any(label is None for _, label in samples):
        raise NotNative("some of timm's samples have no class")
    paths, labels = [path for path, _ in samples], [label for _, label in samples]
    return _images(dataset, mode, labels, paths, dataset.reader.samples)


def _tensors(dataset: Any) -> Part:
    tensors = dataset.tensors
    for tensor in tensors:
        if type(tensor) is not torch.Tensor or tensor.requires_grad or not tensor.is_cpu:
            raise NotNative("a TensorDataset has to hold plain tensors on the host")
    keys = [_memory_key(tensor) for tensor in tensors]
    lent = [(tensor, dense(f"tensor{i}", tensor)) for i, tensor in enumerate(tensors)]
    fields = {f"tensor{i}": Field(array=rows, kind="rows") for i, (_, rows) in enumerate(lent)}
    return Part(len(tensors[0]), {"fields": fields}, keys if all(keys) else None, lent=lent)


def _ours(dataset: Dataset) -> Part:
    def to_sample(tensors: list[torch.Tensor]) -> Any:
        as_numpy = dataset._arguments["output"] == "numpy"
        return dataset._sample_of([tensor.numpy() for tensor in tensors] if as_numpy else tensors)

    def collated(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: collated(each) for name, each in value.items()}
        if isinstance(value, list) and not isinstance(value[0], torch.Tensor):
            return default_collate(value)  # a table's column of Python objects
        return list(value) if isinstance(value, tuple) else value

    dataset._follow_edits()
    part = Part(len(dataset), dataset._arguments, dataset._handle, to_sample=to_sample)
    part.data_hash, part.transforms = dataset._data_hash, dataset._transforms()
    part.is_random = bool(part.transforms)
    part.to_batch = lambda tensors: collated(dataset._assemble(tensors))
    return part


def _grey(dataset: Any) -> Part:
    return _images(dataset, "L", _ints(dataset.targets), dataset.data, dataset.targets)


def _planar(dataset: Any) -> Part:
    return _images(dataset, "RGB", _ints(dataset.labels), dataset.data, dataset.labels)


def _listed(dataset: Any) -> Part:
    lists = dataset._image_files, dataset._labels
    return _files(dataset, lists[0], lists[1], *lists)


_VISION: dict[str, Callable[[Any], Part]] = {
    "folder.DatasetFolder": lambda dataset: _pairs(dataset, dataset.samples),
    "imagenette.Imagenette": lambda dataset: _pairs(dataset, dataset._samples),
    "stanford_cars.StanfordCars": lambda dataset: _pairs(dataset, dataset._samples),
    "gtsrb.GTSRB": lambda dataset: _pairs(dataset, dataset._samples),
    "dtd.DTD": _listed,
    "fgvc_aircraft.FGVCAircraft": _listed,
    "flowers102.Flowers102": _listed,
    "food101.Food101": _listed,
    "sun397.SUN397": _listed,
    "cifar.CIFAR10": _cifar,
    "mnist.MNIST": _grey,
    "usps.USPS": _grey,
    "stl10.STL10": _planar,
    "svhn.SVHN": _planar,
}
_READERS: dict[str, Callable[[Any], Part]] = {
    **{f"torchvision.datasets.{name}.__getitem__": read for name, read in _VISION.items()},
    "timm.data.dataset.ImageDataset.__getitem__": _timm,
    origin(TensorDataset.__getitem__): _tensors,
    origin(Dataset.__getitem__): _ours,
}
_SUBSET, _CONCAT = origin(Subset.__getitem__), origin(ConcatDataset.__getitem__)


def _kind(dataset: Any) -> str:
    kind = origin(getattr(type(dataset), "__getitem__", None))
    batched = getattr(dataset, "__getitems__", None)  # which torch prefers
    is_own = batched and origin(getattr(batched, "__func__", None)) != kind.replace("m__", "ms__")
    if is_own or kind not in (*_READERS, _SUBSET, _CONCAT):
        method = "__getitems__" if is_own else "__getitem__"
        raise NotNative(f"{type(dataset).__name__} has a {method} of its own; {_OWN_DATASET}")
    return kind


def _leaves(dataset: Any) -> list[Any]:
    kind = _kind(dataset)
    if kind == _SUBSET:
        return _leaves(dataset.dataset)
    return [x for d in dataset.datasets for x in _leaves(d)] if kind == _CONCAT else [dataset]


def _numbers(dataset: Any, of_leaves: dict[int, Numbers]) -> Numbers:
    kind = _kind(dataset)
    if kind == _SUBSET:
        indices = np.asarray(by_index(dataset.indices) if len(dataset.indices) else np.arange(0))
        if indices.ndim != 1 or indices.dtype.kind not in "iu":
            raise NotNative("a Subset has no list of whole numbers")
        return _numbers(dataset.dataset, of_leaves).take(indices)
    if kind != _CONCAT:
        return of_leaves[id(dataset)]
    members = [_numbers(member, of_leaves) for member in dataset.datasets]
    if np.cumsum([len(member) for member in members]).tolist() != list(dataset.cumulative_sizes):
        raise NotNative("a member of a ConcatDataset has changed its length: join them again")
    return np.concatenate(members)


def _join(parts: list[Part], part: Part) -> tuple[Part, int]:
    """Adds the part, to a like one if they are lists of files. Gives its home and place there."""
    for like in parts:
        same = like.key == part.key and like.target_transform is part.target_transform
        if same and like.paths and like.labels and part.paths and part.labels:
            like.paths += part.paths
            like.labels += part.labels
            like.count += part.count
            return like, like.count - part.count
    parts.append(part)
    return part, 0


def read_dataset(dataset: Any) -> Contents:
    """As it is now, since scripts edit samples and transforms between epochs."""
    parts: list[Part] = []
    places, leaves = {}, {}
    for leaf in _leaves(dataset):
        if id(leaf) not in places:
            part = leaves[id(leaf)] = _READERS[_kind(leaf)](leaf)
            places[id(leaf)] = (part.count, *_join(parts, part))
    if len(parts) > _MOST_PARTS:
        raise NotNative(f"the data set joins over {_MOST_PARTS} kinds: give them one transform")
    for before, part in zip(parts, parts[1:]):
        part.start = before.start + before.count
    of_leaves = {
        leaf: np.arange(count, dtype=np.int64) + home.start + place
        for leaf, (count, home, place) in places.items()
    }
    return Contents(parts, _numbers(dataset, of_leaves), leaves)
