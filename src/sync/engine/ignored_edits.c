/* An ignored file that was pushed by name is not pushed again unasked. If it is then edited here, a
 * job would read the old version: the edit may be meant for the job, or for this machine alone. */
#include "sync/engine/run.h"

static bool was_sent_and_is_left_out(const struct pass *pass, const struct row *row)
{
    (void)pass;
    return !row->in_scope && row->base.type == ENTRY_FILE && row->base.sent_to[SIDE_FAR];
}

/* Until the far look, `retry` marks the files that may have been edited. */
static void take_near_look(const struct pass *pass, struct row *row, const struct op *op)
{
    if (op->error || op->seen.type != ENTRY_FILE)
        return;
    row_set_state(row, SIDE_NEAR, &op->seen);
    row->retry = (!row->hash_status[SIDE_NEAR] || row->hash[SIDE_NEAR] != row->base.hash) &&
                 selection_leaves_unsettled(pass->run->job->selection, row->path, &(size_t){0});
}

static bool lacks_hash(const struct pass *pass, const struct row *row)
{
    return !row->in_scope && row->retry && !row->hash_status[pass->side];
}

static bool was_edited(const struct pass *pass, const struct row *row)
{
    uint64_t hash = row->hash[SIDE_NEAR];
    return !row->in_scope && row->retry && hash != row->base.hash &&
           (!hash || hash != pass->run->job->script_hash);
}

/* One that has been changed or removed there as well is the far side's own. */
static void take_far_look(const struct pass *pass, struct row *row, const struct op *op)
{
    size_t len = 0;
    if (op->error || !path_state_is_same_version(&row->state[SIDE_FAR], &op->seen) ||
        !selection_leaves_unsettled(pass->run->job->selection, row->path, &len))
        return;
    struct error why;
    error_record(&why, ERR_CONFLICT, 0,
                 "%s has changed since you pushed it, but is ignored, so the old one is there",
                 row->path);
    error_hint(&why,
               "push it by name, or add one line to .hpcignore: '!/%s' to send it always, or "
               "'/%.*s' to let the two differ",
               row->path, (int)len, row->path);
    run_fail_on(pass->run, row, SIDE_NEAR, &why);
}

int ignored_edits_check(struct run *run, struct error *err)
{
    int rc = run_pass((struct pass){run, SIDE_NEAR, was_sent_and_is_left_out, NULL, take_near_look},
                      err);
    if (!rc)
        rc = hashing_pass(run, SIDE_NEAR, lacks_hash, err);
    if (!rc)
        rc = run_pass((struct pass){run, SIDE_FAR, was_edited, NULL, take_far_look}, err);
    FOR_EACH_ROW (row, run->table) {
        if (rc && !row->in_scope && row->retry) /* a sum may be incomplete */
            row->hash_status[SIDE_NEAR] = HASH_UNKNOWN;
        row->retry &= row->in_scope;
    }
    return rc;
}
