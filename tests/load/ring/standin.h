/* A stand-in for libcuda.so.1, for tests only. The library loads it as it would the real driver.
 *
 * It is as late as CUDA allows. A stream's work runs only when a host wait needs it, or at random
 * moments with the streams in random order; a copy reads pinned memory only when it runs; the host
 * cannot dereference a device pointer; and the kernel is the real source, compiled for the host.
 * It has two devices. What CUDA would let pass but the library must not do counts as a fault. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STANDIN_MAX_SITES 32

/* Calls are counted, failed and dropped only if they come from libhpcload. */
struct standin_plan {
    uint64_t seed;      /* 0 runs nothing until a wait needs it */
    unsigned fail_call; /* the number, from 1, of a call to fail */
    bool fail_for_good; /* and every later one, as after a real device fault */
    const char *fail_function;
    int fail_result;
    const void *drop_site; /* the wait or record made there does nothing */
    bool wrong_kernel;
    bool capturing;     /* some thread captures a graph, so only relaxed threads may block */
    const char *bus_id; /* of both devices */
};

/* A place in the library that waits or records. */
struct standin_site {
    const void *address;
    const char *function;
};

struct standin_report {
    unsigned calls, injected, launches, faults;
    char first_fault[128];
    int live; /* allocations, streams, events, modules and retained contexts */
    uint64_t pinned_bytes_sent;
    unsigned late_allocations; /* made after the first copy from pinned memory */
    int pinning_cpus;          /* how many CPUs the last thread to pin memory could run on */
    struct standin_site sites[STANDIN_MAX_SITES];
    size_t site_count;
};

/* Exported as `standin_control`. */
struct standin_control {
    void (*start)(const struct standin_plan *plan); /* also clears the report, except `live` */
    struct standin_report (*report)(void);
    /* A stuck stream runs nothing. Waits that need it sleep, and so does freeing memory, which in
     * CUDA waits for the whole device. NULL frees the stream. */
    void (*stick)(void *stream);
};
