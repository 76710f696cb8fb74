/* The limits on what one run may touch. */
#include "base/path.h"
#include "sync/engine/git_history.h"
#include "sync/engine/run.h"
#include "sync/plan/name_folding.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The part of the absolute `path` below `dir`, or NULL if it lies elsewhere. */
static const char *below(const char *path, const char *dir)
{
    if (!path_within(path + 1, dir + 1))
        return NULL;
    path += strlen(dir);
    return path + (*path == '/');
}

/* One root may lie in the other only where the selection leaves it out. */
static int check_nesting(const struct run *run, enum side outer, struct error *err)
{
    const char *inner_root = run->ends[side_other(outer)]->root;
    const char *path = below(inner_root, run->ends[outer]->root);
    enum verdict verdict = VERDICT_SELECTED;
    if (!path || (*path && selection_test(run->job->selection, path, true, &verdict, NULL, err)))
        return path ? err->code : 0;
    if (verdict == VERDICT_IGNORED)
        return 0;
    if (!*path)
        return error_set(err, ERR_REFUSED, "%s is both source and destination", inner_root);
    error_record(err, ERR_REFUSED, 0, "%s lies inside %s", inner_root, run->ends[outer]->root);
    return error_hint(err, "choose a folder elsewhere, or leave it out with --exclude /%s", path);
}

int scope_check_roots(const struct run *run, struct error *err)
{
    const struct endpoint *source = run->ends[run->from], *target = run->ends[run->to];
    if (!source->root_exists && !run->job->compare_only) {
        error_record(err, ERR_IO, ENOENT, "cannot open %s", source->root);
        return run_blame(run, run->from, err);
    }
    if (run->job->delete_all && (target->root_is_home || !strcmp(target->root, "/"))) {
        error_record(err, ERR_REFUSED, 0, "--delete is refused in %s, which is %s", target->root,
                     target->root_is_home ? "the home folder" : "the root folder");
        error_hint(err, "give the project a folder of its own");
        return run_blame(run, run->to, err);
    }
    if (run->ends[SIDE_FAR]->remote)
        return 0;
    return check_nesting(run, SIDE_NEAR, err) ? err->code : check_nesting(run, SIDE_FAR, err);
}

int scope_check_first_pull(const struct run *run, char *far, struct error *err)
{
    const struct sync_job *job = run->job;
    if (run->to != SIDE_NEAR || !job->typed_remote ||
        (job->named.count > job->named.implied && !job->typed_like_scp))
        return 0;
    bool doubtful = job->typed_like_scp;
    for (size_t len; !doubtful && (len = path_dir_len(far));) {
        far[len] = '\0';
        doubtful = record_has_whole_sync(job->near->root, far);
    }
    if (!doubtful)
        return 0;
    const char *root = run->ends[SIDE_FAR]->root;
    error_record(err, ERR_USAGE, 0, "%s may be a folder to fetch, or stand for all of %s", root,
                 job->near->root);
    return error_hint(err,
                      "to fetch that folder, name %s as a PATH after the project's REMOTE, or use "
                      "hpcsync copy; to fill the project from it, name the project with -C",
                      path_base(root));
}

static void check_selects_something(struct run *run, const char *named)
{
    const struct row *row = table_find(run->table, named);
    if (row && row->in_scope &&
        (row->state[run->from].type ||
         (row->state[run->to].type && (run->job->compare_only || row->base.sent_to[run->to]))))
        return;
    struct error why;
    error_record(&why, ERR_IO, ENOENT, "cannot find %s in %s", named, run->ends[run->from]->root);
    if (strpbrk(named, "*?"))
        error_hint(&why, "nothing matches it; * stays within a folder, and ** goes to any depth");
    run_fail_on(run, NULL, run->from, &why);
}

/* What lies at or below a path that could not be read is unknown, not missing. */
static void exclude_faults(struct run *run, enum side side)
{
    const struct listing *scan = &run->outcome->notes[side];
    for (size_t i = 0; i < scan->note_count; i++) {
        const struct note *note = &scan->notes[i];
        if (note->kind != NOTE_FAULT)
            continue;
        struct error why;
        error_record(&why, ERR_IO, 0, "%s", note->message);
        run_fail_on(run, NULL, side, &why);
        run->rules.no_removals = true;

        struct row *top = table_find(run->table, note->path);
        size_t start = top ? top - run->table->rows : 0;
        size_t end = top           ? table_subtree_end(run->table, start)
                     : *note->path ? 0
                                   : run->table->count;
        for (size_t at = start; at < end; at++)
            run->table->rows[at].in_scope = false;
    }
}

static bool is_off_limits(const struct sync_job *job, const struct row *row, bool *off_limits)
{
    bool ok = name_folding_is_guarded(row->path, off_limits);
    for (size_t i = 0; ok && *off_limits && i < job->named.count; i++) {
        bool asked_for = false;
        if (path_within(row->path, job->named.items[i]))
            ok = name_folding_is_guarded(job->named.items[i], &asked_for);
        *off_limits = !asked_for;
    }
    return ok;
}

