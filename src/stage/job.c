#include "stage/job.h"

#include "cli/report.h"
#include "stage/interrupt.h"
#include "stage/into.h"
#include "stage/slurm.h"

#include <stdlib.h>
#include <string.h>

int job_open(struct job *job, const struct stage_args *args, struct error *err)
{
    const struct cli_list *operands = &args->cli.operands;
    *job = (struct job){
        .args = args,
        .staging = {stage_source_options(args), interrupt_catch(),
                    report_progress(args->cli.report), args->restage},
        .datasets = calloc(operands->count + 1, sizeof *job->datasets),
        .nodes = args->this_node ? 0 : slurm_nodes_to_reach(),
        .token = platform_random(),
    };
    job->staging.options.cancel = job->staging.cancel;
    if (!job->datasets)
        return error_set(err, ERR_NOMEM, "cannot start");
    for (; job->count < operands->count; job->count++)
        job->datasets[job->count] = (struct dataset){&job->staging, operands->items[job->count]};
    return 0;
}

void job_close(struct job *job)
{
    for (size_t i = 0; i < job->count; i++)
        dataset_close(&job->datasets[i]);
    free(job->datasets);
    free(job->store);
}

static int choose_store(struct job *job, struct error *err)
{
    struct survey survey;
    int rc = scratch_survey(job->datasets, job->count, false, job->staging.progress, &survey, err);
    if (!rc) {
        job->site_cleans = site_is_cleaned(survey.chosen);
        job->store = strdup(survey.chosen->stores.items[0]);
        if (!job->store)
            rc = error_set(err, ERR_NOMEM, "cannot choose the scratch");
    }
    scratch_survey_free(&survey);
    return rc;
}

static int stage_into(struct job *job, const char *dir, struct error *err)
{
    /* A mistyped name should show before anything is written. */
    int rc = dataset_identify_all(job->datasets, job->count, err);
    for (size_t i = 0; !rc && i < job->count; i++)
        rc = into_stage(dir, &job->datasets[i], err);
    return rc;
}

int job_stage(struct job *job, enum lease_kind kind, struct error *err)
{
    const char *dir = job->args->directory;
    report_start(job->args->cli.report, "staging");
    int rc = dir || job->store ? 0 : choose_store(job, err);
    if (!rc)
        rc = dir ? stage_into(job, dir, err)
                 : store_stage(job->store, job->datasets, job->count, kind, job->token, err);
    report_stop(job->args->cli.report);
    return rc;
}

int job_release(const struct job *job, bool keep, struct error *err)
{
    return job->store ? store_release(job->store, job->token, keep, err) : 0;
}

int job_clean(const struct job *job, struct cleaning *total, struct error *err)
{
    struct names stores;
    int rc = scratch_stores(&stores, err);
    if (!rc)
        rc = store_clean(&stores, &job->staging, total, err);
    names_free(&stores);
    return rc;
}
