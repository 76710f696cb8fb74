"""The tests use the package in ../src with the library of the build in $HPC_BUILD."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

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


@pytest.fixture(scope="module")
def standin():
    """Runs a loader on the stand-in for the driver. Gives an epoch's fields and the device note."""
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests/load/.libs")}
    command = sys.executable, Path(__file__).with_name("standin_epochs.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:

        def ask(**options):
            pickle.dump(options, process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
            if isinstance(answer, Exception):
                raise answer
            return answer

        yield ask
    assert process.returncode == 0


@pytest.fixture
def write(tmp_path):
    """Saves an image or an array, and gives a list that has it for every sample."""

    def save(name, content, count=24, **options):
        path = tmp_path / name
        if path.suffix == ".npy":
            np.save(path, content)
        else:
            image = content if isinstance(content, Image.Image) else Image.fromarray(content)
            image.save(path, **options)
        return [path] * count

    return save
