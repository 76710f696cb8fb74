/* The CUDA driver, loaded at run time. These declarations stand in for cuda.h, so that the build
 * needs no toolkit; a test compares them with it. */
#pragma once

#include "base/error.h"

#include <stddef.h>

#ifndef CUDA_VERSION
typedef int CUresult;
typedef int CUdevice;
typedef int CUstreamCaptureMode;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
#endif

/* X(our name, cuda.h's name, value) */
#define DRIVER_CONSTANTS(X)                                    \
    X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)       \
    X(DRIVER_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, 3)   \
    X(DRIVER_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY, 34)        \
    X(DRIVER_NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)             \
    X(DRIVER_HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)       \
    X(DRIVER_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)   \
    X(DRIVER_EVENT_BLOCKING_SYNC, CU_EVENT_BLOCKING_SYNC, 1)   \
    X(DRIVER_EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING, 2) \
    X(DRIVER_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)

enum {
#define X(name, theirs, value) name = (value),
    DRIVER_CONSTANTS(X)
#undef X
};

/* X(exported name, parameters). The names are exact: without its suffix, cuMemAlloc is the 32-bit
 * interface of CUDA 3. Every driver since CUDA 11.0 has them all. */
// clang-format off
#define DRIVER_FUNCTIONS(X)                                                                  \
    X(cuInit, (unsigned flags))                                                              \
    X(cuGetErrorString, (CUresult result, const char **text))                                \
    X(cuDeviceGetCount, (int *count))                                                        \
    X(cuDeviceGet, (CUdevice *device, int ordinal))                                          \
    X(cuDeviceGetName, (char *name, int bytes, CUdevice device))                             \
    X(cuDeviceGetPCIBusId, (char *bus_id, int bytes, CUdevice device))                       \
    X(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device))                       \
    X(cuDevicePrimaryCtxRelease_v2, (CUdevice device))                                       \
    X(cuCtxGetDevice, (CUdevice *device))                                                    \
    X(cuCtxPushCurrent_v2, (CUcontext context))                                              \
    X(cuCtxPopCurrent_v2, (CUcontext *context))                                              \
    X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode))                        \
    X(cuMemAlloc_v2, (CUdeviceptr *address, size_t bytes))                                   \
    X(cuMemFree_v2, (CUdeviceptr address))                                                   \
    X(cuMemHostAlloc, (void **data, size_t bytes, unsigned flags))                           \
    X(cuMemFreeHost, (void *data))                                                           \
    X(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream)) \
    X(cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t bytes, CUstream stream))     \
    X(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)) \
    X(cuStreamCreate, (CUstream *stream, unsigned flags))                                    \
    X(cuStreamDestroy_v2, (CUstream stream))                                                 \
    X(cuStreamSynchronize, (CUstream stream))                                                \
    X(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags))                   \
    X(cuEventCreate, (CUevent *event, unsigned flags))                                       \
    X(cuEventDestroy_v2, (CUevent event))                                                    \
    X(cuEventRecord, (CUevent event, CUstream stream))                                       \
    X(cuEventSynchronize, (CUevent event))                                                   \
    X(cuEventElapsedTime, (float *elapsed_ms, CUevent start, CUevent end))                   \
    X(cuModuleLoadData, (CUmodule *module, const void *image))                               \
    X(cuModuleUnload, (CUmodule module))                                                     \
    X(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name))        \
    X(cuLaunchKernel, (CUfunction function, unsigned grid_x, unsigned grid_y,                \
                       unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, \
                       unsigned shared_bytes, CUstream stream, void **arguments, void **extra))
// clang-format on

struct driver {
#define X(name, parameters) CUresult(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    DRIVER_FUNCTIONS(X)
#undef X
};

/* Loads and initialises the driver, which then stays for the life of the process. ERR_DEVICE says
 * why there is no GPU to use. */
int driver_get(const struct driver **out, struct error *err);

/* Whether this is a forked child of a process that had initialised it. */
bool driver_lost_to_fork(void);

/* Calls of which the first to fail is the last to be made. */
struct driver_calls {
    const struct driver *cu;
    CUresult result;
};

#define DRIVER_CALL(calls, name, ...) \
    ((calls)->result = (calls)->result ? (calls)->result : (calls)->cu->name(__VA_ARGS__))

/* Returns 0 for success, or words the failure of `action`, as in "copying a batch". */
int driver_check(const struct driver *driver, CUresult result, const char *action,
                 struct error *err);
