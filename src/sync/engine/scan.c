/* Finds out what stands on both sides, and lines it up with the record. */
#include "base/hash.h"
#include "base/path.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/liveness.h"
#include "os/thread.h"
#include "sync/engine/run.h"
#include "sync/engine/withheld.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static uint64_t text_hash(const char *text)
{
    return hash64(text, strlen(text));
}

/* Two syncs with one key have one record, whose lock keeps them apart. */
static uint64_t resume_key(const struct sync_job *job)
{
    return hash_pair(hash_pair(liveness_space().host, text_hash(job->near_dir)),
                     hash_pair(text_hash(job->far_account), text_hash(job->far_dir)));
}

struct near_scan {
    struct run *run;
    struct listing *listing;
    int rc;
    struct error err;
};

static void *scan_near(void *context)
{
    struct near_scan *scan = context;
    struct run *run = scan->run;
    struct endpoint *near = run->ends[SIDE_NEAR];
    scan->rc = near->methods->scan(near, run->job->selection, NULL, scan->listing, &scan->err);
    if (scan->rc)
        run_blame(run, SIDE_NEAR, &scan->err);
    return NULL;
}

/* With a `scan`, the near side is listed while we log in. */
static int open_ends(struct run *run, struct path_list trusted, struct near_scan *scan,
                     struct error *err)
{
    const struct sync_job *job = run->job;
    struct endpoint_root root = {job->near_dir, trusted.items, trusted.count, resume_key(job)};
    root.follows_files = !job->is_project && run->from == SIDE_NEAR;
    if (job->near->methods->open(job->near, &root, err))
        return run_blame(run, SIDE_NEAR, err);
    run->ends[SIDE_NEAR] = job->near;

    pthread_t thread;
    bool threaded = scan && !thread_start(&thread, scan_near, scan, err);
    root.dir = job->far_dir;
    root.follows_files = !job->is_project && run->from == SIDE_FAR;
    int rc = job->connect(job->context, &root, &run->ends[SIDE_FAR], err);
    if (threaded)
        pthread_join(thread, NULL);
    else if (scan && !rc)
        scan_near(scan);
    return rc;
}

static int connect_ends(struct run *run, struct near_scan *scan, struct error *err)
{
    struct path_list named = run->job->named;
    const char **trusted = malloc((named.count + run->followed.count + 1) * sizeof *trusted);
    if (!trusted)
        return error_set(err, ERR_NOMEM, "cannot start the sync");
    size_t count = 0, position = 0;
    for (; count < named.count; count++)
        trusted[count] = named.items[count];
    for (const struct strmap_item *item; (item = strmap_next(&run->followed, &position));)
        trusted[count++] = item->key;
    int rc = open_ends(run, (struct path_list){trusted, count}, scan, err);
    free(trusted);
    return rc;
}

static int open_record(struct run *run, struct error *err)
{
    const struct sync_job *job = run->job;
    if (job->record)
        return record_open_at(job->record, !job->dry_run && !job->compare_only, job->progress,
                              run->table, &run->record, err);
    char *far = text_format("%s:%s", job->far_account, run->ends[SIDE_FAR]->root);
    if (!far)
        return error_set(err, ERR_NOMEM, "cannot open the sync record");
    int rc = record_open(job->near->root, far, !job->dry_run && !job->compare_only, job->progress,
                         run->table, &run->record, err);
    run->first_sync = !run->table->count;
    bool whole = !job->named.count || job->named.root;
    if (!rc && run->first_sync)
        rc = scope_check_first_pull(run, far, err);
    if (!rc && (whole || run->first_sync))
        record_set_whole(run->record, whole);
    free(far);
    return rc;
}

static int is_selected(const struct run *run, const char *path, uint8_t type, bool *selected,
                       struct error *err)
{
    enum verdict verdict;
    int rc = selection_test(run->job->selection, path, type == ENTRY_DIR, &verdict, NULL, err);
    *selected = !rc && (verdict == VERDICT_SELECTED ||
                        (verdict == VERDICT_ON_THE_WAY && type == ENTRY_DIR));
    /* A folder that is shut to us hides its rules too, and the scan has reported it. */
    return rc == ERR_IO && (err->sys == EACCES || run->near_faults) ? 0 : rc;
}

