"""Run by test_cuda.py: on_standin.py SCENE DATA. No stream does any work until a wait needs it."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import hpcload
from standin_torch import cuda, has_context, settings, stick

SCENE, DATA = sys.argv[1:]


def make(output="torch", **options):
    return hpcload.Loader(DATA, 8, shuffle=True, normalize=(0.5, 0.25), output=output, **options)


def check(batches, device, epoch=0):
    expected = make("numpy")
    expected.set_epoch(epoch)
    assert len(batches) == len(expected)
    for got, arrays in zip(batches, expected):
        for tensor, array in zip(got, arrays):
            assert tensor.device == device
            np.testing.assert_array_equal(tensor.numpy(), array)


def copies(batch):
    return [tensor.clone() for tensor in batch]


def current_stream():
    """Each batch is dropped long before it is read."""
    cuda.set_device(1)
    loader = make()
    check([copies(batch) for batch in loader], "cuda:1")
    assert loader.device_note == ""


def prefetcher():
    """As timm's and apex's do, it reads on a stream that never waits for the current one."""
    side, main = cuda.Stream("cuda:0"), cuda.current_stream("cuda:0")
    batches = []
    for batch in make():
        with cuda.stream(side):
            batch = copies(batch)
        batches.append(batch)
        main.wait_stream(side)
    check(batches, "cuda:0")


def overlap():
    """Batches arrive complete while training, which reads each, has not finished its first step."""
    settings.reuses_memory = False
    loader = make(prefetch=2, device="cuda:0")
    stick(cuda.current_stream("cuda:0").handle)
    batches = [(batch, copies(batch)) for batch in loader]
    with cuda.stream(cuda.Stream("cuda:0")):
        check([batch for batch, _ in batches], "cuda:0")
    stick(None)
    check([copy for _, copy in batches], "cuda:0")


def late_set_device():
    loader = make()
    cuda.set_device(1)
    assert loader.device == "cuda:1"
    check(list(loader), "cuda:1")
    assert not has_context(0)
    assert has_context(1)


def peek_before_set_device():
    loader, named = make(), make(device="cuda:0")
    assert next(iter(loader))[0].device == loader.device == "cuda:0"
    cuda.set_device(1)
    check(list(loader), "cuda:1", epoch=1)
    check(list(named), "cuda:0")


def other_thread():
    cuda.set_device(1)
    with ThreadPoolExecutor() as pool:
        check(pool.submit(list, make()).result(), "cuda:1")


def exit_behind_training():
    global kept
    kept = make()
    copies(next(iter(kept)))
    stick(cuda.current_stream("cuda:0").handle)


def exit_behind_a_copy():
    """The whole device has stopped, with a thread waiting in the loader."""
    loader = make()
    batches = iter(loader)
    next(batches)
    stick(loader._output._stream.handle)
    waiter = threading.Thread(target=next, args=[batches], daemon=True)
    waiter.start()
    while loader._handle._lock.acquire(timeout=0.5):
        loader._handle._lock.release()


globals()[SCENE]()
print("done")
