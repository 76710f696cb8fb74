/* Nothing becomes more readable than its owner made it. A mode alone does not say how readable that
 * is: the folders above count too, and so does what the destination's owner did to the old copy. */
#include "base/path.h"
#include "sync/engine/run.h"

#define GROUP_BITS 070
#define OTHER_BITS 007

/* Of group and others, all the bits of those who lack the one given for others. */
static unsigned classes_without(unsigned mode, unsigned bit)
{
    return (mode & bit << 3 ? 0 : GROUP_BITS) | (mode & bit ? 0 : OTHER_BITS);
}

static unsigned shut_out_by(unsigned folder_mode)
{
    return classes_without(folder_mode, S_IXOTH);
}

bool privacy_is_private(uint16_t folder_mode)
{
    return (folder_mode & 055) != 055;
}

int privacy_make_root(struct run *run, struct error *err)
{
    struct endpoint *target = run->ends[run->to];
    uint16_t mode = run->ends[run->from]->root_mode | S_IRWXU;
    if (target->root_exists || target->root_mode || !privacy_is_private(mode))
        return 0;
    struct batch batch = {0};
    batch_add(&batch, OP_MKDIR, "", 0)->wanted =
        (struct path_state){.type = ENTRY_DIR, .mode = mode};
    int rc = run_execute(run, run->to, &batch, err);
    if (!rc && batch.ops[0].error) {
        *err = *batch.ops[0].error;
        rc = run_blame(run, run->to, err);
    }
    if (!rc)
        target->root_mode = batch.ops[0].seen.mode;
    batch_free(&batch);
    return rc;
}

/* Who is shut out of a folder, on each side. */
struct shut_out {
    unsigned source, target;
};

/* Marks the rows below `folder`, which start at `at`. Returns the index after them. */
static size_t mark_below(struct run *run, const char *folder, size_t at, struct shut_out shut)
{
    unsigned exposed = shut.source & ~shut.target;
    while (at < run->table->count && path_within(run->table->rows[at].path, folder)) {
        struct row *row = &run->table->rows[at++];
        row->hide_from_group = exposed & GROUP_BITS;
        row->hide_from_others = exposed & OTHER_BITS;
        if (!row->in_scope || row->state[run->from].type != ENTRY_DIR)
            continue;
        const struct path_state *there = &row->state[run->to];
        unsigned mode = there->type == ENTRY_DIR ? there->mode : privacy_mode(run, row);
        struct shut_out below = {shut.source | shut_out_by(row->state[run->from].mode),
                                 shut.target | shut_out_by(mode)};
        at = mark_below(run, row->path, at, below);
    }
    return at;
}

void privacy_mark(struct run *run)
{
    const struct endpoint *source = run->ends[run->from], *target = run->ends[run->to];
    unsigned target_mode = target->root_exists || target->root_mode ? target->root_mode : 0777;
    mark_below(run, "", 0,
               (struct shut_out){shut_out_by(source->root_mode), shut_out_by(target_mode)});
}

static unsigned hidden_bits(const struct row *row)
{
    return (row->hide_from_group ? GROUP_BITS : 0) | (row->hide_from_others ? OTHER_BITS : 0);
}

uint16_t privacy_mode(const struct run *run, const struct row *row)
{
    const struct row *origin = moves_origin(run, row), *before = origin ? origin : row;
    const struct path_state *source = &row->state[run->from], *old = &before->state[run->to];
    if (source->type == ENTRY_SYMLINK)
        return source->mode;
    unsigned mode = source->mode & ~hidden_bits(row);
    if (source->type == ENTRY_DIR)
        return mode | S_IRWXU; /* later syncs must be able to write there */
    if (old->type != ENTRY_FILE)
        return mode;
    /* Only a chmod at the source opens a file to more readers than it has. */
    bool recorded = before->base.type == ENTRY_FILE;
    unsigned granted = recorded ? source->mode & ~before->base.mode[run->from] : 0;
    unsigned allowed = old->mode | granted;
    return mode & (S_IRWXU | old->mode | ((allowed | 011) & ~classes_without(allowed, S_IROTH)));
}

void privacy_report(const struct run *run)
{
    for (size_t i = 0; run->to == SIDE_FAR && i < run->table->count; i++) {
        const struct row *row = &run->table->rows[i];
        if (!row->in_scope || (row->action != ACTION_SEND && row->action != ACTION_MKDIR) ||
            row->state[run->from].type == ENTRY_SYMLINK ||
            !(row->state[run->from].mode & hidden_bits(row) & 044))
            continue;
        progress_notice(run->job->progress, NOTICE_INFO,
                        "%s lies in a private folder here and in an open one there, so it and its "
                        "like were made private",
                        row->path);
        return;
    }
}
