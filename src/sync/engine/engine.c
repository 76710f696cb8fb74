/* A sync goes in rounds: plan, then act. What could not be settled, because a file changed under
 * us or something had to go first, is looked at again and planned anew. */
#include "base/text.h"
#include "os/platform.h"
#include "sync/engine/advice.h"
#include "sync/engine/run.h"

#include <stdlib.h>
#include <time.h>

#define MAX_ROUNDS 7

static bool settle_pending(struct run *run)
{
    bool any = false;
    FOR_EACH_ROW (row, run->table)
        any |= plan_settle_pending(row);
    return any;
}

static int plan(struct run *run, struct error *err)
{
    bool settled = false;
    for (;;) {
        settled |= settle_pending(run);
        size_t asking = plan_table(run->table, &run->rules);
        if (!asking && !run->job->compare_only && moves_find(run, &asking, err))
            return err->code;
        if (!asking)
            break;
        if (hashing_run(run, err))
            return err->code;
    }
    database_plan(run);
    /* A row has room for one pending write, and the next may be about to take its place. */
    return settled ? record_save(run->record, run->table, err) : 0;
}

static struct removal_count count_removals(const struct run *run)
{
    const struct sync_job *job = run->job;
    struct removal_count count = {0};
    FOR_EACH_ROW (row, run->table) {
        if (!path_state_has_contents(&row->state[run->to]))
            continue;
        count.present += row->in_scope || run->partial_scan;
        count.removed += row_is_open(row) && row->action == ACTION_REMOVE && !row->moved;
    }
    /* A file that the user named is no accident. */
    for (size_t i = 0; job->max_delete < 0 && i < job->named.count; i++) {
        const struct row *row = table_find(run->table, job->named.items[i]);
        count.present += row && path_state_has_contents(&row->state[run->to]);
    }
    return count;
}

static int limit_removals(struct run *run, struct error *err)
{
    struct removal_count count = count_removals(run);
    if (plan_allows_removals(count, run->job->max_delete))
        return 0;
    struct error why;
    error_record(&why, ERR_REFUSED, 0, "nothing was removed, because %s files would go: %s",
                 text_count(count.removed).text,
                 run->job->max_delete < 0 ? "over half of the tree" : "more than --max-delete");
    error_hint(&why, "if that is right, add --max-delete %llu", (unsigned long long)count.removed);
    run_fail_on(run, NULL, run->to, &why);
    run->rules.no_removals = true;
    return plan(run, err);
}

static int review_first_plan(struct run *run, struct error *err)
{
    const struct sync_job *job = run->job;
    if (run->first_sync && job->is_project && job->to == SIDE_FAR && !job->compare_only)
        advice_on_first_push(run->table, job->progress);
    bool is_copy = !job->is_project && job->named.count;
    if (is_copy && job->to == SIDE_FAR)
        advice_on_many_files(run->table, job->progress);
    if (is_copy && destination_space_check(run, err))
        return err->code;
    return limit_removals(run, err);
}

static void adopt_matches(struct run *run)
{
    FOR_EACH_ROW (row, run->table) {
        if (!row_is_open(row) || row->action != ACTION_SAME)
            continue;
        const struct base before = row->base;
        row_agree(row, run->from);
        /* A chmod at the destination is still to be carried the other way. */
        if (before.type == row->base.type && before.type != ENTRY_SYMLINK &&
            row->state[SIDE_NEAR].mode != row->state[SIDE_FAR].mode)
            row->base.mode[run->to] = before.mode[run->to];
        /* A fresh clone did not send it, but must still clear it away after a branch switch. */
        row->base.adopted |= row->tracked && !row->base.sent_to[SIDE_FAR];
        row->base.sent_to[SIDE_FAR] |= row->tracked;
    }
}

static void pretend(struct run *run)
{
    FOR_EACH_ROW (row, run->table) {
        if (!row_is_open(row) || (row->action != ACTION_CLEAR && row->action != ACTION_REMOVE))
            continue;
        row->removed |= row->state[run->to].type != ENTRY_DIR;
        row_set_state(row, run->to, &(struct path_state){0});
        row->base = (struct base){0};
    }
}

