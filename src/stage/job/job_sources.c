#include "stage/job/job_sources.h"

#include "stage/job/named_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct staged_source set_of(struct stage_job *job, struct staged_source *shards,
                                   size_t count)
{
    snprintf(job->set_name, sizeof job->set_name, "%.200s and %zu more", shards->operand,
             count - 1);
    return (struct staged_source){&job->staging, job->set_name, shards, count};
}

int job_sources_list(struct stage_job *job, struct error *err)
{
    const struct cli_list *operands = &job->args->cli.operands;
    size_t count = operands->count;
    const char **paths = calloc(count + 1, sizeof *paths);
    for (size_t i = 0; paths && i < count; i++)
        paths[i] = operands->items[i];
    job->sources = calloc(count + 1, sizeof *job->sources);
    int rc = paths && job->sources
                 ? source_drop_further_parts(paths, &count, &job->staging.options, err)
                 : error_set(err, ERR_NOMEM, "cannot start");
    if (!rc) {
        /* A set's shards lie behind it. */
        bool is_set = job->args->merge && count > 1;
        job->sources->staging = &job->staging;
        for (size_t i = 0; i < count; i++)
            job->sources[is_set + i] = (struct staged_source){&job->staging, paths[i]};
        if (is_set)
            job->sources[0] = set_of(job, job->sources + 1, count);
        job->count = is_set ? 1 : count;
    }
    free(paths);
    return rc;
}

/* One by one, each would have to read and write the receipts of all the others. */
static int extract_together(struct stage_job *job, const char *dir, struct error *err)
{
    struct staged_source set = set_of(job, job->sources, job->count);
    set.later_wins = true;
    int rc = staged_source_open(&set, err);
    if (!rc)
        rc = named_folder_stage(dir, &set, err);
    set.shard_count = 0;
    staged_source_close(&set);
    return rc;
}

int job_sources_extract(struct stage_job *job, const char *dir, struct error *err)
{
    if (job->count > STAGED_SOURCES_FEW)
        return extract_together(job, dir, err);
    /* A mistyped name should show before anything is written. */
    int rc = staged_source_open_all(job->sources, job->count, err);
    for (size_t i = 0; !rc && i < job->count; i++)
        rc = named_folder_stage(dir, &job->sources[i], err);
    return rc;
}
