#include "sync/engine/withheld.h"

#include "base/path.h"
#include "base/text.h"
#include "sync/engine/advice.h"

#include <string.h>
#include <strings.h>

#define REMARKS_SHOWN 10

/* ---- What git ignores ---- */

/* A pattern for .rsyncignore that matches what git objects to. */
static void put_settling_pattern(struct buf *out, const char *path,
                                 const struct git_objection *objection)
{
    const char *rule = objection->reason.rule;
    size_t len = objection->path_len;
    bool is_dir = path[len];
    /* A suffix means the same in both languages, and covers the files to come. */
    if (!is_dir && text_starts_with(rule, "*.") && !strpbrk(rule + 1, "*?[\\") &&
        text_ends_with(path, rule + 1) && !strcmp(objection->reason.origin, ".gitignore")) {
        buf_puts(out, rule);
        return;
    }
    bool escapes = strcspn(path, "*?[\n\r") < len;
    buf_puts(out, "/");
    for (size_t i = 0; i < len; i++) {
        if (escapes && strchr("*?[\\", path[i]))
            buf_puts(out, "\\");
        buf_put_u8(out, path[i] == '\n' || path[i] == '\r' ? '?' : (uint8_t)path[i]);
    }
    buf_puts(out, is_dir ? "/" : "");
}

int git_hold_check(struct git_hold *hold, struct selection *selection, const char *path, bool *held,
                   struct error *err)
{
    struct git_objection *objection = &hold->objection;
    if (selection_git_objects(selection, path, objection, err))
        return err->code;
    *held = objection->path_len;
    if (!*held)
        return 0;
    struct buf pattern = {0};
    put_settling_pattern(&pattern, path, objection);
    size_t known = hold->lines.count;
    const struct strmap_item *line =
        buf_text(&pattern) ? strmap_add(&hold->lines, (char *)pattern.data, pattern.len) : NULL;
    buf_free(&pattern);
    if (!line)
        return error_set(err, ERR_NOMEM, "cannot look at %s", path);
    hold->is_news = hold->lines.count > known;
    if (!hold->is_news)
        return 0;
    int len = (int)objection->path_len + (path[objection->path_len] == '/');
    error_record(&hold->why, ERR_REFUSED, 0,
                 "%.*s is held back%s: git ignores it ('%s', %s:%u), but .rsyncignore does not",
                 len, path, *line->key == '*' ? ", with any like it" : "", objection->reason.rule,
                 objection->reason.origin, objection->reason.line);
    error_hint(&hold->why,
               "add one line %s .rsyncignore: '- %s' to keep it here, or '+ %s' to send it",
               objection->outranks ? "at the top of" : "to", line->key, line->key);
    return 0;
}

void git_hold_free(struct git_hold *hold)
{
    strmap_free(&hold->lines);
}

static bool was_never_sent(const struct row *row)
{
    return row_is_open(row) && path_state_has_contents(&row->state[SIDE_NEAR]) &&
           !row->state[SIDE_FAR].type && !row->base.type;
}

/* A folder is not made for the sake of files that stay here. */
static void hold_emptied_folders(struct table *table)
{
    for (size_t top = 0; top < table->count; top++) {
        if (table->rows[top].state[SIDE_NEAR].type != ENTRY_DIR ||
            table->rows[top].state[SIDE_FAR].type)
            continue;
        size_t end = table_subtree_end(table, top);
        bool any_held = false, any_sent = false;
        for (const struct row *row = &table->rows[top]; row < table->rows + end; row++) {
            any_held |= row->action == ACTION_FAILED;
            any_sent |= row_is_open(row) && path_state_has_contents(&row->state[SIDE_NEAR]);
        }
        for (size_t i = top; any_held && !any_sent && i < end; i++)
            table->rows[i].done = true;
    }
}

static int hold_what_git_ignores(struct run *run, struct error *err)
{
    struct git_hold hold = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < run->table->count; i++) {
        struct row *row = &run->table->rows[i];
        bool held = false;
        if (was_never_sent(row))
            rc = git_hold_check(&hold, run->job->selection, row->path, &held, err);
        if (rc || !held)
            continue;
        if (hold.is_news)
            run_fail_on(run, row, SIDE_NEAR, &hold.why);
        row->action = ACTION_FAILED;
        row->done = true;
    }
    if (hold.lines.count)
        hold_emptied_folders(run->table);
    git_hold_free(&hold);
    return rc;
}

/* ---- What is missing without having been deleted ---- */

