"""The package's GPU path, on the stand-in for the driver and a model in the place of torch."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import BUILD, run, started

PROGRAM = sys.executable, Path(__file__).with_name("on_standin.py")
STANDIN = {"LD_LIBRARY_PATH": str(BUILD / "tests/load/.libs")}


@pytest.mark.parametrize("scene", ["current_stream", "prefetcher", "overlap"])
def test_tensors_are_complete_on_any_stream_and_wait_for_no_training(classes, scene):
    assert run(*PROGRAM, scene, classes, env=os.environ | STANDIN) == "done\n"


@pytest.mark.parametrize("scene", ["late_set_device", "peek_before_set_device", "other_thread"])
def test_the_device_is_settled_when_iteration_starts(classes, scene):
    assert run(*PROGRAM, scene, classes, env=os.environ | STANDIN) == "done\n"


def test_a_process_exits_behind_a_stuck_stream(classes):
    with ExitStack() as stack:
        processes = [
            stack.enter_context(started(*PROGRAM, scene, classes, env=os.environ | STANDIN))
            for scene in ("exit_behind_training", "exit_behind_a_copy")
        ]
        for process in processes:
            assert process.communicate(timeout=120) == ("done\n", "")
            assert process.returncode == 0
