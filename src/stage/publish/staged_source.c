#include "stage/publish/staged_source.h"

#include "os/node/own_path.h"
#include "os/platform.h"
#include "os/thread.h"

#include "source/contents.h"
#include "stage/publish/shard_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* What local file systems allocate. GPFS reports megabytes, but packs small files together. */
#define BLOCK_BYTES 4096
/* What a source takes while one thread reads it, and what is left for the rest. */
#define SOURCE_DESCRIPTORS 16
#define SPARE_DESCRIPTORS 32

int staged_source_open(struct staged_source *staged, struct error *err)
{
    if (staged->shard_count)
        return shard_set_open(staged, err);
    if (staged->source)
        return 0;

    const struct staging *staging = staged->staging;
    staged->options = staging->options;
    staged->options.is_shard = staged->is_shard;
    staged->options.jobs = staged->jobs ? staged->jobs : staging->options.jobs;
    struct hash128 fingerprint;
    bool known;
    int rc =
        source_open(staged->operand, &staged->options, staging->progress, &staged->source, err);
    if (!rc)
        rc = source_fingerprint(staged->source, &fingerprint, &known, err);
    if (rc)
        return rc;

    if (staged->name) {
        if (known && hash128_equal(fingerprint, staged->fingerprint))
            return 0;
        (void)error_set(err, ERR_CONFLICT, "%s changed while it was staged", staged->operand);
        return error_hint(err, "wait until it is complete, then run the command again");
    }
    staged->repeatable = known;
    staged->input_bytes = source_input_bytes(staged->source);
    staged->tells_size = source_tells_size(staged->source);
    staged->fingerprint =
        known ? fingerprint : (struct hash128){platform_random(), platform_random()};
    staged->name = strdup(source_name(staged->source));
    struct buf origin = {0};
    struct own_path path;
    if (known && !(rc = own_path_absolute(staged->operand, &path, err)))
        buf_put_string(&origin, path.text);
    source_put_options(&origin, &staging->options);
    if (!rc && (!staged->name || origin.failed))
        rc = error_set(err, ERR_NOMEM, "cannot open %s", staged->operand);
    if (!rc && known)
        staged->origin = hash64(origin.data, origin.len);
    buf_free(&origin);
    return rc;
}

struct source_loop {
    struct staged_source *sources;
    staged_source_job *job;
    void *context;
    struct error_latch cancellation;
};

/* What made one source set the flag that stops the others is the error to report. */
static int run_job(void *context, size_t number, struct error *err)
{
    struct source_loop *loop = context;
    int rc = error_latch_tripped(&loop->cancellation)
                 ? 0
                 : loop->job(loop->context, &loop->sources[number], err);
    if (rc == ERR_CANCELLED)
        error_latch_trip(&loop->cancellation, err);
    return rc == ERR_CANCELLED ? 0 : rc;
}

int staged_source_each(struct staged_source *sources, size_t count, staged_source_job *job,
                       void *context, struct error *err)
{
    rlim_t threads = count > STAGED_SOURCES_FEW ? (rlim_t)sources->staging->options.jobs : 1;
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        threads = MIN_OF(threads, (MAX_OF(limit.rlim_cur, SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS) /
                                      SOURCE_DESCRIPTORS);
    struct source_loop loop = {sources, job, context};
    int rc = thread_team_each((int)MAX_OF(threads, 1), count, run_job, &loop, err);
    return rc ? rc : error_latch_take(&loop.cancellation, err);
}

struct source_list {
    const struct staged_source *first;
    size_t count;
};

static int open_listed(void *context, struct staged_source *staged, struct error *err)
{
    const struct source_list *list = context;
    int rc = staged->name ? 0 : staged_source_open(staged, err);
    if (rc && staged != list->first && err->sys == ENOENT && !staged->source &&
        !staged->shard_count)
        (void)error_hint(err, "each operand is a source: a destination takes -C DIR, and "
                              "members take --include");
    if (list->count > STAGED_SOURCES_FEW)
        staged_source_suspend(staged);
    return rc;
}

/* Sources that are read side by side share the threads by size. A folder counts as average. */
static void share_threads(struct staged_source *sources, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += (double)sources[i].input_bytes;
    for (size_t i = 0; i < count; i++) {
        int jobs = sources->staging->options.jobs;
        double share =
            sources[i].input_bytes ? (double)sources[i].input_bytes / total : 1 / (double)count;
        sources[i].jobs = MIN_OF(jobs, 1 + (int)(jobs * share));
    }
}

int staged_source_open_all(struct staged_source *sources, size_t count, struct error *err)
{
    int rc =
        staged_source_each(sources, count, open_listed, &(struct source_list){sources, count}, err);
    if (!rc && count > STAGED_SOURCES_FEW)
        share_threads(sources, count);
    return rc;
}

int staged_source_measure(struct staged_source *staged, struct error *err)
{
    if (staged->measured)
        return 0;
    bool suspended = !staged->source;
    int rc = staged_source_open(staged, err);
    if (!rc)
        rc = staged->shard_count ? shard_set_measure(staged, err)
                                 : source_measure(staged->source, BLOCK_BYTES, &staged->size, err);
    staged->measured = !rc;
    if (suspended)
        staged_source_suspend(staged);
    return rc;
}

int staged_source_extract(struct staged_source *staged, const char *dir, const char *shown,
                          struct written_files *written, struct error *err)
{
    if (staged->shard_count)
        return shard_set_extract(staged, dir, shown, written, err);
    int rc = source_extract(staged->source, dir, shown, &staged->result, err);
    if (!rc)
        written_files_note(written, &source_table(staged->source)->list, dir);
    return rc;
}

void staged_source_suspend(struct staged_source *staged)
{
    if (staged->source && staged->repeatable) {
        source_close(staged->source);
        staged->source = NULL;
    }
}

int staged_source_locate(struct staged_source *staged, const char *dir, struct error *err)
{
    for (size_t i = 0; i < staged->shard_count; i++) {
        staged->shards[i].reused = staged->reused;
        if (staged_source_locate(&staged->shards[i], dir, err))
            return err->code;
    }
    free(staged->path);
    staged->path = path_join(dir, staged->result.top);
    return staged->path ? 0 : error_set(err, ERR_NOMEM, "cannot stage %s", staged->operand);
}

int staged_source_name_in_error(const struct staged_source *staged, struct error *err)
{
    const char *name = strcmp(staged->operand, "-") ? staged->operand : "standard input";
    return error_prefix(err, "cannot stage %s", name);
}

void staged_source_close(struct staged_source *staged)
{
    for (size_t i = 0; i < staged->shard_count; i++)
        staged_source_close(&staged->shards[i]);
    source_close(staged->source);
    free(staged->name);
    free(staged->path);
    *staged = (struct staged_source){.staging = staged->staging, .operand = staged->operand};
}
