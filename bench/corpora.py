"""The data that the benchmarks run on. All is seeded, and made from Debian's packages."""

from __future__ import annotations

import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measure import Unavailable, empty, run
from PIL import Image


def installed(folder: str, pattern: str, package: str) -> list[Path]:
    found = sorted(Path(folder).glob(pattern))
    if not found:
        raise Unavailable(f"needs Debian's {package}")
    return found


def linux(dest: Path, *parts: str) -> None:
    """The kernel's source: about 80,000 files and 1.3 GB."""
    tarball = installed("/usr/src", "linux-source-*.tar.xz", "linux-source")[-1]
    members = [f"{tarball.name.removesuffix('.tar.xz')}/{part}" for part in parts]
    run("tar", "-C", dest, "--strip-components=1", "-xf", tarball, *members)


def project(dest: Path) -> None:
    """A part of it that is as large as a research project: about 5,000 files."""
    linux(dest, "fs", "kernel", "mm", "net", "scripts")


def fashion(dest: Path) -> None:
    """Zalando Research's Fashion-MNIST as 70,000 PNG files in class folders."""
    for split, pattern in {"train": "train-*.gz", "test": "t10k-*.gz"}.items():
        files = installed("/usr/share/datasets/fashion-mnist", pattern, "dataset-fashion-mnist")
        pixels, labels = (gzip.decompress(file.read_bytes()) for file in files)
        for index, label in enumerate(labels[8:]):
            path = dest / split / str(label) / f"{index:05}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            start = 16 + 784 * index
            Image.frombytes("L", (28, 28), pixels[start : start + 784]).save(path)


def photos(dest: Path) -> None:
    """10,000 views of real photographs, as JPEGs of ImageNet's common sizes in 100 classes."""
    files = installed("/usr/share/backgrounds/mate/nature", "*.jpg", "mate-backgrounds")
    originals = [Image.open(file).convert("RGB") for file in files]
    sizes = np.array([(500, 375), (375, 500), (500, 333), (500, 500), (640, 480)])
    random = np.random.default_rng(0)
    for index in range(10_000):
        original, size = originals[index % len(originals)], random.choice(sizes)
        view = size * random.uniform(1, (original.size / size).min())
        corner = random.uniform(0, original.size - view)
        box = (corner[0], corner[1], corner[0] + view[0], corner[1] + view[1])
        path = dest / f"class{index // 100:03}" / f"{index:05}.JPEG"
        path.parent.mkdir(exist_ok=True)
        # The nearest pixel keeps the fine detail that makes a real photograph slow to decode.
        original.resize((size[0], size[1]), Image.Resampling.NEAREST, box).save(path, quality=95)


def fields(dest: Path) -> None:
    """4,000 .npy files of 4 x 128 x 128 float32: smooth and of low precision, like climate data."""
    random = np.random.default_rng(0)
    for index in range(4_000):
        walk = np.cumsum(np.cumsum(random.normal(size=(4, 128, 128)), axis=2), axis=1)
        np.save(dest / f"{index:05}.npy", np.float32(np.float16(walk)))


def patches(dest: Path) -> None:
    """67,000 such files of 2 x 64 x 64: 2.2 GB."""
    random = np.random.default_rng(0)
    for thousand in range(67):
        steps = random.standard_normal((1000, 2, 64, 64), np.float32)
        walks = steps.cumsum(axis=3).cumsum(axis=2).astype(np.float16).astype(np.float32)
        for index, walk in enumerate(walks, 1000 * thousand):
            np.save(dest / f"{index:05}.npy", walk)


def tokens(dest: Path) -> None:
    """2.1 GB of uint16 from a vocabulary of 50,000, as frequent as Zipf's law says."""
    random = np.random.default_rng(0)
    with open(dest / "tokens.bin", "wb") as file:
        for _ in range(210):
            ranks = np.exp(random.random(5_000_000, np.float32) * np.float32(np.log(50_000)))
            file.write(ranks.astype("<u2").tobytes())


BUILDERS: dict[str, Callable[[Path], None]] = {
    builder.__name__: builder
    for builder in (fashion, photos, fields, patches, tokens, linux, project)
}


def provide(folder: Path, name: str) -> Path:
    """Builds a corpus, unless it is there already."""
    corpus, unfinished = folder / name, folder / f"{name}.unfinished"
    if not corpus.exists():
        print(f"Building the corpus {corpus}", flush=True)
        empty(unfinished)
        BUILDERS[name](unfinished)
        unfinished.rename(corpus)
    return corpus
