#include "stage/out/out_delivery.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "stage/out/out_likeness.h"
#include "stage/out/outbox.h"
#include "stage/publish/publish.h"
#include "sync/engine/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BOX_NAME "outbox"
#define UNREVEALED_NAME "unrevealed"
#define POINTER_MAX_BYTES 65536
#define NAMED_MAX 3 /* files that a warning is given for */

int out_delivery_open(struct out_delivery *delivery, struct error *err)
{
    static const char *const ours[] = {"/" OUT_CONFLICTS_NAME "/", "/" OUT_UNFINISHED_NAME "/",
                                       "/" OUT_REPLACED_NAME "/", "/" SELECTION_TRASH_NAME "/"};
    int rc = local_endpoint_new(delivery->cpus, NULL, &delivery->near, err);
    if (!rc)
        rc = out_endpoint_new(delivery->cpus, delivery->hideout.text, &delivery->far, err);
    if (!rc)
        rc = selection_new(NULL, SELECTION_NO_FILES, NULL, &delivery->selection, err);
    for (size_t i = 0; !rc && i < COUNT_OF(ours); i++)
        rc = selection_exclude(delivery->selection, ours[i], err);
    return rc;
}

void out_delivery_close(struct out_delivery *delivery)
{
    if (delivery->near)
        delivery->near->methods->free(delivery->near);
    out_endpoint_free(delivery->far);
    selection_free(delivery->selection);
    name_list_free(&delivery->torn);
    delivery->near = NULL;
    delivery->far = NULL;
    delivery->selection = NULL;
}

/* ---- One sync ---- */

/* The engine's remarks and hints are about hpcsync's command line. */
static void keep_first_failure(void *latch, enum notice_level level, const char *message,
                               const char *hint)
{
    (void)hint;
    struct error why;
    if (level != NOTICE_ERROR)
        return;
    error_record(&why, ERR_IO, 0, "%s", message);
    error_latch_trip(latch, &why);
}

/* `aside` is NULL, or the name of one of our own folders there. Fails only if the whole sync does;
 * every failure goes to `failures`. */
static int sync_with(struct out_delivery *delivery, struct sync_job job, const char *aside,
                     struct sync_outcome *outcome, struct error_latch *failures)
{
    struct own_path far =
        aside ? own_path("%s/%s/%s", delivery->dir.text, aside, delivery->label) : delivery->dir;
    struct own_path record =
        own_path("%s/%s%s", delivery->work, delivery->record, aside ? aside : "");
    struct progress progress = {.notify = keep_first_failure, .context = failures};
    struct error err;
    job.near = delivery->near;
    job.connect = out_endpoint_connect;
    job.context = delivery->far;
    job.far_dir = far.text;
    job.far_account = "";
    job.selection = delivery->selection;
    job.progress = &progress;
    job.record = record.text;
    job.no_trash = job.watching = true;
    job.max_delete = INT64_MAX;
    int rc = engine_run(&job, outcome, &err);
    if (rc)
        error_latch_trip(failures, &err);
    return rc;
}

/* For files whose writing nobody saw. */
static int list_as_found(struct out_table *table, uint64_t examine_ms, struct error *err)
{
    uint64_t now_ms = platform_now_ms();
    int rc = out_table_list(table, now_ms, err);
    FOR_EACH_PENDING (file, table)
        file->opened_ms = file->written_ms = 0;
    return rc ? rc : out_table_look(table, now_ms, examine_ms, err);
}

int out_delivery_fetch(struct out_delivery *delivery, struct error *err)
{
    struct sync_outcome outcome = {0};
    struct error_latch failures = {0};
    (void)sync_with(delivery, (struct sync_job){.near_dir = delivery->table->root, .to = SIDE_NEAR},
                    NULL, &outcome, &failures);
    sync_outcome_free(&outcome);
    if (error_latch_take(&failures, err) ||
        out_likeness_complete(delivery->table->root, delivery->dir.text, delivery->table->home,
                              delivery->cpus, err) ||
        list_as_found(delivery->table, 0, err))
        return err->code;
    FOR_EACH_PENDING (file, delivery->table)
        out_table_settle(delivery->table, file);
    out_table_tidy(delivery->table);
    return 0;
}

