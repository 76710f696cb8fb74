/* Clears away what a scan noted as litter: old trash, and the files of writes that never ended. */
#include "base/path.h"
#include "base/strmap.h"
#include "base/text.h"
#include "sync/engine/run.h"

/* Others make temporary files too, and `hpcstage pack` keeps one for hours. */
#define ABANDONED_AFTER_S 86400

/* The folders where an earlier sync began a write and did not see it end. */
static int list_interrupted(const struct run *run, struct strmap *folders, struct error *err)
{
    for (size_t i = 0; i < run->table->count; i++) {
        const struct row *row = &run->table->rows[i];
        if (row->pending && row->pending_side == run->to &&
            !strmap_add(folders, row->path, path_dir_len(row->path)))
            return error_set(err, ERR_NOMEM, "cannot go on with the sync");
    }
    return 0;
}

static bool may_be_in_use(const char *path, const struct strmap *interrupted)
{
    const char *name = path_base(path);
    return tree_is_temp_name(name) && !text_starts_with(name, TREE_PARTIAL_PREFIX) &&
           !path_within(path, SELECTION_TRASH_NAME) &&
           !strmap_find(interrupted, path, path_dir_len(path));
}

static int sweep_some(struct run *run, const struct note *notes, size_t count,
                      const struct strmap *interrupted, struct error *err)
{
    struct batch looks = {0}, purges = {0};
    for (const struct note *note = notes; note < notes + count; note++) {
        if (note->kind != NOTE_LITTER)
            continue;
        if (may_be_in_use(note->path, interrupted))
            batch_add(&looks, OP_STAT, note->path, 0);
        else
            batch_add(&purges, OP_PURGE, note->path, 0);
    }
    int rc = run_execute(run, run->to, &looks, err);
    for (size_t i = 0; !rc && i < looks.count; i++) {
        const struct op *look = &looks.ops[i];
        if (!look->error && state_has_contents(&look->seen) &&
            look->seen.mtime_s < run->started_s - ABANDONED_AFTER_S)
            batch_add(&purges, OP_PURGE, look->path, 0);
    }
    if (!rc)
        rc = run_execute(run, run->to, &purges, err);
    for (size_t i = 0; !rc && i < purges.count; i++)
        if (purges.ops[i].error)
            progress_notice(run->job->progress, NOTICE_DETAIL, "%s", purges.ops[i].error->message);
    batch_free(&looks);
    batch_free(&purges);
    return rc;
}

int litter_sweep(struct run *run, struct error *err)
{
    const struct listing *scan = &run->outcome->notes[run->to];
    struct strmap interrupted = {0};
    int rc = scan->note_count ? list_interrupted(run, &interrupted, err) : 0;
    for (size_t at = 0; !rc && at < scan->note_count; at += BATCH_MAX_OPS)
        rc = sweep_some(run, scan->notes + at, MIN_OF(scan->note_count - at, BATCH_MAX_OPS),
                        &interrupted, err);
    strmap_free(&interrupted);
    return rc;
}
