/* The device's half of the ring: pinned slots, blocks of device memory, and the stream and events
 * that order the copies between them.
 *
 *     copy stream:      wait released | copy | record copied | kernel | record ready
 *     caller's stream:  wait ready | the caller's work | record released
 *     host:             wait copied, and only then refill the slot
 *
 * Events order the device's work and nothing else: one that was never recorded counts as complete,
 * and a wait binds to the last record at the time of the call. So load/ring/ring.c must see to it
 * that gpu_send has returned before gpu_lend starts on that block, and gpu_take_back before
 * gpu_send. */
#pragma once

#include "load/fields/layout.h"

struct gpu;

struct gpu_facts {
    int ordinal; /* -1 for the host */
    char name[128];
    bool kernel;
    char note[1400];
};

/* Finds the GPU that `device` (see hpcload.h) asks for. *out is NULL if the host is to be used. */
int gpu_open(const char *device, struct gpu **out, struct gpu_facts *facts, struct error *err);

/* Decides which columns the kernel normalises, places the layout, which must outlive the GPU, and
 * allocates `depth` slots and `depth` blocks. Nothing is allocated later. */
int gpu_prepare(struct gpu *gpu, struct layout *layout, size_t depth, struct gpu_facts *facts,
                struct error *err);

/* Waits for the device's work on the ring, then frees it. Takes NULL. */
void gpu_close(struct gpu *gpu);

void *gpu_slot(const struct gpu *gpu, size_t slot);
void *gpu_block(const struct gpu *gpu, size_t block);

/* For the copying thread. gpu_await_slot returns once the slot may be refilled. */
int gpu_send(struct gpu *gpu, size_t slot, size_t block, size_t samples, struct error *err);
int gpu_await_slot(struct gpu *gpu, size_t slot, uint64_t *copy_ns, struct error *err);

/* For the caller's threads. */
int gpu_lend(struct gpu *gpu, size_t block, void *stream, struct error *err);
int gpu_take_back(struct gpu *gpu, size_t block, void *stream, struct error *err);
int gpu_copy(struct gpu *gpu, void *to, const void *from, size_t bytes, void *stream,
             struct error *err);
int gpu_await_stream(struct gpu *gpu, void *stream, struct error *err);
int gpu_copy_to_host(struct gpu *gpu, void *to, const void *from, size_t bytes, void *stream,
                     struct error *err);