/* The engine reads no file that only one side has, and knows one only until its ctime changes. */
static bool is_as_recorded(const char *root, const struct row *row)
{
    if (row->hash_status[SIDE_NEAR])
        return row->hash[SIDE_NEAR] == row->base.hash;
    uint64_t size = row->state[SIDE_NEAR].size, hash = 0, at = 0;
    if (row->base.type != ENTRY_FILE || row->state[SIDE_NEAR].type != ENTRY_FILE ||
        size != row->base.size)
        return false;
    int fd = open(own_path_in(root, row->path).text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    void *chunk = malloc(CHUNK_BYTES);
    for (ssize_t got; fd >= 0 && chunk && (got = io_read(fd, chunk, CHUNK_BYTES)) > 0; at += got)
        hash += content_hash(at, chunk, (size_t)got);
    free(chunk);
    io_close(&fd);
    return !size || hash == row->base.hash;
}

/* Whether the destination, if it differs, has moved on since it had our version. */
static bool was_delivered(const char *root, const struct row *row, bool trust_record)
{
    return row && (row->action == ACTION_SAME ||
                   (trust_record && row->action == ACTION_KEEP &&
                    (row->reason == REASON_CHANGED_FAR || row->reason == REASON_MODE_FAR ||
                     (row->reason == REASON_DELETED_FAR &&
                      (row->base.type == ENTRY_DIR || is_as_recorded(root, row))))));
}

static bool has_lost_every_file(const struct table *rows)
{
    bool any = false;
    FOR_EACH_ROW (row, rows) {
        if (row->base.type == ENTRY_FILE && row->state[SIDE_FAR].type)
            return false;
        any |= row->base.type == ENTRY_FILE;
    }
    return any;
}

int out_delivery_resume(struct out_delivery *delivery, struct error *err)
{
    struct out_table *table = delivery->table;
    struct sync_outcome outcome = {0};
    struct error_latch failures = {0};
    bool trust_record =
        access(own_path_in(delivery->work, UNREVEALED_NAME).text, F_OK) && errno == ENOENT;
    delivery->unrevealed = !trust_record;
    int rc = list_as_found(table, UINT64_MAX, err);
    if (!rc) {
        struct sync_job job = {.near_dir = table->root, .to = SIDE_FAR, .compare_only = true};
        (void)sync_with(delivery, job, NULL, &outcome, &failures);
        rc = error_latch_take(&failures, err);
        table->disowned |= !rc && trust_record && has_lost_every_file(&outcome.table);
    }
    FOR_EACH_PENDING (file, table) {
        const struct row *row = rc ? NULL : table_find(&outcome.table, file->path);
        if (!file->database && was_delivered(table->root, row, trust_record))
            out_table_settle(table, file);
        else if (row && row->state[SIDE_FAR].type == ENTRY_FILE)
            file->sent.bytes = row->state[SIDE_FAR].size;
    }
    out_table_tidy(table);
    sync_outcome_free(&outcome);
    return rc;
}

/* ---- One batch: the pending files that have one fate ---- */

struct out_batch {
    struct out_delivery *delivery;
    enum out_fate fate;
    const char *aside; /* as for sync_with */
    struct own_path box;
    struct error_latch *failures;
    struct listing versions;
    struct sync_outcome outcome;
};

#define FOR_EACH_IN_BATCH(each, batch)                \
    FOR_EACH_PENDING (each, (batch)->delivery->table) \
        if ((each)->pending && (each)->fate == (batch)->fate)

static int mark_unrevealed(struct out_delivery *delivery, struct error *err)
{
    struct own_path mark = own_path_in(delivery->work, UNREVEALED_NAME);
    return mkdir(mark.text, 0700) && errno != EEXIST
               ? error_sys(err, errno, "cannot create %s", mark.text)
               : 0;
}

static int hide_new_folders(struct out_batch *batch, bool *any, struct error *err)
{
    struct out_endpoint *far = batch->delivery->far;
    FOR_EACH_IN_BATCH (file, batch) {
        const struct out_file *top = NULL;
        for (const struct out_file *up = file->folder; up; up = up->folder)
            top = up->sent.version ? top : up;
        if (top && !out_endpoint_hidden(far, top->path) && out_endpoint_hide(far, top->path, err))
            return err->code;
        *any |= top != NULL;
    }
    return *any ? mark_unrevealed(batch->delivery, err) : 0;
}

enum result {
    RESULT_ARRIVED,
    RESULT_LATER,
    RESULT_CONFLICT,
};

static enum result result_of(const struct out_batch *batch, const struct out_file *file)
{
    const struct row *row = table_find(&batch->outcome.table, file->path);
    if (!row || !row->in_scope || !row->done || row->action == ACTION_FAILED ||
        (row->action == ACTION_KEEP && row->reason == REASON_VANISHED))
        return RESULT_LATER;
    if (!file->type || row->action == ACTION_SEND || row->action == ACTION_SAME ||
        row->action == ACTION_MKDIR || row->action == ACTION_RESTAMP)
        return RESULT_ARRIVED; /* a file that someone else has changed is not ours to remove */
    for (const struct out_file *up = file->folder; up; up = up->folder)
        if (result_of(batch, up) == RESULT_LATER)
            return RESULT_LATER;
    return RESULT_CONFLICT;
}

static void spoil_incomplete(struct out_batch *batch)
{
    FOR_EACH_IN_BATCH (file, batch) {
        if (result_of(batch, file) != RESULT_LATER)
            continue;
        if (out_checkpoint_folder(file))
            out_endpoint_spoil(batch->delivery->far, file->path);
        if (file->bytes > CHUNK_BYTES)
            out_endpoint_discard(batch->delivery->far, file->path);
    }
}

/* The engine takes the listing over, and a batch may be sent twice. */
static int send_versions(struct out_batch *batch, struct error *err)
{
    struct listing copy = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < batch->versions.count; i++)
        rc = listing_add(&copy, batch->versions.entries[i].path, &batch->versions.entries[i].state,
                         err);
    struct sync_job job = {
        .near_dir = batch->box.text, .versions = &copy, .to = SIDE_FAR, .delete_all = true};
    sync_outcome_free(&batch->outcome);
    if (!rc && sync_with(batch->delivery, job, batch->aside, &batch->outcome, batch->failures))
        rc = error_latch_take(batch->failures, err);
    listing_free(&copy);
    if (!rc)
        spoil_incomplete(batch);
    return rc;
}

