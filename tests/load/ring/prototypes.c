/* Compiles only if the declarations of load/ring/cuda/driver.h agree with the toolkit's. cuda.bats
 * puts cuda.h in front of it. */
#include "load/ring/cuda/driver.h"

#ifdef CUDA_VERSION

#define X(name, theirs, value) _Static_assert((int)(theirs) == (name), #theirs);
DRIVER_CONSTANTS(X)
#undef X

#define X(name, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), #name);
DRIVER_FUNCTIONS(X)
#undef X

/* The types that driver.h declares for itself when there is no cuda.h. */
#define SAME(a, b) _Static_assert(__builtin_types_compatible_p(a, b), #a)
SAME(CUdevice, int);
SAME(CUdeviceptr, unsigned long long);
SAME(CUcontext, struct CUctx_st *);
SAME(CUstream, struct CUstream_st *);
SAME(CUevent, struct CUevent_st *);
SAME(CUmodule, struct CUmod_st *);
SAME(CUfunction, struct CUfunc_st *);
_Static_assert(sizeof(CUresult) == sizeof(int) && sizeof(CUstreamCaptureMode) == sizeof(int),
               "enums");

#endif
