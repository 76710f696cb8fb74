/* The level rises with the link's slack. A level that is too slow lets the backlog shrink, and so
 * gives way to a quicker one before the link runs dry. */
#include "sync/endpoint/agent/compressors.h"

#include "os/platform.h"
#include "os/queue.h"
#include "sync/endpoint/agent/link_gauge.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <zstd.h>

#define COMPRESS_FROM_BYTES 256
#define SAMPLE_FROM_BYTES 65536
#define SAMPLE_BYTES 4096
#define SAMPLES 8
#define FAST_LINK_BYTES_PER_S 40e6

#define NO_LEVEL 0
#define QUICKEST_LEVEL 1
#define PLAIN_LEVEL 3

/* Strongest first. With these tables, and not zstd's own, a compressor takes at most 14 MB. */
static const struct effort {
    uint64_t slack_ms;
    int level, hash_log, chain_log;
} EFFORTS[] = {
    {2000, 16, 20, 21}, {600, 12, 20}, {240, 8}, {160, 7}, {100, 6}, {60, 5},
};

struct compressors {
    struct queue *idle; /* of ZSTD_CCtx */
    uint64_t cpu_budget_s;
    pthread_mutex_t lock; /* guards the gauge */
    struct link_gauge gauge;
};

static void free_compressor(void *compressor)
{
    ZSTD_freeCCtx(compressor);
}

void compressors_free(struct compressors *compressors)
{
    if (!compressors)
        return;
    if (compressors->idle)
        queue_free(compressors->idle, free_compressor);
    pthread_mutex_destroy(&compressors->lock);
    free(compressors);
}

int compressors_new(int cpus, uint64_t cpu_budget_s, struct compressors **out, struct error *err)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_CPU, &limit))
        cpu_budget_s = MIN_OF(cpu_budget_s, limit.rlim_cur / 10);
    struct compressors *compressors = malloc(sizeof *compressors);
    if (!compressors)
        goto fail;
    *compressors = (struct compressors){queue_new(cpus), cpu_budget_s, PTHREAD_MUTEX_INITIALIZER,
                                        LINK_GAUGE_UNMEASURED};
    if (!compressors->idle)
        goto fail;
    for (int i = 0; i < cpus; i++) {
        ZSTD_CCtx *compressor = ZSTD_createCCtx();
        if (!compressor)
            goto fail;
        queue_push(compressors->idle, compressor);
    }
    *out = compressors;
    return 0;
fail:
    compressors_free(compressors);
    return error_set(err, ERR_NOMEM, "cannot set up compression");
}

void compressors_note_sent(struct compressors *compressors, size_t bytes)
{
    pthread_mutex_lock(&compressors->lock);
    link_gauge_sent(&compressors->gauge, bytes, platform_now_ns());
    pthread_mutex_unlock(&compressors->lock);
}

void compressors_note_confirmed(struct compressors *compressors, size_t bytes)
{
    pthread_mutex_lock(&compressors->lock);
    link_gauge_confirmed(&compressors->gauge, bytes, platform_now_ns());
    pthread_mutex_unlock(&compressors->lock);
}

/* How many of a hundred bytes the quickest level saves in samples of the message. */
static size_t percent_saved(ZSTD_CCtx *compressor, const struct buf *message)
{
    uint8_t scratch[SAMPLE_BYTES];
    size_t saved = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        const uint8_t *sample = message->data + (message->len - SAMPLE_BYTES) / (SAMPLES - 1) * i;
        size_t bytes = ZSTD_compressCCtx(compressor, scratch, sizeof scratch, sample, SAMPLE_BYTES,
                                         QUICKEST_LEVEL);
        saved += ZSTD_isError(bytes) ? 0 : SAMPLE_BYTES - bytes;
    }
    return 100 * saved / ((size_t)SAMPLES * SAMPLE_BYTES);
}

static bool has_cpu_time(const struct compressors *compressors)
{
    struct timespec used;
    return !clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) &&
           (uint64_t)used.tv_sec < compressors->cpu_budget_s;
}

static struct effort choose_effort(struct compressors *compressors, ZSTD_CCtx *compressor,
                                   const struct buf *message)
{
    size_t saved = message->len < SAMPLE_FROM_BYTES ? 100 : percent_saved(compressor, message);
    pthread_mutex_lock(&compressors->lock);
    uint64_t slack_ms = link_gauge_slack_ms(&compressors->gauge, platform_now_ns());
    bool fast = link_gauge_bytes_per_s(&compressors->gauge) >= FAST_LINK_BYTES_PER_S;
    pthread_mutex_unlock(&compressors->lock);

    /* Samples can miss what is there, which matters only on a slow link. In data that shrinks
     * little, such as floats and small images, a longer search finds nothing more. */
    if (saved < 25)
        return (struct effort){.level = fast && !saved ? NO_LEVEL : QUICKEST_LEVEL};
    for (size_t i = 0; i < COUNT_OF(EFFORTS); i++)
        if (slack_ms >= EFFORTS[i].slack_ms && has_cpu_time(compressors))
            return EFFORTS[i];
    return (struct effort){.level = fast ? QUICKEST_LEVEL : PLAIN_LEVEL};
}

static bool pack_with(ZSTD_CCtx *compressor, struct effort effort, const struct buf *message,
                      struct buf *out)
{
    size_t space = message->len - message->len / 64 - 1;
    if (effort.level == NO_LEVEL || !buf_reserve(out, space))
        return false;
    ZSTD_CCtx_reset(compressor, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, effort.level);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, effort.hash_log);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_chainLog, effort.chain_log);
    size_t bytes = ZSTD_compress2(compressor, out->data, space, message->data, message->len);
    out->len = ZSTD_isError(bytes) ? 0 : bytes;
    return out->len;
}

bool compressors_pack(struct compressors *compressors, const struct buf *message, struct buf *out)
{
    if (message->len < COMPRESS_FROM_BYTES)
        return false;
    ZSTD_CCtx *compressor = queue_pop(compressors->idle);
    bool packed =
        pack_with(compressor, choose_effort(compressors, compressor, message), message, out);
    queue_push(compressors->idle, compressor);
    if (!packed)
        buf_free(out);
    return packed;
}
