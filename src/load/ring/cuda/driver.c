#include "load/ring/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#define LIBRARY "libcuda.so.1"

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static struct driver loaded;
static struct error load_error;
static atomic_int initialised_by; /* a process id, or 0 */

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        error_record(&load_error, ERR_DEVICE, 0,
                     "the NVIDIA driver is older than CUDA 11: " LIBRARY " lacks %s", name);
    return function;
}

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        error_record(&load_error, ERR_DEVICE, 0, "there is no NVIDIA driver here (%s)", dlerror());
        error_hint(&load_error, "use a GPU node, and in a container pass --nv or --gpus");
        return;
    }
#define X(name, parameters) loaded.name = (__typeof__(loaded.name))find(library, #name);
    DRIVER_FUNCTIONS(X)
#undef X
}

static int explain_init(CUresult result, struct error *err)
{
    switch (result) {
    case DRIVER_STUB_LIBRARY:
        error_record(err, ERR_DEVICE, 0, LIBRARY " is the toolkit's stub, not a driver");
        return error_hint(err, "take the 'stubs' folder out of LD_LIBRARY_PATH");
    case DRIVER_NO_DEVICE:
        error_record(err, ERR_DEVICE, 0, "the NVIDIA driver sees no GPU");
        return error_hint(err, "ask the scheduler for one, and check CUDA_VISIBLE_DEVICES");
    case DRIVER_NOT_INITIALIZED:
        error_record(err, ERR_DEVICE, 0, "the NVIDIA driver cannot start in this process");
        return error_hint(err, "after a fork CUDA is unusable: start processes with spawn");
    default:
        return driver_check(&loaded, result, "starting the NVIDIA driver", err);
    }
}

int driver_get(const struct driver **out, struct error *err)
{
    pthread_once(&load_once, load);
    if (load_error.code) {
        *err = load_error;
        return ERR_DEVICE;
    }
    CUresult result = loaded.cuInit(0);
    if (result)
        return explain_init(result, err);

    atomic_store(&initialised_by, getpid());
    *out = &loaded;
    return 0;
}

bool driver_lost_to_fork(void)
{
    pid_t process = atomic_load(&initialised_by);
    return process && process != getpid();
}

int driver_check(const struct driver *driver, CUresult result, const char *action,
                 struct error *err)
{
    if (!result)
        return 0;

    /* The toolkit's stub fails even this call, and leaves `text` alone. */
    const char *text = NULL;
    driver->cuGetErrorString(result, &text);
    error_record(err, ERR_DEVICE, 0, "%s: %s (CUDA error %d)", action, text ? text : "failed",
                 result);
    if (result == DRIVER_OUT_OF_MEMORY)
        error_hint(err, "lower batch_size or prefetch");
    return ERR_DEVICE;
}