static void count_arrival(const struct out_batch *batch, const struct out_file *file)
{
    struct out_delivery *delivery = batch->delivery;
    if (file->type != ENTRY_FILE && file->type != ENTRY_SYMLINK)
        return;
    if (!batch->aside) {
        delivery->files += !file->counted;
        delivery->bytes += file->bytes - (file->counted ? file->sent.bytes : 0);
        return;
    }
    bool unfinished = !strcmp(batch->aside, OUT_UNFINISHED_NAME);
    uint64_t *count = unfinished ? &delivery->unfinished : &delivery->conflicts;
    if ((unfinished || !file->diverted) && (*count)++ < NAMED_MAX)
        progress_notice(delivery->progress, NOTICE_WARNING, "%s %s, so this one is in %s/%s/%s",
                        file->path,
                        !unfinished                 ? "was also written by someone else"
                        : delivery->table->disowned ? "is of a run whose results were removed"
                                                    : "may have been cut short",
                        delivery->shown, batch->aside, delivery->label);
}

/* Rotation goes by the mtimes of checkpoint folders, which would be those of their arrival. */
static void carry_folder_times(const struct out_batch *batch)
{
    struct out_delivery *delivery = batch->delivery;
    struct name_list folders = {0};
    FOR_EACH_IN_BATCH (file, batch) {
        for (struct out_file *up = file; up && up->dated_turn != delivery->turns; up = up->folder) {
            up->dated_turn = delivery->turns;
            if (up->type == ENTRY_DIR)
                name_list_add(&folders, up->path);
        }
    }
    out_likeness_copy_times(delivery->table->root, delivery->dir.text, &folders,
                            out_endpoint_threads(delivery->far));
    name_list_free(&folders);
}