static void leave_what_is_not_checked_out(struct run *run)
{
    FOR_EACH_ROW (row, run->table) {
        if (!row->in_scope || row->state[SIDE_NEAR].type ||
            !selection_is_not_checked_out(run->job->selection, row->path) ||
            (run->to == SIDE_NEAR && run->job->named.count > run->job->named.implied))
            continue;
        /* Its folders are missing for the same reason. */
        for (struct row *up = row; up && up->in_scope && !up->state[SIDE_NEAR].type;
             up = table_find_prefix(run->table, up->path, path_dir_len(up->path)))
            up->in_scope = false;
    }
}

/* The scan did not list it, so what seems missing there is unknown. What the near side has under
 * that name is looked up file by file. Returns whether there is any such. */
static bool skirt_far_environment(struct run *run, const char *path)
{
    bool looks = false;
    FOR_EACH_IN_SUBTREE (row, run->table, table_find(run->table, path)) {
        row->in_scope &= row->state[SIDE_NEAR].type || row->base.tracked;
        row->retry = row->in_scope;
        looks |= row->retry;
    }
    return looks;
}

static int skirt_environments(struct run *run, struct error *err)
{
    bool looks = false;
    for (enum side side = SIDE_NEAR; side <= SIDE_FAR; side++) {
        const struct listing *scan = &run->outcome->notes[side];
        for (size_t i = 0; i < scan->note_count; i++) {
            if (scan->notes[i].kind != NOTE_ENVIRONMENT)
                continue;
            struct row *top = table_find(run->table, scan->notes[i].path);
            if (side == SIDE_FAR)
                looks |= skirt_far_environment(run, scan->notes[i].path);
            else if (top && !top->state[SIDE_NEAR].type)
                top->in_scope = false;
        }
    }
    if (looks && scan_again(run, err))
        return err->code;
    for (size_t i = 0; looks && i < run->table->count; i++)
        run->table->rows[i].appeared = false; /* this was the first look at them */
    return 0;
}

/* ---- The rest ---- */

/* Removing a package leaves its folder behind for the sake of the bytecode. */
static void forget_if_only_caches(struct run *run, const char *path)
{
    struct row *top = table_find(run->table, path);
    if (!top || !top->in_scope || selection_leads_to_named(run->job->selection, path))
        return;
    FOR_EACH_IN_SUBTREE (row, run->table, top)
        if (row->in_scope && path_state_has_contents(&row->state[run->from]))
            return;
    FOR_EACH_IN_SUBTREE (row, run->table, top)
        if (row->in_scope)
            row_set_state(row, run->from, &(struct path_state){0});
}

static void heed_source_notes(struct run *run)
{
    const struct sync_job *job = run->job;
    const struct listing *scan = &run->outcome->notes[run->from];
    size_t remarks = 0;
    for (size_t i = 0; i < scan->note_count; i++) {
        const struct note *note = &scan->notes[i];
        bool is_hidden_source = note->kind == NOTE_HIDDEN_SOURCE && run->from == SIDE_NEAR;
        if (note->kind == NOTE_ONLY_CACHES)
            forget_if_only_caches(run, note->path);
        else if (note->kind == NOTE_ENVIRONMENT && remarks++ < REMARKS_SHOWN)
            advice_on_environment(note->path, run->to, job->progress);
        else if (is_hidden_source && remarks++ < REMARKS_SHOWN)
            advice_on_hidden_source(job->selection, note->path, job->progress);
    }
    if (remarks > REMARKS_SHOWN)
        progress_notice(job->progress, NOTICE_WARNING, "and %zu more like those%s",
                        remarks - REMARKS_SHOWN,
                        run->from == SIDE_NEAR ? ", which hpcsync ls names" : "");
}

/* Rules are read through a link and sent to the far end, which could thus read any file of ours. */
static void refuse_linked_rules(struct run *run)
{
    FOR_EACH_ROW (row, run->table) {
        if (!row_is_open(row) || row->state[SIDE_FAR].type != ENTRY_SYMLINK)
            continue;
        if (strcasecmp(path_base(row->path), ".gitignore") && strcasecmp(row->path, ".hpcignore") &&
            strcasecmp(row->path, ".rsyncignore"))
            continue;
        row->done = !selection_leads_to_named(run->job->selection, row->path);
        if (row->done && row->state[SIDE_NEAR].type != ENTRY_SYMLINK)
            progress_notice(run->job->progress, NOTICE_WARNING,
                            "not pulled: %s is a link there, and would make any file here an "
                            "ignore file (name it to have it all the same)",
                            row->path);
    }
}

int withheld_settle(struct run *run, struct error *err)
{
    if (!run->job->is_project)
        return 0;
    if (skirt_environments(run, err))
        return err->code;
    leave_what_is_not_checked_out(run);
    if (run->job->compare_only)
        return 0;
    heed_source_notes(run);
    if (run->to == SIDE_FAR)
        return hold_what_git_ignores(run, err);
    refuse_linked_rules(run);
    return 0;
}
