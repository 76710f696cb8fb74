"""What the tests share."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HPC_BUILD", SOURCE / "build"))


def need(path, package):
    if not Path(path).exists():
        pytest.skip(f"needs {path}, from {package}")
    return Path(path)


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def write_classes(folder, count, side=12):
    for i in range(count):
        save_image(folder / f"class{i % 5}" / f"{i:03}.png", noise(i, side, side, 3))
    return folder


@contextmanager
def started(*command, **options):
    """A process in a group of its own, none of which outlives the block."""
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(*command, **options):
    """The output of a command that must succeed."""
    with started(*command, **options) as process:
        output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, output + errors
    return output


def script(code, *arguments):
    """The command that runs Python code."""
    return sys.executable, "-c", textwrap.dedent(code), *arguments


def torchrun(ranks, forked=False):
    """Forked ranks need not import torch and its optimisers again, which takes seconds."""
    launcher = sys.executable, "-m", "torch.distributed.run"
    if forked:
        code = "import torch._dynamo, torch.distributed.run as launcher; launcher.main()"
        launcher = *script(code), "--run-path", "--start-method=fork"
    meeting = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    return *launcher, *meeting, f"--nproc-per-node={ranks}"
