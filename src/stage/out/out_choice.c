#include "stage/out/out_choice.h"

#include "base/buf.h"
#include "base/path.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define URGENT_MS 60000
/* A process's files are closed as it dies. We hear of that so much before its death, or before a
 * wrapper exits for it: with the signal's status, or with any. */
#define DEATH_MS 200
#define WRAPPER_MS 2000
#define LAUNCHER_MS 5000
#define LASTING_MS 50 /* one write of a few lines takes less */
#define ONE_WRITE_BYTES 4096
#define IDLE_MS 300
#define LOG_BYTES_PER_MS 10000 /* a log is sent whole each time, so a huge one goes less often */
#define TRICKLE_BYTES_PER_MS 100
#define TRICKLE_SPELLS 3
#define OVERDUE_SETTLES 2
#define PATIENCE_SETTLES 60 /* after which nothing holds up a removal */
#define POINTERS_MAX 64

static bool signal_is_recent(const struct out_moment *moment)
{
    return moment->ending.signal_ms && moment->now_ms < moment->ending.signal_ms + URGENT_MS;
}

uint64_t out_settle_ms(const struct out_moment *moment)
{
    return moment->settle_ms / (moment->ending.urgent && signal_is_recent(moment) ? 10 : 1);
}

static bool has_passed(const struct out_moment *moment, uint64_t then_ms, uint64_t span_ms)
{
    return moment->now_ms >= then_ms + span_ms;
}

static bool is_overdue(const struct out_moment *moment, uint64_t since_ms)
{
    return has_passed(moment, since_ms, OVERDUE_SETTLES * out_settle_ms(moment));
}

static bool is_about_as_large(uint64_t bytes, uint64_t whole_bytes)
{
    return whole_bytes && bytes >= whole_bytes - whole_bytes / 10;
}

static bool is_much_smaller(uint64_t bytes, uint64_t whole_bytes)
{
    return whole_bytes > (bytes ? ONE_WRITE_BYTES : 0) && !is_about_as_large(bytes, whole_bytes);
}

/* A checkpoint is written in one go, as fast as can be. */
static bool trickles(const struct out_file *file, const struct out_moment *moment)
{
    uint64_t span_ms = file->written_ms - file->opened_ms;
    return file->spells >= TRICKLE_SPELLS && span_ms >= moment->settle_ms &&
           file->bytes <= file->sent.bytes + span_ms * TRICKLE_BYTES_PER_MS;
}

/* Nothing need show that a writer was cut short: `python train.py | tee log` ends well. */
static bool shrinks(const struct out_file *file, const struct out_ending *ending)
{
    bool is_short_log = out_file_is_log(file) && file->sent.bytes <= ONE_WRITE_BYTES;
    return file->type == ENTRY_FILE && !file->database && !is_short_log &&
           (is_much_smaller(file->bytes, file->sent.bytes) ||
            ((ending->status || ending->signal_ms) &&
             file->bytes + ONE_WRITE_BYTES < file->sent.bytes));
}

/* ---- What was cut short. A dying process closes its files just as a living one does. ---- */

static bool was_killed(const struct out_ending *ending)
{
    return ending->signal || ending->status > 128;
}

/* A command that answers a signal may save its state and then die of that signal. */
static bool had_no_warning(const struct out_moment *moment)
{
    return was_killed(&moment->ending) &&
           (!signal_is_recent(moment) || moment->ending.status == 128 + 9);
}

