#include "sync/engine/advice.h"

#include "base/text.h"

#include <string.h>

#define LARGEST_SHOWN 3
#define IGNORED_SHOWN 8
#define MANY_FILES 10000

struct folder_size {
    const char *path;
    uint64_t bytes;
};

static void rank(struct folder_size largest[LARGEST_SHOWN], struct folder_size folder)
{
    for (size_t i = 0; i < LARGEST_SHOWN; i++) {
        if (folder.bytes > largest[i].bytes) {
            struct folder_size displaced = largest[i];
            largest[i] = folder;
            folder = displaced;
        }
    }
}

void advice_on_first_push(const struct table *table, struct progress *progress)
{
    struct folder_size largest[LARGEST_SHOWN] = {0};
    for (size_t top = 0, end; top < table->count; top = end) {
        struct folder_size folder = {table->rows[top].path};
        end = table_subtree_end(table, top);
        for (size_t i = top + 1; i < end; i++)
            if (table->rows[i].in_scope && table->rows[i].action == ACTION_SEND)
                folder.bytes += table->rows[i].state[SIDE_NEAR].size;
        rank(largest, folder);
    }
    struct buf list = {0};
    for (size_t i = 0; i < LARGEST_SHOWN && largest[i].bytes; i++)
        buf_printf(&list, "%s%s/ %s", i ? ", " : "", largest[i].path,
                   text_size(largest[i].bytes).text);
    if (list.len && buf_text(&list))
        progress_notice(progress, NOTICE_INFO, "first push; the largest folders are %s",
                        (const char *)list.data);
    buf_free(&list);
}

void advice_on_many_files(const struct table *table, struct progress *progress)
{
    uint64_t count = 0;
    FOR_EACH_ROW (row, table)
        count +=
            row->in_scope && row->state[SIDE_NEAR].type == ENTRY_FILE && !row->state[SIDE_FAR].type;
    if (count >= MANY_FILES)
        progress_notice(progress, NOTICE_INFO,
                        "%s files will each take an inode there; hpcsync copy --pack sends a "
                        "folder as one file, which hpcstage and the loader read",
                        text_count(count).text);
}

void advice_on_environment(const char *path, enum side to, struct progress *progress)
{
    progress_notice(progress, NOTICE_INFO,
                    "not %s: %s/ is a virtual or conda environment, which works only where it was "
                    "made (name it to have it all the same)",
                    to == SIDE_FAR ? "pushed" : "pulled", path);
}

void advice_on_hidden_source(struct selection *selection, const char *path,
                             struct progress *progress)
{
    enum verdict verdict;
    struct selection_reason reason;
    struct error ignored;
    if (selection_test(selection, path, true, &verdict, &reason, &ignored) || !reason.rule)
        return;
    progress_notice(progress, NOTICE_WARNING,
                    "%s is source code that is left out by '%s' (%s:%u): narrow that rule to send "
                    "it, or add '/%s' to .hpcignore if it is to stay here",
                    path, reason.rule, reason.origin, reason.line, path);
}

void advice_on_ignored(const struct listing *far_notes, struct progress *progress)
{
    struct buf list = {0};
    size_t count = 0;
    for (size_t i = 0; i < far_notes->note_count; i++) {
        const char *name = far_notes->notes[i].path;
        if (far_notes->notes[i].kind != NOTE_IGNORED || !strcmp(name, ".git") ||
            !strcmp(name, SELECTION_TRASH_NAME) || !strcmp(name, SELECTION_JOBS_NAME) ||
            cache_pattern(name, true))
            continue;
        if (count++ < IGNORED_SHOWN)
            buf_printf(&list, "%s%s/", list.len ? ", " : "", name);
    }
    if (count > IGNORED_SHOWN)
        buf_printf(&list, " and %zu more", count - IGNORED_SHOWN);
    if (count && buf_text(&list))
        progress_notice(progress, NOTICE_INFO, "ignored, so not pulled: %s (name one to fetch it)",
                        (const char *)list.data);
    buf_free(&list);
}

/* The user knows what a flag leaves out, and nobody misses a cache. */
static bool is_left_out_by_file(struct selection *selection, const struct note *note,
                                struct selection_reason *reason)
{
    enum verdict verdict;
    struct error ignored;
    return (note->kind == NOTE_FILE_LEFT_OUT || note->kind == NOTE_FOLDER_LEFT_OUT) &&
           !selection_test(selection, note->path, note->kind == NOTE_FOLDER_LEFT_OUT, &verdict,
                           reason, &ignored) &&
           reason->line && !text_starts_with(reason->origin, "--");
}

static void say_left_out(const struct sync_job *job, const struct listing *notes, const char *label)
{
    size_t count = 0;
    for (size_t i = 0; i < notes->note_count; i++) {
        const struct note *note = &notes->notes[i];
        struct selection_reason reason;
        if (is_left_out_by_file(job->selection, note, &reason))
            progress_notice(job->progress, count++ < IGNORED_SHOWN ? NOTICE_INFO : NOTICE_DETAIL,
                            "%s: %s%s (%s:%u: %s)", label, note->path,
                            note->kind == NOTE_FOLDER_LEFT_OUT ? "/" : "", reason.origin,
                            reason.line, reason.rule);
    }
    if (count)
        progress_notice(job->progress, NOTICE_INFO,
                        "ignore rules left out %s%s in what you named%s: name those too, or give "
                        "--no-ignore",
                        notes->note_count < LISTING_MAX_LEFT_OUT ? "" : "at least ",
                        text_count(count).text, count > IGNORED_SHOWN ? " (-v lists them)" : "");
}

void advice_on_named(const struct sync_job *job, const struct sync_outcome *outcome)
{
    say_left_out(job, &outcome->notes[SIDE_NEAR],
                 job->compare_only ? "ignored here" : "not pushed");
    if (job->compare_only) {
        say_left_out(job, &outcome->notes[SIDE_FAR], "ignored there");
        return;
    }
    for (size_t i = 0, count = 0; i < job->named.count; i++) {
        const struct row *row = table_find(&outcome->table, job->named.items[i]);
        enum verdict verdict;
        struct selection_reason reason;
        struct error ignored;
        if (row && row->state[SIDE_NEAR].type &&
            !selection_test(job->selection, row->path, row->state[SIDE_NEAR].type == ENTRY_DIR,
                            &verdict, &reason, &ignored) &&
            reason.origin == selection_named_origin)
            progress_notice(job->progress, count++ < IGNORED_SHOWN ? NOTICE_INFO : NOTICE_DETAIL,
                            "%s is ignored, and goes whole because it is named", row->path);
    }
}
