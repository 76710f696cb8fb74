/* The stand-in's model of a device: memory, and streams whose work is put off. The caller holds the
 * stand-in's one lock. */
#pragma once

#include "load/ring/cuda/driver.h"

#include <stdint.h>

struct region {
    struct region *next;
    uintptr_t address;
    uint8_t *data; /* for pinned memory, `address` itself */
    size_t bytes;
    int device; /* -1 for pinned memory */
};

struct region *region_new(size_t bytes, int device);
/* The region that holds the whole range, or NULL. */
struct region *region_find(uintptr_t address, size_t bytes);
/* Returns false if work that uses it was still queued. */
bool region_free(struct region *region);

struct kernel_call {
    unsigned grid_x, grid_y, block_x;
    unsigned images, values, run, channels, wide, stride, width;
    const unsigned *table;
    bool wrong;
};

/* A point in a stream: it is reached once that many pieces of work have run. */
struct mark {
    CUstream stream; /* NULL is reached from the start */
    uint64_t count;
};

/* A wait for `after`, then a copy of `bytes` or a kernel, where those are set. */
struct work {
    struct work *next;
    struct mark after;
    void *to;
    const void *from;
    size_t bytes;
    bool owns_from, to_pageable;
    struct kernel_call kernel;
};

/* Streams are never freed, so that marks stay valid. */
struct CUstream_st {
    struct CUstream_st *next;
    int device;
    bool destroyed;
    struct work *first, *last;
    uint64_t queued, done;
};

CUstream stream_new(int device);
bool stream_exists(CUstream stream);
void stream_add(CUstream stream, struct work work);
struct mark stream_end(CUstream stream);

extern CUstream stuck_stream;

/* Runs what the mark needs, and nothing else. Returns false if that takes the stuck stream. */
bool mark_reach(struct mark mark);
/* Runs one piece of work that is free to go, from a stream that `random` chooses. */
void device_run_any(uint64_t random);
