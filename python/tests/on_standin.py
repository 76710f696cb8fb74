"""Run by test_cuda.py. As with torch's allocator, work on the current stream still uses the memory
of each new tensor. That work would overwrite a batch that came on any other stream."""

import ctypes
import sys
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np

import hpcload

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


class Tensor:
    def __init__(self, shape, dtype, device):
        assert device == "cuda:1"
        self.host, self.address = np.zeros(shape, dtype), c_void_p()
        size, junk = c_size_t(self.host.nbytes), c_void_p()
        call("cuMemAlloc_v2", byref(self.address), size)
        call("cuMemAlloc_v2", byref(junk), size)
        call("cuMemcpyDtoDAsync_v2", self.address, junk, size, stream)

    def __getitem__(self, rows):
        self.host = self.host[rows]
        return self

    def data_ptr(self):
        return self.address.value

    def numpy(self):
        size = c_size_t(self.host.nbytes)
        call("cuMemcpyDtoHAsync_v2", c_void_p(self.host.ctypes.data), self.address, size, stream)
        call("cuStreamSynchronize", stream)
        return self.host


device, context, stream = ctypes.c_int(), c_void_p(), c_void_p()
call("cuInit", 0)
call("cuDeviceGet", byref(device), 1)
call("cuDevicePrimaryCtxRetain", byref(context), device)
call("cuCtxPushCurrent_v2", context)
call("cuStreamCreate", byref(stream), 1)
cuda = SimpleNamespace(
    is_available=lambda: True,
    current_device=lambda: 1,
    current_stream={"cuda:1": SimpleNamespace(cuda_stream=stream.value)}.get,
)
sys.modules["torch"] = SimpleNamespace(
    version=SimpleNamespace(cuda="13.0"),
    cuda=cuda,
    empty=Tensor,
    float32=np.float32,
    int64=np.int64,
)

options = {"batch_size": 8, "shuffle": True, "normalize": (0.5, 0.25)}
loader = hpcload.Loader(sys.argv[1], output="torch", **options)
batches = list(loader)
assert loader.device_note == ""
for got, expected in zip(batches, hpcload.Loader(sys.argv[1], output="numpy", **options)):
    for tensor, array in zip(got, expected):
        np.testing.assert_array_equal(tensor.numpy(), array)
print(loader.device, len(batches), "batches")
