"""hpcload against DataLoader. loader.py measures it, in processes of its own."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path

from measure import Setting, Unavailable, run

GOALS = {"photos": "4x", "fashion": "8x", "fields": "5x"}


def load(setting: Setting) -> None:
    """Loading batches on the host."""
    if not importlib.util.find_spec("torchvision"):
        raise Unavailable("needs PyTorch and torchvision")
    here = Path(__file__).resolve().parent
    os.environ["HPCLOAD_LIBRARY"] = str(setting.build / ".libs" / "libhpcload.so")
    os.environ["PYTHONPATH"] = str(here.parent / "python" / "src")
    for name, goal in GOALS.items():
        folder = setting.corpus(name)
        report = run(sys.executable, here / "loader.py", folder, "--rounds", setting.rounds)
        print(f"\nLoad {name}   (goal: {goal})\n{report}", end="", flush=True)
        setting.results.append({"row": f"Load {name}", "report": report})


ROWS = [load]
