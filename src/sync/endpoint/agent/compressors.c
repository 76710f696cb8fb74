/* The level rises with the link's slack. A level that is too slow lets the backlog shrink, and so
 * gives way to a quicker one before the link runs dry. */
#include "sync/endpoint/agent/compressors.h"

#include "os/platform.h"
#include "os/queue.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <zstd.h>

#define COMPRESS_FROM_BYTES 256
#define SAMPLE_FROM_BYTES 65536
#define LONG_BYTES (1 << 19) /* an idle link would have to wait for such a message */
#define SAMPLE_BYTES 4096
#define SAMPLES 8
#define SECOND_NS 1e9
#define DECAY 0.8

/* Login nodes end a process after about this much CPU time, often without a ulimit. */
#define LOGIN_NODE_CPU_S 600

#define NO_LEVEL 0
#define QUICKEST_LEVEL 1
#define PLAIN_LEVEL 3
#define LOGIN_NODE_LEVEL 8

/* Strongest first. With these tables, and not zstd's own, a compressor takes at most 14 MB. */
static const struct effort {
    double slack_ms;
    int level, hash_log, chain_log;
} EFFORTS[] = {
    {2000, 16, 20, 21}, {600, 12, 20}, {180, 8}, {110, 7}, {70, 6}, {40, 5}, {20, PLAIN_LEVEL},
};

struct compressors {
    struct queue *idle; /* of ZSTD_CCtx */
    uint64_t cpu_budget_s;
    bool login_node;

    pthread_mutex_t lock; /* guards all below */
    struct link_gauge gauge;
    int waiters;
    uint64_t waited_ns, looked_at_ns;
    double recent_cpu_ns, recent_wall_ns; /* of compressing; the past counts for less and less */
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

int compressors_new(int cpus, bool login_node, struct compressors **out, struct error *err)
{
    uint64_t cpu_limit_s = login_node ? LOGIN_NODE_CPU_S : UINT64_MAX;
    struct rlimit limit;
    if (!getrlimit(RLIMIT_CPU, &limit))
        cpu_limit_s = MIN_OF(cpu_limit_s, limit.rlim_cur);
    struct compressors *compressors = malloc(sizeof *compressors);
    if (!compressors)
        goto fail;
    *compressors = (struct compressors){queue_new(cpus), cpu_limit_s / 10, login_node,
                                        PTHREAD_MUTEX_INITIALIZER, LINK_GAUGE_UNMEASURED};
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

/* The gauge's clock runs only while some thread waits on a wire. While all are busy here, the
 * confirmations lie unread, and a level that is too slow would pass for a slow link. */
static uint64_t waited_ns(struct compressors *compressors)
{
    uint64_t now_ns = platform_now_ns();
    if (compressors->waiters)
        compressors->waited_ns += now_ns - compressors->looked_at_ns;
    compressors->looked_at_ns = now_ns;
    return compressors->waited_ns;
}

void compressors_note_waiting(struct compressors *compressors, bool begins)
{
    pthread_mutex_lock(&compressors->lock);
    waited_ns(compressors);
    compressors->waiters += begins ? 1 : -1;
    pthread_mutex_unlock(&compressors->lock);
}

void compressors_note_sent(struct compressors *compressors, size_t bytes)
{
    pthread_mutex_lock(&compressors->lock);
    link_gauge_sent(&compressors->gauge, bytes, waited_ns(compressors));
    pthread_mutex_unlock(&compressors->lock);
}

void compressors_note_confirmed(struct compressors *compressors, size_t bytes)
{
    pthread_mutex_lock(&compressors->lock);
    link_gauge_confirmed(&compressors->gauge, bytes, waited_ns(compressors));
    pthread_mutex_unlock(&compressors->lock);
}

struct link_gauge compressors_gauge(struct compressors *compressors)
{
    pthread_mutex_lock(&compressors->lock);
    struct link_gauge gauge = compressors->gauge;
    pthread_mutex_unlock(&compressors->lock);
    return gauge;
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

static double cpu_ns(clockid_t clock)
{
    struct timespec used = {0};
    clock_gettime(clock, &used);
    return SECOND_NS * (double)used.tv_sec + (double)used.tv_nsec;
}

static bool can_afford(const struct compressors *compressors, int level)
{
    if (level <= PLAIN_LEVEL)
        return true;
    return (!compressors->login_node || level <= LOGIN_NODE_LEVEL) &&
           cpu_ns(CLOCK_PROCESS_CPUTIME_ID) / SECOND_NS < (double)compressors->cpu_budget_s;
}

/* Compressors that get only a share of their CPUs take longer, and also hold up ssh, which makes
 * the link look slower than it is. So the share counts twice. Call it with the lock held. */
static double usable_slack_ms(struct compressors *compressors)
{
    double share = compressors->recent_wall_ns > compressors->recent_cpu_ns
                       ? compressors->recent_cpu_ns / compressors->recent_wall_ns
                       : 1;
    return share * share * (double)link_gauge_slack_ms(&compressors->gauge, waited_ns(compressors));
}

static void note_cost(struct compressors *compressors, double used_ns, uint64_t took_ns)
{
    pthread_mutex_lock(&compressors->lock);
    compressors->recent_cpu_ns = DECAY * compressors->recent_cpu_ns + used_ns;
    compressors->recent_wall_ns = DECAY * compressors->recent_wall_ns + (double)took_ns;
    pthread_mutex_unlock(&compressors->lock);
}

static struct effort choose_effort(struct compressors *compressors, ZSTD_CCtx *compressor,
                                   const struct buf *message)
{
    size_t saved = message->len < SAMPLE_FROM_BYTES ? 100 : percent_saved(compressor, message);
    pthread_mutex_lock(&compressors->lock);
    double slack_ms = usable_slack_ms(compressors);
    bool fast = link_gauge_bytes_per_s(&compressors->gauge) >= LINK_FAST_BYTES_PER_S;
    pthread_mutex_unlock(&compressors->lock);

    /* Samples can miss what is there, which matters only on a slow link. In data that shrinks
     * little, such as floats and small images, a longer search finds nothing more. */
    if (saved < 25)
        return (struct effort){.level = fast && !saved ? NO_LEVEL : QUICKEST_LEVEL};
    for (size_t i = 0; i < COUNT_OF(EFFORTS); i++)
        if (slack_ms >= EFFORTS[i].slack_ms && can_afford(compressors, EFFORTS[i].level))
            return EFFORTS[i];
    return (struct effort){.level =
                               fast || message->len >= LONG_BYTES ? QUICKEST_LEVEL : PLAIN_LEVEL};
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
    double used_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t start_ns = platform_now_ns();
    bool packed =
        pack_with(compressor, choose_effort(compressors, compressor, message), message, out);
    note_cost(compressors, cpu_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns, platform_now_ns() - start_ns);
    queue_push(compressors->idle, compressor);
    if (!packed)
        buf_free(out);
    return packed;
}
