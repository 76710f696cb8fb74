#include "stage/job/stage_job.h"

#include "cli/report.h"
#include "os/node/slurm.h"
#include "stage/job/interrupt.h"
#include "stage/job/job_sources.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int stage_job_open(struct stage_job *job, const struct stage_args *args, struct error *err)
{
    *job = (struct stage_job){
        .args = args,
        .staging = {stage_source_options(args), interrupt_catch(),
                    report_progress(args->cli.report), args->restage, args->force, getcwd(NULL, 0)},
        .nodes = args->this_node ? 0 : slurm_nodes_to_reach(),
        .token = platform_random(),
    };
    job->staging.options.cancel = job->staging.cancel;
    if (job_sources_list(job, err))
        return err->code;
    if (stage_check_destination("-C", args->directory, err) ||
        stage_check_destination("--out", args->out, err))
        return err->code;
    return args->out ? out_place_parse(args->out, &job->out, err) : 0;
}

void stage_job_close(struct stage_job *job)
{
    for (size_t i = 0; i < job->count; i++)
        staged_source_close(&job->sources[i]);
    free(job->sources);
    free(job->staging.folder);
    name_list_free(&job->stores);
}

int stage_job_add_store(struct stage_job *job, const char *store, uint64_t device, bool cleaned,
                        struct error *err)
{
    size_t count = job->stores.count;
    for (size_t i = 0; i < count; i++)
        if (job->sites[i].device == device || i + 1 == SITES_MAX)
            return 0;
    job->sites[count].device = device;
    job->sites[count].cleaned = cleaned;
    name_list_add(&job->stores, store);
    return name_list_check(&job->stores, err);
}

const char *stage_job_store(const struct stage_job *job)
{
    return job->stores.count ? job->stores.items[job->turn] : NULL;
}

struct out_settings stage_job_out_settings(const struct stage_job *job)
{
    return (struct out_settings){job->args->cli.jobs, job->staging.progress, interrupt_last_ms,
                                 job->staging.cancel};
}

int stage_job_prepare_out(struct stage_job *job, struct error *err)
{
    if (!job->args->out)
        return 0;
    struct out_settings settings = stage_job_out_settings(job);
    struct name_list stores;
    int rc = scratch_stores(&stores, err);
    if (!rc)
        rc = out_node_recover(&job->out, &stores, &settings, err);
    name_list_free(&stores);
    return rc ? rc : out_place_measure(&job->out, settings.cpus, &job->staging.spare, err);
}

/* Whether the data may outgrow the first place, and could then be read again. */
static bool wants_fallbacks(const struct stage_job *job)
{
    bool sized = true, repeatable = true;
    for (size_t i = 0; i < job->count; i++) {
        sized &= job->sources[i].tells_size;
        repeatable &= job->sources[i].repeatable;
    }
    return !sized && repeatable;
}

static int choose_stores(struct stage_job *job, struct error *err)
{
    struct scratch_choice choice;
    int rc = scratch_choose(job->sources, job->count, wants_fallbacks(job), job->staging.progress,
                            &choice, err);
    for (size_t i = 0; !rc && i < choice.count; i++) {
        const struct site_candidate *candidate = &choice.candidates[i];
        if (site_judge(candidate) == FLAW_NONE)
            rc = stage_job_add_store(job, choice.stores[i].items[0], candidate->device,
                                     site_is_cleaned(candidate), err);
    }
    scratch_choice_free(&choice);
    return rc;
}

int stage_job_stage(struct stage_job *job, enum lease_kind kind, struct error *err)
{
    const char *dir = job->args->directory;
    report_start(job->args->cli.report, "staging");
    int rc = dir ? job_sources_extract(job, dir, err)
                 : staged_source_open_all(job->sources, job->count, err);
    if (!rc && !dir && !stage_job_store(job))
        rc = choose_stores(job, err);
    if (!rc && !dir)
        rc = copy_store_stage(job->stores.items + job->turn, job->sources, job->count, kind,
                              job->token, err);
    report_stop(job->args->cli.report);
    return rc;
}

bool stage_job_move_on(struct stage_job *job, const struct error *err)
{
    if (job->nodes && stage_job_store(job) && copy_store_met_altered_copy(err) &&
        !interrupt_pending()) {
        job->staging.first_copy++;
        progress_notice(job->staging.progress, NOTICE_INFO, "%s; taking another copy on every node",
                        err->message);
        return true;
    }
    if (!free_space_ran_out(err) || job->turn + 1 >= job->stores.count)
        return false;
    *job->staging.cancel = false; /* which is how a full tmpfs stops the work */
    if (interrupt_pending())
        return false;
    job->turn++;
    progress_notice(job->staging.progress, NOTICE_INFO, "%s; moving on to %s", err->message,
                    stage_job_store(job));
    return true;
}

int stage_job_release(const struct stage_job *job, bool keep, bool *stuck, struct error *err)
{
    return stage_job_store(job) ? copy_store_release(stage_job_store(job), &job->staging,
                                                     job->token, keep, stuck, err)
                                : 0;
}

int stage_job_clean(const struct stage_job *job, struct clean_totals *total, struct error *err)
{
    struct name_list stores;
    int rc = scratch_stores(&stores, err);
    struct out_settings settings = stage_job_out_settings(job);
    if (!rc && !total->first_pass)
        rc = out_node_clean(&stores, &settings, job->args->force, &total->stuck, err);
    if (!rc)
        rc = copy_store_clean(&stores, &job->staging, total, err);
    name_list_free(&stores);
    return rc;
}