static bool file_was_cut(const struct out_file *file, const struct out_moment *moment)
{
    const struct out_ending *ending = &moment->ending;
    uint64_t earlier_bytes = MAX_OF(file->sent.bytes, file->replaced_bytes);
    if (file->type != ENTRY_FILE || out_file_is_log(file) || file->database)
        return false;
    /* A zip gets its end on an exception's way out too. */
    if (file->form == OUT_FORM_WHOLE && file->bytes + ONE_WRITE_BYTES >= earlier_bytes &&
        !is_much_smaller(file->bytes, earlier_bytes))
        return false;
    if (file->doubted || file->held)
        return true;
    if (file->form == OUT_FORM_CUT) /* the first part of a split zip looks the same */
        return !ending->ended_ms || ending->status || ending->signal_ms || file->checkpoint_name;
    if (!file->opened_ms || !file->closed_ms)
        return false;

    bool idle = file->closed_ms >= file->written_ms + IDLE_MS;
    bool lasting = file->closed_ms >= file->opened_ms + LASTING_MS;
    bool shorter = file->bytes < earlier_bytes;
    /* A handler can begin its save in the very millisecond of the signal. */
    bool open_at_signal = file->opened_ms < ending->signal_ms &&
                          file->closed_ms + DEATH_MS >= ending->signal_ms &&
                          file->written_ms <= ending->signal_ms + DEATH_MS;
    if (open_at_signal && (idle || is_much_smaller(file->bytes, earlier_bytes) ||
                           ((lasting || shorter) && (ending->status || !ending->ended_ms))))
        return true;
    if (!ending->status || file->closed_ms + LAUNCHER_MS < ending->ended_ms)
        return false;
    bool closed_by_death =
        file->closed_ms + (ending->signal ? DEATH_MS : WRAPPER_MS) >= ending->ended_ms;
    if (ending->signal && !closed_by_death)
        return false;
    /* An exception closes the file on its way out, as when the disk is full. */
    if (is_much_smaller(file->bytes, earlier_bytes))
        return true;
    return idle || (closed_by_death &&
                    ((shorter && was_killed(ending)) || (lasting && had_no_warning(moment))));
}

static bool lacks_parts(const struct out_table *table, const struct out_file *folder)
{
    bool any = false;
    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&table->files, &position));) {
        const struct out_file *other = item->value;
        if (!other || other == folder || other->folder != folder->folder || !other->parts ||
            !other->checkpoint_name || (table->one_of_many && !other->opened_ms))
            continue;
        if (other->parts <= folder->parts)
            return false;
        any = true;
    }
    return any;
}

/* Between two of its files nothing is open. So a checkpoint that was the last thing written, just
 * before a kill, is not known to be whole. A launcher tells of a worker's death late, and as of any
 * exception: then only the other checkpoints show what is missing. */
static bool folder_was_cut(const struct out_file *folder, uint64_t latest_ms,
                           const struct out_moment *moment)
{
    const struct out_ending *ending = &moment->ending;
    if (!folder->opened_ms || folder->latest_ms < latest_ms ||
        (ending->ended_ms && !ending->status))
        return false;
    if (folder->lacking &&
        !has_passed(moment, folder->latest_ms, PATIENCE_SETTLES * moment->settle_ms))
        return true;
    if (folder->since_ms < ending->signal_ms && folder->latest_ms <= ending->signal_ms + DEATH_MS &&
        folder->latest_ms + moment->settle_ms >= ending->signal_ms)
        return true;
    return had_no_warning(moment) && folder->latest_ms + moment->settle_ms >= ending->ended_ms;
}

/* ---- What is finished ---- */

/* Checkpoints may be rotated away faster than they settle. One then goes if it looks like those. */
static bool stands_for_lost(const struct out_table *table, const struct out_file *file,
                            const struct out_moment *moment)
{
    if (!table->lost.since_ms || !is_overdue(moment, table->lost.since_ms))
        return false;
    const struct out_file *folder = out_checkpoint_folder(file);
    if (folder)
        return folder->latest_ms <= table->lost.folder_ms;
    return out_table_has_lost_like(table, file->bytes);
}

static bool is_finished(const struct out_table *table, const struct out_file *file,
                        const struct out_moment *moment)
{
    uint64_t settle_ms = out_settle_ms(moment);
    if (file->type == ENTRY_FILE && (file->log_name || file->database || file->held))
        return has_passed(moment, file->since_ms,
                          MAX_OF(settle_ms, file->bytes / LOG_BYTES_PER_MS));
    if (has_passed(moment, file->changed_ms, settle_ms) || stands_for_lost(table, file, moment))
        return true;
    /* One that only ever grows may be a checkpoint whose writer opens it again for each part. */
    return is_overdue(moment, file->since_ms) &&
           (file->type != ENTRY_FILE || !file->opened_ms || out_file_is_log(file) ||
            file->form == OUT_FORM_WHOLE || is_about_as_large(file->bytes, file->replaced_bytes));
}

static enum out_fate doubt(const struct out_moment *moment)
{
    return moment->ending.ended_ms ? OUT_SET_ASIDE : OUT_WAIT;
}

static enum out_fate judge(const struct out_table *table, const struct out_file *file,
                           const struct out_moment *moment)
{
    if (!file->type || file->stale)
        return OUT_WAIT;
    if (table->disowned || file_was_cut(file, moment))
        return doubt(moment);
    return moment->ending.ended_ms || (file->examined && is_finished(table, file, moment))
               ? OUT_SEND
               : OUT_WAIT;
}