static int act(struct run *run, struct error *err)
{
    if (run->job->dry_run || run->job->compare_only) {
        pretend(run);
        return 0;
    }
    adopt_matches(run);
    /* Removals come last, because a renamed file is copied from its old name. */
    if (collisions_hold(run->table, run->to, err) || removal_prepare(run, err) ||
        send_run(run, err) || removal_run(run, err))
        return err->code;
    return 0;
}

/* Returns whether any row needs another round. */
static bool close_round(struct run *run)
{
    database_reopen(run);
    bool more = false;
    FOR_EACH_ROW (row, run->table) {
        if (!row_is_open(row))
            continue;
        row->done = !row->retry && row->action != ACTION_WAIT && row->action != ACTION_CLEAR;
        more |= !row->done;
    }
    return more;
}

static void give_up(struct run *run)
{
    FOR_EACH_ROW (row, run->table) {
        if (!row_is_open(row))
            continue;
        struct error why;
        error_record(&why, ERR_CONFLICT, 0, "%s is still being written, and was left out",
                     row->path);
        error_hint(&why, "sync again when it is finished");
        run_fail_on(run, row, run->pause_ms ? run->from : run->to, &why);
    }
}

static void mark_named(struct run *run)
{
    for (size_t i = 0; i < run->job->named.count; i++) {
        struct row *row = table_find(run->table, run->job->named.items[i]);
        if (row)
            row->named = true;
        FOR_EACH_IN_SUBTREE (below, run->table, row)
            below->in_named = true;
    }
}

static int run_rounds(struct run *run, struct error *err)
{
    mark_named(run);
    if (database_add_journals(run, err))
        return err->code;
    for (int round = 1;; round++) {
        run->pause_ms = 0;
        if (plan(run, err) || (round == 1 && review_first_plan(run, err)) || act(run, err))
            return err->code;
        if (!close_round(run))
            return 0;
        if (round == MAX_ROUNDS) {
            give_up(run);
            return 0;
        }
        platform_sleep_ms(run->pause_ms);
        if (scan_again(run, err))
            return err->code;
    }
}

int engine_run(const struct sync_job *job, struct sync_outcome *outcome, struct error *err)
{
    struct run run = {
        .job = job,
        .outcome = outcome,
        .table = &outcome->table,
        .rules = {.to = job->to,
                  .compare_only = job->compare_only,
                  .force = job->force,
                  .delete_all = job->delete_all},
        .from = side_other(job->to),
        .to = job->to,
        .started_s = time(NULL),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .failures_end = &outcome->failures,
    };
    int rc = scan_run(&run, err);
    if (!rc) {
        if (!job->dry_run && !job->compare_only)
            rc = removal_clear_stale(&run, err);
        if (!rc)
            rc = run_rounds(&run, err);
        if (!rc && job->starts_job)
            rc = ignored_edits_check(&run, err);
        if (!rc && !job->dry_run && !job->compare_only && !job->record) {
            privacy_report(&run);
            rc = links_report_strays(&run, err);
        }
        /* What was done before a failure is worth recording too. */
        struct error later;
        int save_rc = record_save(run.record, run.table, rc ? &later : err);
        rc = rc ? rc : save_rc;
        if (!rc && job->afterwards && !job->dry_run)
            rc = job->afterwards(job->filter_context, job, run.ends[SIDE_FAR], outcome, err);
    }
    record_close(run.record);
    free(run.departed);
    strmap_free(&run.followed);
    pthread_mutex_destroy(&run.lock);
    return rc;
}

void sync_outcome_free(struct sync_outcome *outcome)
{
    table_free(&outcome->table);
    buf_free(&outcome->waiting_jobs);
    listing_free(&outcome->notes[SIDE_NEAR]);
    listing_free(&outcome->notes[SIDE_FAR]);
    *outcome = (struct sync_outcome){0};
}
