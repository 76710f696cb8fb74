"""Measures hpcload on Parquet files of JPEGs against `datasets` under DataLoader, on the host.

    python bench/loader_parquet.py FOLDER [--samples N] [--rounds N] [--json]

FOLDER holds class folders of photographs, which are first written as the Hugging Face Hub has them:
four files with row groups of 100. Both loaders decode these to an Arrow file before their first
epoch, which is timed apart. The turns and their checks are those of loader.py.
"""

from __future__ import annotations

import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}

import datasets
import loader
import pyarrow
from pyarrow import parquet
from torchvision.datasets import ImageFolder

import hpcload

FILES = 4


def write_parquet(photos: Path, most: int | None, folder: Path) -> None:
    source = ImageFolder(photos)
    samples = [source.samples[i] for i in loader.spread(len(source), most)]
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=source.classes)}
    folder.mkdir()
    for number in range(FILES):
        rows = [
            {"image": {"bytes": Path(path).read_bytes(), "path": path}, "label": label}
            for path, label in samples[number::FILES]
        ]
        table = pyarrow.Table.from_pylist(rows, datasets.Features(features).arrow_schema)
        parquet.write_table(table, folder / f"train-{number}.parquet", row_group_size=100)


class Transformed:
    """A datasets.Dataset with torchvision's transform, as its documentation sets that up."""

    def __init__(self, dataset: Any, transform: Any) -> None:
        self.targets = list(dataset["label"])
        self.rows = dataset.with_transform(
            lambda rows: rows | {"image": [transform(i.convert("RGB")) for i in rows["image"]]}
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(self.rows[index].values())


class AsTuples:
    def __init__(self, batches: hpcload.Loader) -> None:
        self.batches = batches

    def __iter__(self) -> Any:
        return (tuple(batch.values()) for batch in self.batches)


@dataclass(frozen=True)
class ParquetJob(loader.Job):
    scratch: Path

    def rows(self) -> Any:
        files = sorted(map(str, (self.scratch / "data").iterdir()))
        return datasets.Dataset.from_parquet(files, cache_dir=str(self.scratch / "theirs"))

    def dataset(self, random: bool = True) -> Any:
        return Transformed(self.rows(), super().dataset(random).transform)

    def ours(self, indices: list[int], random: bool = True) -> Any:
        crops = hpcload.CenterCrop(224, resize=256), hpcload.RandomResizedCrop(224, flip=True)
        options: dict[str, Any] = {
            "transform": crops[random],
            "normalize": (loader.MEAN, loader.STD),
        }
        options |= {"indices": indices, "return_index": True, "device": "cpu", "seed": 0}
        options |= {"cache_dir": self.scratch / "ours"}
        return AsTuples(hpcload.Loader(self.scratch / "data", self.batch_size, random, **options))


def prepare(job: ParquetJob) -> str:
    write_parquet(job.folder, job.most_samples, job.scratch / "data")
    start = time.perf_counter()
    job.rows()
    middle = time.perf_counter()
    job.ours([0])
    ours, theirs = time.perf_counter() - middle, middle - start
    return f"Before the first epoch: datasets {theirs:.2f} s, hpcload {ours:.2f} s"


def main() -> None:
    args = loader.parse_arguments()
    photos = args.folder / "train" if (args.folder / "train").is_dir() else args.folder
    with tempfile.TemporaryDirectory() as scratch:
        job = ParquetJob(
            photos, "photos", args.batch_size, args.samples, args.seconds, Path(scratch)
        )
        note = loader.in_a_process(prepare, job)
        loader.compare(job, args)
    if not args.json:
        print(note)


if __name__ == "__main__":
    main()