/* Whether it says anything of how far the command has come. */
static bool is_milestone(const struct out_file *file)
{
    return file->type != ENTRY_DIR && !file->log_name && !file->database &&
           !(file->held && out_file_is_log(file));
}

/* Returns when the last milestone was. */
static uint64_t date_folders(struct out_table *table)
{
    uint64_t latest_ms = 0;
    FOR_EACH_PENDING (file, table) {
        for (struct out_file *up = file; up; up = up->folder) {
            up->busy = up->lacking = false;
            up->latest_ms = up->pending ? up->changed_ms : 0;
        }
    }
    FOR_EACH_PENDING (file, table) {
        if (!is_milestone(file))
            continue;
        /* Closing a file is none: death does that too. */
        uint64_t at_ms = file->written_ms ? file->written_ms : file->changed_ms;
        latest_ms = MAX_OF(latest_ms, at_ms);
        for (struct out_file *up = file->folder; up; up = up->folder)
            up->latest_ms = MAX_OF(up->latest_ms, at_ms);
    }
    return latest_ms;
}

/* Any new folder may be a checkpoint, so it waits a while for all that is in it. */
static void hold_folders(struct out_table *table, uint64_t latest_ms,
                         const struct out_moment *moment)
{
    FOR_EACH_PENDING (file, table)
        if (file->type && file->fate != OUT_SEND && is_milestone(file))
            for (struct out_file *up = file->folder; up; up = up->folder)
                up->busy = true;
    FOR_EACH_PENDING (file, table) {
        bool current = file->type == ENTRY_FILE && !is_milestone(file) &&
                       (moment->ending.ended_ms || is_overdue(moment, file->since_ms));
        for (struct out_file *up = file; up && file->fate == OUT_SEND && !current;
             up = up->folder) {
            if (up->type != ENTRY_DIR)
                continue;
            if (up->checkpoint_name && (up->busy || folder_was_cut(up, latest_ms, moment)))
                file->fate = doubt(moment);
            else if (up->busy && !up->sent.version && !moment->ending.ended_ms &&
                     !is_overdue(moment, up->since_ms))
                file->fate = OUT_WAIT;
        }
    }
}

static bool mentions(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || !isalnum((unsigned char)at[-1])) &&
            !isalnum((unsigned char)at[strlen(name)]))
            return true;
    return false;
}

/* A link or a line of text that names a checkpoint must not arrive before it. If the checkpoint is
 * only waiting to settle, being named shows that it is whole. */
static void follow_pointer(struct out_table *table, struct out_file *pointer,
                           const struct out_moment *moment)
{
    for (int turn = 0; turn < 2 && pointer->fate == OUT_SEND; turn++) {
        FOR_EACH_PENDING (file, table) {
            const struct out_file *folder = out_checkpoint_folder(file);
            if (!file->type || file->fate == OUT_SEND ||
                !(folder || (file->type == ENTRY_FILE && is_milestone(file))) ||
                !mentions(pointer->names, path_base((folder ? folder : file)->path)))
                continue;
            if (turn)
                file->fate = OUT_SEND;
            else if (file->stale || file_was_cut(file, moment) ||
                     file->changed_ms > pointer->changed_ms)
                pointer->fate = doubt(moment);
        }
    }
}

size_t out_choose_files(struct out_table *table, const struct out_moment *moment)
{
    if (is_overdue(moment, table->lost.last_ms))
        table->lost = (struct out_losses){0};
    FOR_EACH_PENDING (file, table) {
        file->trickles = trickles(file, moment);
        file->shrinks = shrinks(file, &moment->ending);
    }
    uint64_t latest_ms = date_folders(table);
    FOR_EACH_PENDING (file, table) {
        file->lacking = file->type == ENTRY_DIR && file->checkpoint_name && file->opened_ms &&
                        file->latest_ms >= latest_ms && lacks_parts(table, file);
        file->fate = judge(table, file, moment);
        file->cut = file->fate == OUT_SET_ASIDE;
    }
    hold_folders(table, latest_ms, moment);

    /* Among thousands of short results, links and what is written again are the likely pointers. */
    size_t chosen = 0, pointers = 0;
    for (int likely = 1; likely >= 0; likely--)
        FOR_EACH_PENDING (file, table)
            if (file->fate == OUT_SEND && file->names && !file->held &&
                likely ==
                    (file->type == ENTRY_SYMLINK || file->sent.version || file->replaced_bytes) &&
                pointers++ < POINTERS_MAX)
                follow_pointer(table, file, moment);
    FOR_EACH_PENDING (file, table) {
        /* A file can take a folder's name only as that is emptied. */
        for (const struct out_file *up = file->folder; up && !file->type; up = up->folder)
            if (up->pending && up->type && up->type != ENTRY_DIR && up->fate == OUT_SEND)
                file->fate = OUT_SEND;
        chosen += file->fate != OUT_WAIT;
    }
    return chosen;
}