static int prepare_row(const struct run *run, struct row *row, struct error *err)
{
    const struct sync_job *job = run->job;
    if (job->checksum)
        row->hash_status[SIDE_NEAR] = row->hash_status[SIDE_FAR] = HASH_UNKNOWN;
    if (!job->is_project)
        return 0;
    if (path_state_has_contents(&row->state[SIDE_NEAR])) {
        row->base.tracked = selection_is_tracked(job->selection, row->path);
        row->tracked = row->base.tracked && run->to == SIDE_FAR;
    }
    bool off_limits = false;
    if (run->to == SIDE_NEAR && !is_off_limits(job, row, &off_limits))
        return error_set(err, ERR_NOMEM, "cannot look at %s", row->path);
    row->done = off_limits;
    if (off_limits && !row->state[SIDE_NEAR].type && !strcmp(path_base(row->path), ".git") &&
        selection_lies_in_named(job->selection, row->path))
        progress_notice(job->progress, NOTICE_INFO, "not pulled: %s (name it to fetch it)",
                        row->path);
    return 0;
}

/* A file is often pushed before it is committed. If the next push comes after a branch switch, none
 * has seen git track it, and only git's history tells that it did. */

static bool is_left_over(const struct row *row)
{
    return row->in_scope && !row->state[SIDE_NEAR].type &&
           path_state_has_contents(&row->state[SIDE_FAR]) && row->base.sent_to[SIDE_FAR] &&
           !row->base.tracked;
}

static int mark_once_tracked(struct run *run, struct error *err)
{
    int64_t oldest_s = INT64_MAX;
    FOR_EACH_ROW (row, run->table)
        if (is_left_over(row))
            oldest_s = MIN_OF(oldest_s, row->state[SIDE_FAR].mtime_s);
    if (oldest_s == INT64_MAX)
        return 0;

    struct buf paths = {0};
    int rc = git_history_list_added(run->job->near->root, oldest_s, &paths, err);
    for (size_t at = 0; !rc && at < paths.len; at += strlen((char *)paths.data + at) + 1) {
        struct row *row = table_find(run->table, (char *)paths.data + at);
        if (row && is_left_over(row))
            row->base.tracked = true;
    }
    buf_free(&paths);
    return rc;
}

static bool may_change_there(const struct row *row)
{
    const struct path_state *near = &row->state[SIDE_NEAR], *far = &row->state[SIDE_FAR];
    if (!row_is_open(row) || !far->type || (!near->type && !row->base.type))
        return false;
    return near->type != far->type ||
           (path_state_has_contents(far) &&
            (!row->hash_status[SIDE_NEAR] || !row->hash_status[SIDE_FAR] ||
             row->hash[SIDE_NEAR] != row->hash[SIDE_FAR] ||
             near->mode != row->base.mode[SIDE_NEAR] || far->mode != row->base.mode[SIDE_FAR]));
}

/* A job that was submitted from the live folder reads its code when it starts. Until then, a push
 * leaves the files there as they are. */
static int heed_waiting_jobs(struct run *run, struct error *err)
{
    const struct sync_job *job = run->job;
    struct endpoint *far = run->ends[SIDE_FAR];
    if (!job->name_waiting || !far->has_live_jobs || job->force)
        return 0;
    bool any = false;
    FOR_EACH_ROW (row, run->table)
        any |= may_change_there(row);
    if (any && job->name_waiting(far, job->progress, &run->outcome->waiting_jobs, err))
        return err->code;
    if (run->outcome->waiting_jobs.len)
        run->rules.while_jobs_wait = job->freezes ? ACTION_KEEP : ACTION_CONFLICT;
    return 0;
}

int scope_finish(struct run *run, struct error *err)
{
    const struct sync_job *job = run->job;
    run->rules.max_bytes = job->max_bytes;
    exclude_faults(run, SIDE_NEAR);
    exclude_faults(run, SIDE_FAR);
    for (size_t i = 0; i < job->named.count - job->named.implied; i++)
        if (!run->rules.no_removals) /* else the scan has said what is wrong */
            check_selects_something(run, job->named.items[i]);
    FOR_EACH_ROW (row, run->table) {
        if (row->in_scope && job->leaves_out)
            row->in_scope = !job->leaves_out(job->filter_context, row->path, &row->state[SIDE_FAR]);
        if (row->in_scope && prepare_row(run, row, err))
            return err->code;
    }
    if (heed_waiting_jobs(run, err))
        return err->code;
    bool may_leave_files = run->to == SIDE_FAR && !job->delete_all && !job->compare_only;
    return job->is_project && may_leave_files ? mark_once_tracked(run, err) : 0;
}