/* What met a conflict keeps its fate, and the rest gets OUT_WAIT. */
static void take_results(struct out_batch *batch)
{
    struct out_delivery *delivery = batch->delivery;
    FOR_EACH_IN_BATCH (file, batch) {
        enum result result = result_of(batch, file);
        if (result == RESULT_LATER || (result == RESULT_CONFLICT && batch->aside))
            file->fate = OUT_WAIT;
        if (result != RESULT_ARRIVED || (!file->type && file->diverted && !batch->aside))
            continue;
        count_arrival(batch, file);
        file->counted = !batch->aside;
        file->diverted |= batch->aside != NULL;
        out_table_settle(delivery->table, file);
        for (struct out_file *up = file->folder; file->type && !batch->aside && up; up = up->folder)
            if (!up->sent.version)
                up->sent.version = up->version;
    }
}

static int send_batch(struct out_batch *batch, struct error *err)
{
    struct out_delivery *delivery = batch->delivery;
    bool hides = false, collided = false;
    int rc = publish_remove(delivery->work, BOX_NAME, err);
    if (!rc && batch->fate == OUT_SEND && !batch->aside)
        rc = hide_new_folders(batch, &hides, err);
    if (!rc)
        rc = outbox_fill(batch->box.text, delivery->table, batch->fate, &batch->versions, err);
    /* A file that is still stale could not be looked at. */
    FOR_EACH_PENDING (file, delivery->table)
        if ((file->missed || file->stale) && out_checkpoint_folder(file))
            out_endpoint_spoil(delivery->far, file->path);
    if (!rc && batch->versions.count)
        rc = send_versions(batch, err);
    if (!rc)
        rc = out_endpoint_reveal(delivery->far, &collided, err);
    FOR_EACH_PENDING (file, delivery->table) {
        delivery->unrevealed |= out_endpoint_is_spoiled(delivery->far, file->path);
        if (out_endpoint_is_spoiled(delivery->far, file->path) && file->fate == batch->fate)
            file->fate = OUT_WAIT;
        file->missed = false;
    }
    delivery->unrevealed |= hides && (rc || collided);
    out_endpoint_reset(delivery->far);
    if (hides && !delivery->unrevealed)
        (void)rmdir(own_path_in(delivery->work, UNREVEALED_NAME).text);
    if (!batch->aside)
        carry_folder_times(batch);
    if (!rc && !collided)
        take_results(batch);
    return rc;
}

/* Returns whether any of the batch still has its fate. */
static bool deliver(struct out_delivery *delivery, enum out_fate fate, const char *aside,
                    struct error_latch *failures)
{
    struct out_batch batch = {delivery, fate, aside, own_path_in(delivery->work, BOX_NAME),
                              failures};
    struct error err;
    bool any = false;
    FOR_EACH_IN_BATCH (file, &batch)
        any = true;
    if (!any)
        return false;
    delivery->turns++;
    bool failed = send_batch(&batch, &err);
    if (failed)
        error_latch_trip(failures, &err);
    (void)publish_remove(delivery->work, BOX_NAME, &err); /* or else before the next batch */
    listing_free(&batch.versions);
    sync_outcome_free(&batch.outcome);
    any = false;
    FOR_EACH_IN_BATCH (file, &batch) {
        file->fate = failed ? OUT_WAIT : file->fate;
        any = !failed;
    }
    return any;
}

/* What is left after one turn has met another node's new folder, or a conflict. */
static void send(struct out_delivery *delivery, struct error_latch *failures)
{
    if (!deliver(delivery, OUT_SEND, NULL, failures))
        return;
    FOR_EACH_PENDING (file, delivery->table)
        for (struct out_file *up = file->folder; file->fate == OUT_SEND && up; up = up->folder)
            up->sent.version = up->sent.version ? up->sent.version : up->version;
    if (deliver(delivery, OUT_SEND, NULL, failures))
        (void)deliver(delivery, OUT_SEND, OUT_CONFLICTS_NAME, failures);
}

static int copy_from(int to, const void *context)
{
    char block[1 << 16];
    ssize_t got;
    while ((got = io_read(*(const int *)context, block, sizeof block)) > 0)
        if (io_write(to, block, (size_t)got))
            return -1;
    return (int)got;
}

/* A run keeps two versions of a file at most. One that had itself shrunk may be the cut one, so it
 * does not take the other's place. */