static int is_gone_from_near(const struct run *run, const struct row *row, bool *gone,
                             struct error *err)
{
    char *full = path_join(run->job->near->root, row->path);
    if (!full)
        return error_set(err, ERR_NOMEM, "cannot look at %s", row->path);
    struct stat st;
    *gone = lstat(full, &st) && (errno == ENOENT || errno == ENOTDIR);
    free(full);
    return 0;
}

static int is_row_selected(const struct run *run, const struct row *row, bool *selected,
                           struct error *err)
{
    uint8_t type = row->state[row->state[SIDE_FAR].type ? SIDE_FAR : SIDE_NEAR].type;
    /* What was recorded as a link counts as a folder once a PATH leads through it. */
    if (type == ENTRY_SYMLINK && selection_leads_to_named(run->job->selection, row->path))
        type = ENTRY_DIR;
    int rc = is_selected(run, row->path, type, selected, err);
    if (rc || *selected || !row->base.tracked || run->to != SIDE_FAR)
        return rc;
    /* A file that git tracked in spite of .gitignore is ignored once it has left the branch, and
     * would never be removed there. */
    bool gone = false;
    rc = is_gone_from_near(run, row, &gone, err);
    if (!rc && gone)
        rc = selection_exempt(run->job->selection, row->path, err);
    return rc ? rc : is_selected(run, row->path, type, selected, err);
}

/* A recorded path that is selected, and that the near scan did not find, is gone from there. Or
 * else the scan is outdated: during our login, another sync has sent a file that was made since. */
static int note_near_departures(struct run *run, bool *outdated, struct error *err)
{
    FOR_EACH_ROW (row, run->table) {
        bool selected = false, gone = true;
        if (!row->in_scope && is_row_selected(run, row, &selected, err))
            return err->code;
        if (!selected)
            continue;
        if (path_state_has_contents(&row->state[SIDE_NEAR]) &&
            is_gone_from_near(run, row, &gone, err))
            return err->code;
        *outdated |= !gone;
        row->in_scope = true;
        row_set_state(row, SIDE_NEAR, &(struct path_state){0});
    }
    return 0;
}

/* Listings are sorted, so an entry's folder is the last one listed, is above that, or was left out
 * as known. */
static bool folder_is_listed(const struct run *run, const struct listing *far,
                             const char *last_folder, const char *path)
{
    size_t len = path_dir_len(path);
    if (!len ||
        (!strncmp(last_folder, path, len) && (!last_folder[len] || last_folder[len] == '/')))
        return true;
    const struct row *row = table_find_prefix(run->table, path, len);
    return row && row->state[SIDE_FAR].type == ENTRY_DIR && far->omitted[listing_bucket(row->path)];
}

/* The far end has no say in what is selected. Nor may it skip folders: each one that the rules
 * enter costs memory here. */
static int drop_unselected(const struct run *run, struct listing *far, struct error *err)
{
    const char *last_folder = "";
    size_t kept = 0;
    for (size_t i = 0; i < far->count; i++) {
        const struct listed *entry = &far->entries[i];
        bool selected = false;
        if (folder_is_listed(run, far, last_folder, entry->path) &&
            is_selected(run, entry->path, entry->state.type, &selected, err))
            return err->code;
        if (selected && entry->state.type == ENTRY_DIR)
            last_folder = entry->path;
        if (selected)
            far->entries[kept++] = *entry;
    }
    far->count = kept;
    return 0;
}

/* Keeps only the notes of a scan, since its entries take as much memory as the table does. */
static int merge(struct run *run, enum side side, struct listing *listing, struct error *err)
{
    int rc = table_merge(run->table, side, listing, err);
    for (size_t i = 0; !rc && i < listing->note_count; i++) {
        const struct note *note = &listing->notes[i];
        rc = listing_note(&run->outcome->notes[side], note->kind, note->path, note->message, err);
    }
    listing_free(listing);
    return rc;
}

/* The rules as the agent gets them: all that the near walk found, with no file left to read. */
static int freeze_selection(struct selection *selection, struct selection **out, struct error *err)
{
    struct buf encoded = {0};
    int rc = selection_encode(selection, &encoded, err);
    if (!rc && encoded.failed)
        rc = error_set(err, ERR_NOMEM, "cannot pass the rules on");
    struct cursor in = cursor_over(encoded.data, encoded.len);
    if (!rc)
        rc = selection_decode(&in, out, err);
    buf_free(&encoded);
    return rc;
}

