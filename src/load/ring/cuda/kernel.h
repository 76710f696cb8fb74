/* The normalising kernel on the host's side: loading, checking and launching it.
 * Every call needs the device's context to be current. */
#pragma once

#include "load/fields/layout.h"
#include "load/ring/cuda/driver.h"

/* Zero-initialise it, and set the first two members. */
struct kernel {
    const struct driver *driver;
    CUstream stream;
    CUmodule module;
    CUfunction function;
    CUdeviceptr tables; /* one for each column of the layout */
};

/* Loads the kernel, and compares what it gives with the host's result for each column that has a
 * normalizer. After a failure the kernel must not be used, but must still be unloaded. */
int kernel_load(struct kernel *kernel, const struct layout *layout, struct error *err);
void kernel_unload(struct kernel *kernel);

/* Queues the work on every `on_device` column of `block`. */
int kernel_run(const struct kernel *kernel, const struct layout *layout, CUdeviceptr block,
               size_t samples, struct error *err);
