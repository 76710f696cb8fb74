"""The package's GPU path, on the stand-in for the driver and a few lines in the place of torch."""

import os
import sys
from pathlib import Path

from support import BUILD, run


def test_tensors_are_filled_on_the_current_device_and_in_order_on_the_current_stream(classes):
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests/load/.libs")}
    program = Path(__file__).with_name("on_standin.py")
    assert run(sys.executable, program, classes, env=environment) == "cuda:1 7 batches\n"
