"""The loader as a guest in a process: signals, threads, fork, exit, and no torch."""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import hpcload
from support import run, save_image, script, started

# One batch that would take a quarter of an hour.
ENDLESS = {"batch_size": 100_000, "indices": [0] * 100_000, "threads": 1, "output": "numpy"}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    save_image(folder / "a/a.png", np.zeros((3000, 3000), np.uint8))
    return folder


def assert_ctrl_c_ends(process, within):
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=30)
    assert process.returncode == -signal.SIGINT
    assert within in errors
    assert errors.endswith("KeyboardInterrupt\n")


def is_listing(process, folder):
    """In the library, whose open has a thread, and not in the look for tables before it."""
    home = Path(f"/proc/{process.pid}")
    with suppress(OSError):
        has_thread = len(list((home / "task").iterdir())) > 1
        return has_thread and any(folder in fd.readlink().parents for fd in (home / "fd").iterdir())


def test_ctrl_c_stops_a_wait_and_the_process_ends(large):
    code = """
        import signal, sys, hpcload
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loader = hpcload.Loader(sys.argv[1], 100_000, indices=[0] * 100_000, threads=1,
                                transform=hpcload.Resize((1, 1)), output="numpy")
        print("waiting", flush=True)
        list(loader)
    """
    with started(*script(code, large)) as process:
        assert process.stdout.readline() == "waiting\n"
        time.sleep(0.3)
        assert_ctrl_c_ends(process, "hpcload_wait")


def test_ctrl_c_stops_an_open_and_the_process_ends(tmp_path):
    for level in range(8):  # by their links, these folders hold billions of others
        (tmp_path / str(level)).mkdir()
        for i in range(20 if level else 0):
            (tmp_path / str(level) / str(i)).symlink_to(f"../{level - 1}")
    code = """
        import resource, signal, sys, hpcload
        resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hpcload.Loader(sys.argv[1], output="numpy")
    """
    with started(*script(code, tmp_path / "7")) as process:
        while process.poll() is None and not is_listing(process, tmp_path):
            time.sleep(0.005)
        assert_ctrl_c_ends(process, "open_handle")


def test_a_signal_handler_may_save_the_state_and_close_the_loader(classes):
    """As a job does when it is warned of its time limit."""
    code = """
        import random, signal, sys, hpcload

        def stop(*_):
            loader.state_dict()
            loader.close()

        random.seed(0)
        signal.signal(signal.SIGALRM, stop)
        outcomes = set()
        for _ in range(100):
            loader = hpcload.Loader(sys.argv[1], 2, output="numpy", threads=1)
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3))
                while True:
                    list(loader)
            except ValueError as error:
                outcomes.add(str(error))
        print(outcomes)
    """
    environment = os.environ | {"MALLOC_PERTURB_": "85"}  # so that freed memory is of no use
    assert run(*script(code, classes), env=environment) == "{'the loader is closed'}\n"


def test_a_loader_survives_interruptions_at_any_point(classes):
    code = """
        import random, signal, sys, hpcload
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        loader = hpcload.Loader(sys.argv[1], 2, output="numpy", return_index=True)
        for _ in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3))
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    for batch in loader:
                        pass
                signal.pthread_sigmask(signal.SIG_BLOCK, [])  # lets a late signal arrive here
            except KeyboardInterrupt:
                pass
        print([int(i) for batch in loader for i in batch[2]] == list(range(50)))
    """
    assert run(*script(code, classes)) == "True\n"


def test_other_threads_run_during_a_wait_and_can_end_it(large, monkeypatch):
    monkeypatch.setattr(hpcload._loader, "_WAIT_MS", 1000)
    loader = hpcload.Loader(large, transform=hpcload.Resize((1, 1)), **ENDLESS)
    outcome = []

    def consume():
        with pytest.raises(ValueError, match="closed"):
            list(loader)
        outcome.append("stopped")

    consumer = threading.Thread(target=consume, daemon=True)
    consumer.start()
    start = time.monotonic()
    for _ in range(60):
        time.sleep(0.002)  # each would last a whole wait, if that held the GIL
    assert time.monotonic() - start < 30
    loader.close()
    consumer.join(30)
    assert outcome == ["stopped"]


@pytest.mark.parametrize(
    "ending",
    [
        "sys.exit(0)",
        "threading.Thread(target=lambda: [list(loader) for _ in range(9**9)], daemon=True).start()",
        "loader.cycle = loader, batches, first; del loader, batches",
    ],
    ids=["exit", "daemon-thread", "cycle"],
)
def test_exit_in_mid_epoch_is_clean_and_batches_last_to_the_end(classes, ending):
    code = f"""
        import atexit, sys, threading
        atexit.register(lambda: print(first[0].sum() == total))
        import hpcload
        large = hpcload.Resize((300, 300))
        loader = hpcload.Loader(sys.argv[1], 4, transform=large, output="numpy")
        batches = iter(loader)
        first = next(batches)
        total = first[0].sum()
        {ending}
    """
    assert run(*script(code, classes)) == "True\n"


def test_a_forked_child_gets_an_error_and_can_make_its_own(classes):
    code = """
        import os, sys, hpcload
        loader = hpcload.Loader(sys.argv[1], 10, output="numpy")
        kept = next(iter(loader))
        if os.fork() == 0:
            try:
                list(loader)
            except hpcload.Error as error:
                print("fork" in str(error), kept[1].sum())
            del kept
            print(len(list(hpcload.Loader(sys.argv[1], 25, output="numpy"))))
            sys.exit(0)
        print(os.wait()[1], len(list(loader)))
    """
    assert run(*script(code, classes)) == "True 0\n2\n0 5\n"


def test_without_torch_batches_are_numpy_arrays(classes):
    code = """
        import sys
        sys.modules["torch"] = None
        import hpcload
        images, labels = next(iter(hpcload.Loader(sys.argv[1], 4, normalize=(0.5, 0.5))))
        print(type(images).__name__, images.dtype, images.shape, images.flags.writeable)
    """
    assert run(*script(code, classes)) == "ndarray float32 (4, 3, 12, 12) True\n"


def test_a_missing_library_says_what_to_do(monkeypatch):
    monkeypatch.setenv("HPCLOAD_LIBRARY", "/nowhere/libhpcload.so")
    with started(*script("import hpcload")) as process:
        assert "ImportError: cannot load /nowhere/libhpcload.so" in process.communicate()[1]
