/* What a loader counts, and what follows from it. */
#pragma once

#include <hpcload.h>

struct stats_counters {
    int workers;
    uint64_t batches, samples, substituted;
    uint64_t bytes_read, cache_hits, cache_misses;
    uint64_t read_ns, decode_ns, copy_ns;
    uint64_t starved_ns; /* the caller waited for the workers */
    uint64_t blocked_ns; /* it waited for a copy, or for the device to finish with a block */
    char last_substituted[sizeof((struct hpcload_stats *)0)->last_substituted];
};

struct stats_conditions {
    uint64_t elapsed_ns;
    bool on_gpu;
    bool ring_is_short; /* its limit in bytes leaves workers without a sample to take */
    bool uses_scratch;
    char lack_of_room[sizeof((struct hpcload_stats *)0)->advice]; /* what it costs, or "" */
};

/* Fills in all but `size`, `last_substituted` and `huffman_loop`. */
void stats_report(const struct stats_counters *counters, const struct stats_conditions *run,
                  struct hpcload_stats *out);