static int scan_far(struct run *run, struct error *err)
{
    struct endpoint *far = run->ends[SIDE_FAR];
    struct listing listing = {0};
    struct listing_digest known = {0};
    FOR_EACH_ROW (row, run->table) {
        if (row->in_scope && row->state[SIDE_FAR].type)
            listing_digest_add(&known, row->path, &row->state[SIDE_FAR]);
    }
    struct selection *frozen = NULL;
    int rc = far->remote && far->computes ? 0 : freeze_selection(run->job->selection, &frozen, err);
    if (!rc && far->root_exists &&
        far->methods->scan(far, frozen ? frozen : run->job->selection, &known, &listing, err))
        rc = run_blame(run, SIDE_FAR, err);
    selection_free(frozen);
    if (!rc && far->remote)
        rc = drop_unselected(run, &listing, err);
    if (!rc)
        rc = merge(run, SIDE_FAR, &listing, err);
    listing_free(&listing);
    return rc;
}

static int take_near_scan(struct run *run, const struct near_scan *scan, bool *outdated,
                          struct error *err)
{
    if (scan->rc) {
        *err = scan->err;
        return scan->rc;
    }
    for (size_t i = 0; i < scan->listing->note_count; i++)
        run->near_faults |= scan->listing->notes[i].kind == NOTE_FAULT;
    if (merge(run, SIDE_NEAR, scan->listing, err))
        return err->code;
    return note_near_departures(run, outdated, err);
}

static int scan_all(struct run *run, struct near_scan *scan, struct error *err)
{
    bool outdated = false;
    int rc = take_near_scan(run, scan, &outdated, err);
    if (!rc && outdated && !run->near_faults) {
        listing_free(&run->outcome->notes[SIDE_NEAR]);
        scan_near(scan);
        rc = take_near_scan(run, scan, &outdated, err);
    }
    return rc ? rc : scan_far(run, err);
}

/* Lists the changed paths that may be selected, and their folders. */
static int list_changed(struct run *run, struct listing *paths, struct error *err)
{
    struct strmap seen = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < run->job->changed.count; i++) {
        const char *path = run->job->changed.items[i];
        const struct row *row = table_find(run->table, path);
        bool selected = row && row->base.tracked;
        for (uint8_t type = ENTRY_FILE; !rc && !selected && type <= ENTRY_DIR; type++)
            rc = is_selected(run, path, type, &selected, err);
        for (size_t len = strlen(path); !rc && selected && len; len--) {
            if ((path[len] && path[len] != '/') || strmap_find(&seen, path, len))
                continue;
            const struct strmap_item *item = strmap_add(&seen, path, len);
            rc = item ? listing_add(paths, item->key, &(struct path_state){0}, err)
                      : error_set(err, ERR_NOMEM, "cannot look at %s", path);
        }
    }
    strmap_free(&seen);
    listing_sort(paths);
    return rc;
}

static bool was_reported(const struct run *run, const char *path)
{
    for (size_t i = 0; i < run->job->changed.count; i++)
        if (!strcmp(run->job->changed.items[i], path))
            return true;
    return false;
}

/* Whether a look at this one path tells all there is to know. It does not for a folder that came
 * or went, a path that the rules treat specially, or a name that may stand for another there. */
static int look_suffices(struct run *run, const struct op looks[2], bool *suffices,
                         struct error *err)
{
    const char *path = looks[SIDE_NEAR].path;
    uint8_t near = looks[SIDE_NEAR].seen.type, far = looks[SIDE_FAR].seen.type;
    const struct row *row = table_find(run->table, path);
    *suffices = !looks[SIDE_NEAR].error && !looks[SIDE_FAR].error &&
                (!far || (row && row->state[SIDE_FAR].type));
    if (near == ENTRY_DIR || far == ENTRY_DIR) {
        *suffices &= near == far && !was_reported(run, path);
        return 0;
    }
    return *suffices && (near || far) ? is_selected(run, path, ENTRY_FILE, suffices, err) : 0;
}

static int take_looks(struct run *run, const struct batch *looks, enum side side,
                      struct listing *paths, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++)
        paths->entries[i].state = looks->ops[i].seen;
    return table_merge(run->table, side, paths, err);
}

