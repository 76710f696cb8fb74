#include "stage/job/job_results.h"

#include "base/text.h"
#include "cli/report.h"
#include "os/platform.h"
#include "stage/job/fanout.h"
#include "stage/job/interrupt.h"

#include <signal.h>

#ifdef PLATFORM_LINUX
#define SEES_WRITERS true
#else
#define SEES_WRITERS false
#endif

int job_results_claim(struct job_results *results, struct stage_job *job, struct error *err)
{
    if (!job->args->out)
        return 0;
    struct lock_wait wait = {job->staging.cancel, job->staging.progress, job->args->out};
    int rc = out_claim_take(&job->out, &wait, interrupt_last_ms, &results->claim, err);
    return rc || job->nodes ? rc : stage_job_prepare_out(job, err);
}

/* An salloc shell may not see the nodes' scratch at all. */
static bool is_shared(const char *store)
{
    struct free_space space;
    return !free_space_measure(store, &space, &(struct error){0}) &&
           !free_space_is_local(&space.fs);
}

int job_results_open(struct job_results *results, const struct stage_job *job, struct error *err)
{
    if (!job->args->out)
        return 0;
    const char *store = stage_job_store(job);
    bool shared = is_shared(store);
    /* Nothing would be gained there, and nothing tells which files other nodes are writing. */
    if ((shared || !SEES_WRITERS) && !job->out.is_pack) {
        progress_notice(job->staging.progress, NOTICE_WARNING,
                        "%s, so the command writes straight to %s",
                        shared ? "the scratch is shared storage"
                               : "only Linux tells which files are being written",
                        job->args->out);
        results->path = job->out.path;
        return 0;
    }
    bool first_of_tasks = platform_env_number("SLURM_STEP_NUM_TASKS", 1) > 1 &&
                          !platform_env_number("SLURM_PROCID", 0);
    if ((job->nodes > 1 && !shared) || first_of_tasks)
        progress_notice(job->staging.progress, NOTICE_WARNING,
                        "each %s has its own {out}, so none can read, merge or remove what another "
                        "writes there; for that, write straight to shared storage",
                        first_of_tasks ? "task" : "node");
    struct out_settings settings = stage_job_out_settings(job);
    int rc;
    if (job->nodes && !shared) {
        rc = fanout_open_out(job, &results->path, &results->step, err);
    } else {
        /* Checkpoints remember where they were written. */
        struct own_path steady = scratch_steady_store(store);
        if (!(rc = out_node_open(&job->out, steady.text, false, &settings, &results->node, err)))
            results->path = own_path("%s", out_node_path(results->node));
    }
    return !rc && interrupt_pending() ? error_set(err, ERR_CANCELLED, "stopped") : rc;
}

static void summarise(const struct stage_job *job, const struct out_totals *totals,
                      uint64_t elapsed_ms)
{
    struct buf line = {0};
    buf_printf(&line, "delivered %s (%s) to %s, the last %s after the command",
               text_count_of(totals->files, "file").text, text_size(totals->bytes).text,
               job->args->out, text_duration(elapsed_ms).text);
    if (totals->conflicts)
        buf_printf(&line, "; %s more in " OUT_CONFLICTS_NAME, text_count(totals->conflicts).text);
    if (totals->unfinished)
        buf_printf(&line, "; %s more in " OUT_UNFINISHED_NAME, text_count(totals->unfinished).text);
    if (buf_text(&line))
        progress_notice(job->staging.progress,
                        totals->conflicts || totals->unfinished ? NOTICE_WARNING : NOTICE_INFO,
                        "%s", buf_text(&line));
    buf_free(&line);
}

int job_results_close(struct job_results *results, const struct stage_job *job,
                      struct launch_ending ending, struct error *err)
{
    struct out_totals totals = {0};
    uint64_t start_ms = platform_now_ms();
    struct out_ending end = {.signal_ms = interrupt_last_ms(&(int){0}),
                             .ended_ms = ending.ended_ms ? ending.ended_ms : start_ms,
                             .status = ending.status,
                             .signal = ending.signal};
    int rc = 0;
    out_claim_announce_end(results->claim);
    if (results->node)
        rc = out_node_finish(results->node, &end, &totals, err);
    else if (results->step)
        rc = fanout_finish_out(job, results->step, &end, &totals, err);
    if (!rc && ending.ended_ms && (results->node || results->step))
        summarise(job, &totals, platform_now_ms() - start_ms);
    name_list_free(&totals.torn);
    out_claim_release(results->claim);
    *results = (struct job_results){0};
    return rc;
}