static int keep_replaced(struct out_delivery *delivery, const struct out_file *file,
                         struct error *err)
{
    struct own_path folder =
        own_path(OUT_REPLACED_NAME "/%s%s", delivery->label, file->sent.shrank ? ".2" : "");
    struct own_path from = own_path_in(delivery->dir.text, file->path);
    struct own_path to = own_path("%s/%s/%s", delivery->dir.text, folder.text, file->path);
    struct stat st;
    if (lstat(from.text, &st))
        return errno == ENOENT || errno == ENOTDIR
                   ? 0
                   : error_sys(err, errno, "cannot look at %s", from.text);
    if (!S_ISREG(st.st_mode) || (uint64_t)st.st_size != file->sent.bytes)
        return 0; /* someone else's, which stays where it is */
    int rc = io_make_dirs(own_path_parent(to.text).text, 0700, err);
    if (!rc)
        (void)unlink(to.text);
    if (!rc && link(from.text, to.text)) {
        int fd = open(from.text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        rc = fd < 0 ? error_sys(err, errno, "cannot read %s", from.text)
                    : io_replace_file_by(to.text, copy_from, &fd, st.st_mode & 0777, err);
        io_close(&fd);
    }
    if (!rc && delivery->replaced++ < NAMED_MAX)
        progress_notice(delivery->progress, NOTICE_WARNING,
                        "%s has shrunk from %s to %s, so the earlier one is kept in %s/%s",
                        file->path, text_size(file->sent.bytes).text, text_size(file->bytes).text,
                        delivery->shown, folder.text);
    return rc;
}

/* A short file or a link may say which checkpoint is the latest. */
static bool goes_last(const struct out_file *file)
{
    return file->type && file->type != ENTRY_DIR && !file->has_entries &&
           file->bytes <= POINTER_MAX_BYTES && !file->log_name && !file->held &&
           (!file->folder || file->folder->sent.version);
}

static void send_in_order(struct out_delivery *delivery, struct error_latch *failures)
{
    struct out_table *table = delivery->table;
    FOR_EACH_PENDING (file, table) {
        struct error err;
        bool stuck = file->fate == OUT_SEND && file->shrinks && keep_replaced(delivery, file, &err);
        if (stuck)
            error_latch_trip(failures, &err);
        file->goes_last = file->fate == OUT_SEND && !stuck && goes_last(file);
        file->goes_first = file->fate == OUT_SEND && !file->goes_last;
        if (file->goes_last || stuck)
            file->fate = OUT_WAIT;
    }
    send(delivery, failures);
    bool behind = false;
    FOR_EACH_PENDING (file, table)
        behind |= file->goes_first && file->pending && !out_file_is_log(file) && !file->database;
    FOR_EACH_PENDING (file, table)
        if (file->goes_last && !(behind && file->names && file->sent.version))
            file->fate = OUT_SEND;
    send(delivery, failures);
}

static void note_torn(struct out_delivery *delivery)
{
    FOR_EACH_PENDING (file, delivery->table) {
        const struct out_file *folder = file->cut ? out_checkpoint_folder(file) : NULL;
        if (folder && !folder->sent.version && !name_list_has(&delivery->torn, folder->path))
            name_list_add(&delivery->torn, folder->path);
    }
}

int out_delivery_run(struct out_delivery *delivery, const struct out_moment *moment,
                     struct error *err)
{
    struct out_table *table = delivery->table;
    struct error_latch failures = {0};
    if (out_choose_files(table, moment)) {
        note_torn(delivery);
        send_in_order(delivery, &failures);
        (void)deliver(delivery, OUT_SET_ASIDE, OUT_UNFINISHED_NAME, &failures);
        out_table_tidy(table);
    }
    /* What was set aside was to be the successor of what the command removed. */
    bool removes = !error_latch_tripped(&failures) && !delivery->unfinished &&
                   out_choose_removals(table, moment);
    if ((removes || moment->ending.ended_ms) && out_endpoint_flush(delivery->far, err))
        error_latch_trip(&failures, err);
    else if (removes && deliver(delivery, OUT_REMOVE, NULL, &failures))
        (void)deliver(delivery, OUT_REMOVE, OUT_CONFLICTS_NAME, &failures);
    out_table_tidy(table);
    return error_latch_take(&failures, err);
}
