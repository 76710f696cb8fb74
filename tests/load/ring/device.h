/* The caller's side of a GPU, for tests: on the stand-in, or on a real one. */
#pragma once

#include "../fixture.h"
#include "load/ring/cuda/driver.h"
#include "standin.h"

extern const struct driver *cu;
extern const struct standin_control *standin; /* NULL on a real GPU */

/* Group set-ups. The second takes the system's driver where HPC_SYSTEM_DRIVER is set. */
int use_standin(void **state);
int use_any_driver(void **state);

/* A context, a stream of the caller's, and device memory where its "training" copies each batch. */
struct trainer {
    CUdevice device;
    CUcontext context;
    CUstream stream;
    CUdeviceptr log, ballast;
    size_t log_len;
};

struct trainer trainer_start(int ordinal);
/* Waits for the stream, frees it all, and returns the log. */
struct buf trainer_finish(struct trainer *trainer);

/* Each takes one batch, queues the copies to the log without waiting for them, and returns what
 * hpcload_next did or a later failure. */
int trainer_borrow(struct trainer *trainer, struct hpcload *loader);
int trainer_fill(struct trainer *trainer, struct hpcload *loader);

/* Eight batches of random crops from the folder "data", which write_crop_data makes. */
void write_crop_data(void);
struct hpcload_options crop_options(const char *device, int prefetch);