/* For `watch`: looks at the changed paths alone, and sets run->partial_scan if that will do. */
static int scan_changed(struct run *run, struct error *err)
{
    struct listing paths = {0};
    struct batch looks[2] = {0};
    int rc = list_changed(run, &paths, err);
    bool suffices = paths.count <= BATCH_MAX_OPS;
    for (enum side side = SIDE_NEAR; !rc && suffices && side <= SIDE_FAR; side++) {
        for (size_t i = 0; i < paths.count; i++)
            batch_add(&looks[side], OP_STAT, paths.entries[i].path, 0);
        rc = run_execute(run, side, &looks[side], err);
    }
    for (size_t i = 0; !rc && suffices && i < paths.count; i++)
        rc = look_suffices(run, (struct op[]){looks[SIDE_NEAR].ops[i], looks[SIDE_FAR].ops[i]},
                           &suffices, err);
    for (enum side side = SIDE_NEAR; side <= SIDE_FAR; side++) {
        if (!rc && suffices)
            rc = take_looks(run, &looks[side], side, &paths, err);
        batch_free(&looks[side]);
    }
    run->partial_scan = suffices;
    listing_free(&paths);
    return rc;
}

static bool is_in_scope(const struct pass *pass, const struct row *row)
{
    (void)pass;
    return row->in_scope;
}

/* What lies behind a link is not there, and the link's own row is then a conflict. */
static void take_first_look(const struct pass *pass, struct row *row, const struct op *op)
{
    if (op->error && op->error->code != ERR_REFUSED)
        run_fail_on(pass->run, row, pass->side, op->error);
    else
        row_set_state(row, pass->side, op->error ? &(struct path_state){0} : &op->seen);
}

static int scan_versions(struct run *run, struct error *err)
{
    if (connect_ends(run, NULL, err) || open_record(run, err) ||
        table_merge(run->table, SIDE_NEAR, run->job->versions, err))
        return err->code;
    run->partial_scan = true;
    FOR_EACH_ROW (row, run->table) {
        row->base.sent_to[SIDE_FAR] = row->base.type != ENTRY_NONE;
        row->base.sent_to[SIDE_NEAR] = false;
    }
    return run_pass((struct pass){run, SIDE_FAR, is_in_scope, NULL, take_first_look}, err);
}

static int scan_once(struct run *run, bool *again, struct error *err)
{
    const struct sync_job *job = run->job;
    bool few = job->changed.count && job->changed.count <= BATCH_MAX_OPS;
    struct listing near = {0};
    struct near_scan scan = {run, &near};
    int rc = connect_ends(run, few ? NULL : &scan, err);
    if (!rc)
        rc = scope_check_roots(run, err);
    if (!rc)
        rc = open_record(run, err);
    if (!rc && few)
        rc = scan_changed(run, err);
    if (!rc && few && !run->partial_scan)
        scan_near(&scan);
    if (!rc && !run->partial_scan)
        rc = scan_all(run, &scan, err);
    listing_free(&near);
    return rc ? rc : links_settle(run, again, err);
}

int scan_run(struct run *run, struct error *err)
{
    if (run->job->versions)
        return scan_versions(run, err);
    bool again;
    int rc;
    while (!(rc = scan_once(run, &again, err)) && again) {
        record_close(run->record);
        run->record = NULL;
        run->near_faults = run->partial_scan = false;
        sync_outcome_free(run->outcome);
    }
    if (!rc)
        rc = scope_finish(run, err);
    return rc ? rc : withheld_settle(run, err);
}

static bool wants_look(const struct pass *pass, const struct row *row)
{
    (void)pass;
    return row->retry;
}

static void take_look(const struct pass *pass, struct row *row, const struct op *op)
{
    struct run *run = pass->run;
    enum side side = pass->side;
    if (op->error) {
        run_fail_on(run, row, side, op->error);
    } else if (side == run->from && run->job->versions && row->state[side].type &&
               !path_state_is_same_version(&row->state[side], &op->seen)) {
        row->action = ACTION_KEEP;
        row->reason = REASON_VANISHED;
        row->done = true;
        row->retry = false;
    } else if (side == run->from && row->state[side].type && !op->seen.type) {
        run_source_failed(run, row, &(struct error){.code = ERR_IO, .sys = ENOENT});
    } else {
        row->appeared |= side == run->to && !path_state_unchanged(&row->state[side], &op->seen);
        row_set_state(row, side, &op->seen);
        if (row->hash_status[side] == HASH_RACY)
            row->hash_status[side] = HASH_UNKNOWN;
    }
}

int scan_again(struct run *run, struct error *err)
{
    for (enum side side = SIDE_NEAR; side <= SIDE_FAR; side++)
        if (run_pass((struct pass){run, side, wants_look, NULL, take_look}, err))
            return err->code;
    FOR_EACH_ROW (row, run->table)
        row->retry = false;
    return 0;
}
