#include "load/ring/stats.h"

#include <stdio.h>

/* Waiting for less than this share of the time is no problem worth naming. */
#define NOTABLE_WAIT_SHARE 0.05

static double seconds(uint64_t duration_ns)
{
    return (double)duration_ns / 1e9;
}

static enum hpcload_stage find_bottleneck(const struct stats_counters *counters,
                                          uint64_t elapsed_ns)
{
    /* A caller that runs ahead of its GPU is blocked by its own work, not by our copies. */
    uint64_t copying_ns =
        counters->blocked_ns < counters->copy_ns ? counters->blocked_ns : counters->copy_ns;
    if (copying_ns * 2 < counters->blocked_ns)
        copying_ns = 0;

    if (seconds(counters->starved_ns + copying_ns) <= NOTABLE_WAIT_SHARE * seconds(elapsed_ns))
        return HPCLOAD_STAGE_NONE;
    if (copying_ns > counters->starved_ns)
        return HPCLOAD_STAGE_COPY;
    return counters->read_ns > counters->decode_ns ? HPCLOAD_STAGE_READ : HPCLOAD_STAGE_DECODE;
}

static void advise(const struct stats_conditions *run, int workers, struct hpcload_stats *out)
{
    char *text = out->advice;
    size_t bytes = sizeof out->advice;

    if (*run->lack_of_room && out->bottleneck <= HPCLOAD_STAGE_READ)
        snprintf(text, bytes, "%s", run->lack_of_room);
    else if (run->ring_is_short && out->bottleneck && out->bottleneck != HPCLOAD_STAGE_COPY)
        snprintf(text, bytes,
                 "the batches are so large that too few are prepared at once to keep %d threads "
                 "busy: raise prefetch_bytes",
                 workers);
    else if (out->bottleneck == HPCLOAD_STAGE_READ && run->uses_scratch)
        snprintf(text, bytes,
                 "reading is the slowest stage, though the data is kept in this node's scratch: "
                 "if later epochs wait too, ask for the memory to hold it (--mem)");
    else if (out->bottleneck == HPCLOAD_STAGE_READ)
        snprintf(text, bytes,
                 "reading is the slowest stage: stage the data on a local disk with hpcstage "
                 "extract, or use more threads than these %d",
                 workers);
    else if (out->bottleneck == HPCLOAD_STAGE_DECODE)
        snprintf(text, bytes,
                 "decoding on %d thread%s is the slowest stage: give the job more CPUs, or store "
                 "smaller images",
                 workers, workers == 1 ? "" : "s");
    else if (out->bottleneck == HPCLOAD_STAGE_COPY)
        snprintf(text, bytes, "copying is the slowest stage: %s",
                 run->on_gpu ? "store a narrower type"
                             : "borrow batches with hpcload_next rather than copy them");
}

void stats_report(const struct stats_counters *counters, const struct stats_conditions *run,
                  struct hpcload_stats *out)
{
    *out = (struct hpcload_stats){
        .batches = counters->batches,
        .samples = counters->samples,
        .substituted = counters->substituted,
        .bytes_read = counters->bytes_read,
        .cache_hits = counters->cache_hits,
        .cache_misses = counters->cache_misses,
        .elapsed_seconds = seconds(run->elapsed_ns),
        .wait_seconds = seconds(counters->starved_ns + counters->blocked_ns),
        .read_seconds = seconds(counters->read_ns),
        .decode_seconds = seconds(counters->decode_ns),
        .copy_seconds = seconds(counters->copy_ns),
        .bottleneck = find_bottleneck(counters, run->elapsed_ns),
    };
    advise(run, counters->workers, out);
}
