/* An open loader, and the checks with which the public calls begin. */
#pragma once

#include <hpcload.h>

#include "load/api/status.h"
#include "load/dataset/sample_loader.h"
#include "load/dataset/sampling.h"
#include "load/ring/ring.h"

#include <inttypes.h>
#include <unistd.h>

struct hpcload {
    struct dataset dataset;
    struct sample_loader one_by_one;
    struct gpu *gpu;
    struct gpu_facts device;
    struct ring ring;
    bool ring_is_short; /* see struct stats_conditions */
    bool wait_for_copy;
    uint64_t opened_ns;

    struct sampling sampling;
    struct sample_order order;
    struct order_position at; /* after the batches that were delivered */
    bool begun;               /* hpcload_next has been used since `at` was last put somewhere */
    bool resumed;             /* `at` is a state's, and not yet begun */

    struct hpcload_info info;
    struct hpcload_field fields[HPCLOAD_MAX_FIELDS];
    const struct hpcload_field *field_list[HPCLOAD_MAX_FIELDS];
};

static inline int handle_refuse_null(void)
{
    status_refuse(HPCLOAD_ERROR_USAGE, "an argument that is needed is NULL");
    return HPCLOAD_ERROR_USAGE;
}

/* 0 if the ring can be used from this process. */
static inline int handle_check_process(const struct ring *ring)
{
    if (ring->process == getpid())
        return 0;
    return status_refuse(HPCLOAD_ERROR_FORKED,
                         "this loader was opened before a fork, and its threads "
                         "stayed in the parent: open it in the process that uses it");
}

static inline int handle_check(const struct hpcload *loader)
{
    return loader ? handle_check_process(&loader->ring) : handle_refuse_null();
}

static inline int handle_check_own_order(const struct hpcload *loader)
{
    if (!loader)
        return handle_refuse_null();
    return loader->ring.fed ? status_refuse(HPCLOAD_ERROR_USAGE,
                                            "a loader that is `fed` has no epochs and no state")
                            : 0;
}

static inline int handle_check_movable(const struct hpcload *loader)
{
    int status = handle_check_own_order(loader);
    return status ? status : handle_check(loader);
}

static inline int handle_check_batch(const struct hpcload_batch *batch)
{
    return batch ? handle_check_process(batch->ring) : handle_refuse_null();
}

static inline int handle_check_index(const struct hpcload *loader, uint64_t index)
{
    if (index < loader->dataset.count)
        return 0;
    struct error err;
    error_record(&err, ERR_USAGE, 0, "there is no sample %" PRIu64 " among %" PRIu64, index,
                 loader->dataset.count);
    return status_fail(&err);
}
