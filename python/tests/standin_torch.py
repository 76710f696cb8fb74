"""Takes the place of torch's CUDA build, on the stand-in for the driver.

Its allocator follows torch's rules and is as eager as they allow: a freed block goes to the next
tensor of the stream that it was allocated for, once the streams recorded on it have got that far.
"""

import ctypes
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
stick = ctypes.CFUNCTYPE(None, c_void_p)((c_void_p * 3).in_dll(driver, "standin_control")[2])
settings = SimpleNamespace(reuses_memory=True)


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def handle_of(ordinal):
    handle = ctypes.c_int()
    call("cuDeviceGet", byref(handle), ordinal)
    return handle


def has_context(ordinal):
    held = driver.cuDevicePrimaryCtxRelease_v2(handle_of(ordinal)) == 0
    if held:
        call("cuDevicePrimaryCtxRetain", byref(c_void_p()), handle_of(ordinal))
    return held


def call_on(device, name, *arguments):
    context = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), handle_of(int(device[-1])))
    call("cuCtxPushCurrent_v2", context)
    call(name, *arguments)
    call("cuCtxPopCurrent_v2", byref(context))


class Stream:
    def __init__(self, device, priority=0):
        self.device, self.handle, self.spares = device, c_void_p(), defaultdict(list)
        call_on(device, "cuStreamCreate", byref(self.handle), 1)
        self.cuda_stream = self.handle.value

    def queue(self, name, *arguments):
        call_on(self.device, name, *arguments, self.handle)

    def record_event(self):
        event = c_void_p()
        call_on(self.device, "cuEventCreate", byref(event), 1)
        self.queue("cuEventRecord", event)
        return event

    def wait_stream(self, other):
        call_on(self.device, "cuStreamWaitEvent", self.handle, other.record_event(), 0)


class PerThread(threading.local):
    def __init__(self):
        self.ordinal, self.streams = 0, {}


thread, default_streams = PerThread(), {}


def current_stream(device):
    if device not in default_streams:
        default_streams[device] = Stream(device)
    return thread.streams.get(device, default_streams[device])


@contextmanager
def use_stream(stream):
    before = thread.streams
    thread.streams = before | {stream.device: stream}
    yield
    thread.streams = before


@contextmanager
def use_device(device):
    before, thread.ordinal = thread.ordinal, int(device[-1])
    yield
    thread.ordinal = before


class Tensor:
    def __init__(self, shape, dtype, device):
        self.host, self.device = np.zeros(shape, dtype), device
        self.size, self.owner, self.users = self.host.nbytes, current_stream(device), []
        if settings.reuses_memory and self.owner.spares[self.size]:
            self.address, events = self.owner.spares[self.size].pop()
            for event in events:
                call("cuEventSynchronize", event)
        else:
            self.address = c_void_p()
            call_on(device, "cuMemAlloc_v2", byref(self.address), c_size_t(self.size))

    def __del__(self):
        if not sys.is_finalizing():
            events = [stream.record_event() for stream in self.users]
            self.owner.spares[self.size].append((self.address, events))

    def __getitem__(self, rows):
        self.host = self.host[rows]
        return self

    def detach(self):
        return self

    def data_ptr(self):
        return self.address.value

    def record_stream(self, stream):
        self.users.append(stream)

    def clone(self):
        copy = Tensor(self.host.shape, self.host.dtype, self.device)
        copy.owner.queue("cuMemcpyDtoDAsync_v2", copy.address, self.address, c_size_t(copy.size))
        return copy

    def numpy(self):
        stream, out = current_stream(self.device), c_void_p(self.host.ctypes.data)
        stream.queue("cuMemcpyDtoHAsync_v2", out, self.address, c_size_t(self.host.nbytes))
        stream.queue("cuStreamSynchronize")
        return self.host


call("cuInit", 0)
cuda = SimpleNamespace(
    is_available=lambda: True,
    current_device=lambda: thread.ordinal,
    set_device=lambda ordinal: setattr(thread, "ordinal", ordinal),
    current_stream=current_stream,
    Stream=Stream,
    stream=use_stream,
    device=use_device,
    empty_cache=lambda: None,
)
sys.modules["torch"] = SimpleNamespace(
    version=SimpleNamespace(cuda="13.0"),
    cuda=cuda,
    empty=Tensor,
    initial_seed=lambda: 0,
    float32=np.float32,
    int64=np.int64,
)