/* ---- What may be removed ---- */

static int compare_times(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* When the undelivered files were begun. */
struct undelivered {
    uint64_t first_closed_ms;
    struct buf open_ms; /* in order. One that is older than a file is not that file's successor. */
};

static struct undelivered list_undelivered(const struct out_table *table,
                                           const struct out_moment *moment)
{
    struct undelivered list = {UINT64_MAX};
    FOR_EACH_PENDING (file, table) {
        if (!file->type || !is_milestone(file) ||
            (!moment->ending.ended_ms &&
             has_passed(moment, file->since_ms, PATIENCE_SETTLES * moment->settle_ms)))
            continue;
        if (file->held)
            buf_put(&list.open_ms, &file->since_ms, sizeof file->since_ms);
        else
            list.first_closed_ms = MIN_OF(list.first_closed_ms, file->since_ms);
    }
    if (list.open_ms.len)
        qsort(list.open_ms.data, list.open_ms.len / sizeof(uint64_t), sizeof(uint64_t),
              compare_times);
    return list;
}

static bool has_time_within(const struct buf *times, uint64_t from_ms, uint64_t to_ms)
{
    const uint64_t *all = (const uint64_t *)(void *)times->data;
    size_t count = times->len / sizeof *all, low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (all[middle] < from_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && all[low] <= to_ms;
}

/* All that was written between a file and its removal has to arrive first. Until something of its
 * size has, so does what came after: some programs remove the old checkpoint first. */
static bool must_stay(const struct out_table *table, const struct out_file *file,
                      const struct undelivered *undelivered, const struct out_moment *moment)
{
    bool succeeded =
        table->arrived_bytes - file->sent.arrived_bytes >= (file->sent.bytes + 1) / 2 ||
        has_passed(moment, file->changed_ms, PATIENCE_SETTLES * moment->settle_ms);
    bool may_be_followed = !moment->ending.ended_ms || moment->ending.status;
    if (may_be_followed && table->lost.last_ms > file->sent.since_ms &&
        table->lost.made_up_ms <= file->sent.since_ms &&
        2 * file->sent.bytes >= table->lost.bytes && file->sent.bytes <= 2 * table->lost.bytes)
        return true; /* its successors have all been rotated away before they could go */
    if (!succeeded && may_be_followed && !has_passed(moment, file->changed_ms, moment->settle_ms))
        return true;
    uint64_t until_ms = succeeded ? file->changed_ms : moment->now_ms;
    return undelivered->first_closed_ms <= until_ms ||
           has_time_within(&undelivered->open_ms, file->sent.since_ms, until_ms);
}

/* To remove every last file is to clean up the node, as many scripts do at their end. */
static bool has_any_file(const struct out_table *table)
{
    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&table->files, &position));)
        if (item->value && ((const struct out_file *)item->value)->type == ENTRY_FILE)
            return true;
    return false;
}

size_t out_choose_removals(struct out_table *table, const struct out_moment *moment)
{
    struct undelivered undelivered = list_undelivered(table, moment);
    /* The files of one checkpoint go together, so the first that has to stay holds up the rest. */
    uint64_t held_ms = undelivered.open_ms.failed || !has_any_file(table) ? 0 : UINT64_MAX;
    if (!moment->ending.ended_ms)
        held_ms = MIN_OF(held_ms, moment->now_ms - MIN_OF(out_settle_ms(moment), moment->now_ms));
    FOR_EACH_PENDING (file, table)
        if (!file->type && (file->stale || must_stay(table, file, &undelivered, moment)))
            held_ms = MIN_OF(held_ms, file->changed_ms - MIN_OF(DEATH_MS, file->changed_ms));
    size_t chosen = 0;
    FOR_EACH_PENDING (file, table) {
        file->fate = !file->type && file->changed_ms < held_ms ? OUT_REMOVE : OUT_WAIT;
        chosen += file->fate == OUT_REMOVE;
    }
    buf_free(&undelivered.open_ms);
    return chosen;
}
