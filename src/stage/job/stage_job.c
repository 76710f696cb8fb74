#include "stage/job/job.h"

#include "cli/report.h"
#include "stage/job/interrupt.h"
#include "stage/job/named_folder.h"
#include "stage/publish/slurm.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int job_open(struct job *job, const struct stage_args *args, struct error *err)
{
    const struct cli_list *operands = &args->cli.operands;
    *job = (struct job){
        .args = args,
        .staging = {stage_source_options(args), interrupt_catch(),
                    report_progress(args->cli.report), args->restage, args->force, getcwd(NULL, 0)},
        .datasets = calloc(operands->count + 1, sizeof *job->datasets),
        .nodes = args->this_node ? 0 : slurm_nodes_to_reach(),
        .token = platform_random(),
    };
    job->staging.options.cancel = job->staging.cancel;
    if (!job->datasets)
        return error_set(err, ERR_NOMEM, "cannot start");
    for (; job->count < operands->count; job->count++)
        job->datasets[job->count] = (struct dataset){&job->staging, operands->items[job->count]};
    /* tar takes any -C for a local folder, and scripts make names such as run-12:30. */
    const char *colon = args->directory ? strchr(args->directory, ':') : NULL;
    return colon && strchr("/~", colon[1]) ? stage_refuse_remote("-C", args->directory, err) : 0;
}

void job_close(struct job *job)
{
    for (size_t i = 0; i < job->count; i++)
        dataset_close(&job->datasets[i]);
    free(job->datasets);
    free(job->staging.folder);
    names_free(&job->stores);
}

int job_add_store(struct job *job, const char *store, uint64_t device, bool cleaned,
                  struct error *err)
{
    size_t count = job->stores.count;
    for (size_t i = 0; i < count; i++)
        if (job->sites[i].device == device || i + 1 == SITES_MAX)
            return 0;
    job->sites[count].device = device;
    job->sites[count].cleaned = cleaned;
    return names_adopt(&job->stores, strdup(store), err);
}

const char *job_store(const struct job *job)
{
    return job->stores.count ? job->stores.items[job->turn] : NULL;
}

/* Whether the data may outgrow the first place, and could then be read again. */
static bool wants_fallbacks(const struct job *job)
{
    bool sized = true, repeatable = true;
    for (size_t i = 0; i < job->count; i++) {
        sized &= job->datasets[i].tells_size;
        repeatable &= job->datasets[i].repeatable;
    }
    return !sized && repeatable;
}

static int choose_stores(struct job *job, struct error *err)
{
    int rc = dataset_identify_all(job->datasets, job->count, err);
    if (rc)
        return rc;
    struct survey survey;
    rc = scratch_survey(job->datasets, job->count, wants_fallbacks(job), job->staging.progress,
                        &survey, err);
    for (size_t i = 0; !rc && i < survey.count; i++) {
        const struct candidate *candidate = &survey.candidates[i];
        if (site_judge(candidate) == FLAW_NONE)
            rc = job_add_store(job, candidate->stores.items[0], candidate->device,
                               site_is_cleaned(candidate), err);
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
    int rc = dir || job_store(job) ? 0 : choose_stores(job, err);
    if (!rc)
        rc = dir ? stage_into(job, dir, err)
                 : store_stage(job->stores.items + job->turn, job->datasets, job->count, kind,
                               job->token, err);
    report_stop(job->args->cli.report);
    return rc;
}

bool job_move_on(struct job *job, const struct error *err)
{
    if (job->nodes && job_store(job) && store_met_spoiled_copy(err) && !interrupt_pending()) {
        job->staging.first_copy++;
        progress_notice(job->staging.progress, NOTICE_INFO, "%s; taking another copy on every node",
                        err->message);
        return true;
    }
    if (!room_ran_out(err) || job->turn + 1 >= job->stores.count)
        return false;
    *job->staging.cancel = false; /* which is how a full tmpfs stops the work */
    if (interrupt_pending())
        return false;
    job->turn++;
    progress_notice(job->staging.progress, NOTICE_INFO, "%s; moving on to %s", err->message,
                    job_store(job));
    return true;
}

int job_release(const struct job *job, bool keep, bool *stuck, struct error *err)
{
    return job_store(job)
               ? store_release(job_store(job), &job->staging, job->token, keep, stuck, err)
               : 0;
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
