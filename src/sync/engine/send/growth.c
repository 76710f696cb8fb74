#include "sync/engine/send/growth.h"

#include "base/path.h"
#include "base/text.h"
#include "os/platform.h"

#include <string.h>
#include <time.h>

/* Shorter than most logins, so a push straight after a save seldom waits at all. */
#define PUSH_QUIET_MS 250

static bool has_suffix(const char *name, const char *const *suffixes)
{
    while (*suffixes && !text_ends_with(name, *suffixes))
        suffixes++;
    return *suffixes != NULL;
}

static bool is_log_name(const char *name)
{
    /* A database reads its write-ahead log up to the last whole transaction. */
    static const char *const logs[] = {".log", ".out", ".err", ".wandb", "-wal", ".wal", NULL};
    return has_suffix(name, logs) || strstr(name, ".tfevents.");
}

bool growth_is_log(const struct sync_job *job, const char *path, struct bytes start)
{
    static const char *const wholes[] = {".pt",  ".pth", ".ckpt", ".safetensors", ".bin", ".pkl",
                                         ".npy", ".npz", ".h5",   ".json",        NULL};
    const char *name = path_base(path);
    if (job->versions || is_log_name(name))
        return !job->versions;
    /* Text that a job adds to is its progress. What a user sends or copies is data. */
    if (job->to == SIDE_FAR || !job->is_project || has_suffix(name, wholes))
        return false;
    /* An empty file may be a checkpoint that its writer has just opened. */
    return start.len && !memchr(start.data, 0, MIN_OF(start.len, GROWTH_SAMPLE_BYTES));
}

bool growth_only(const struct path_state *before, const struct path_state *after)
{
    return before->type == ENTRY_FILE && after->type == ENTRY_FILE && after->size >= before->size;
}

bool growth_may_go_on(const struct sync_job *job, bool moving, const struct op *read)
{
    if (job->versions || (job->record && !moving))
        return false;
    /* A job's writer is on another node, out of sight. Here, a young file is mostly just saved. */
    return job->to == SIDE_NEAR ? read->fresh : read->held || (moving && read->fresh);
}

bool growth_is_evident(const struct row *row, enum side from)
{
    bool longer = row->base.sent_to[side_other(from)] && row->state[from].size > row->base.size;
    return row->moving || longer || is_log_name(path_base(row->path));
}

void growth_wait(const struct sync_job *job, const struct table *table)
{
    if (job->to == SIDE_NEAR || job->watching)
        return;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long wait_ms = 0;
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        const struct path_state *file = &row->state[SIDE_NEAR];
        if (!row_is_open(row) || row->action != ACTION_SEND || file->type != ENTRY_FILE ||
            file->mtime_s < now.tv_sec - 1 || file->mtime_s > now.tv_sec)
            continue;
        long age_ms = (long)(now.tv_sec - file->mtime_s) * 1000 +
                      (now.tv_nsec - (long)file->mtime_ns) / 1000000;
        wait_ms = MAX_OF(wait_ms, PUSH_QUIET_MS - MAX_OF(age_ms, 0));
    }
    if (wait_ms)
        platform_sleep_ms(wait_ms);
}
