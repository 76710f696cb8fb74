"""The tests use the package in ../src with the library of the build in $HPC_BUILD."""

import os
import sys

import pytest

from support import BUILD, SOURCE, write_classes

os.environ.setdefault("HPCLOAD_LIBRARY", str(BUILD / ".libs" / "libhpcload.so"))
os.environ["PYTHONPATH"] = str(SOURCE / "python" / "src")
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"
for name in list(os.environ):
    if name.startswith("SLURM_") or name.endswith(("RANK", "WORLD_SIZE")):
        del os.environ[name]


@pytest.fixture(autouse=True)
def seeded_torch():
    """Loaders follow torch's seed, which is otherwise random or an earlier test's."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    """50 small images of noise in 5 classes."""
    return write_classes(tmp_path_factory.mktemp("classes"), 50)
