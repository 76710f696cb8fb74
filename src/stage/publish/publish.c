#include "stage/publish/publish.h"

#include "base/text.h"
#include "os/liveness.h"
#include "os/node/free_space.h"
#include "os/node/own_path.h"
#include "os/platform.h"
#include "stage/publish/manifest.h"
#include "stage/publish/merge.h"
#include "stage/publish/name_list.h"
#include "stage/publish/receipt.h"
#include "stage/publish/shard_set.h"
#include "tree/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Half of a temporary name, such as the walker passes over, tells whose it is. */
static struct own_path hidden_prefix(const struct destination *destination)
{
    return own_path(TREE_TEMP_PREFIX "%08" PRIx32, destination->tag);
}

/* Never the same twice, so a process whose lock was broken cannot write into the next one's. */
static struct own_path hidden_name(const struct destination *destination)
{
    return own_path("%s%08" PRIx32, hidden_prefix(destination).text, (uint32_t)platform_random());
}

uint32_t publish_tag(const char *name)
{
    return ((uint32_t)hash64(name, strlen(name)) & INT32_MAX) | 1;
}

/* A temporary name too, so that nobody packs or syncs it, but under a tag that no sweep has. */
static struct own_path lock_path(const struct destination *destination)
{
    return own_path("%s/" TREE_TEMP_PREFIX "ffffffff%08" PRIx32 ".lock", destination->root,
                    destination->tag);
}

struct view {
    struct tree *tree;
    struct tree_writer *writer;
};

static int view_open(struct view *view, const char *root, struct error *err)
{
    *view = (struct view){0};
    int rc = tree_open(root, false, &view->tree, err);
    return rc ? rc : tree_writer_new(view->tree, &view->writer, err);
}

static void view_close(struct view *view)
{
    tree_writer_free(view->writer);
    tree_close(view->tree);
}

int publish_remove(const char *root, const char *name, struct error *err)
{
    struct view view;
    int rc = view_open(&view, root, err);
    if (!rc)
        rc = tree_remove_all(view.writer, name, err);
    view_close(&view);
    return rc;
}

int publish_sweep(const struct destination *destination, struct error *err)
{
    struct name_list left;
    int rc = name_list_read(destination->root, hidden_prefix(destination).text, &left, err);
    for (size_t i = 0; !rc && i < left.count; i++)
        if (tree_is_temp_name(left.items[i]))
            rc = publish_remove(destination->root, left.items[i], err);
    name_list_free(&left);
    /* What a colleague left in a shared folder must not keep everyone else out. */
    return rc && err->sys != EACCES && err->sys != EPERM ? rc : 0;
}

int publish_take_over(const struct destination *destination, const struct lock_wait *wait,
                      struct lock **lock, struct error *err)
{
    *lock = NULL;
    if (access(destination->root, W_OK))
        return error_sys(err, errno, "cannot write in %s", destination->root);
    int rc = lock_take(lock_path(destination).text, wait, lock, err);
    return rc || !*lock ? rc : publish_sweep(destination, err);
}

bool publish_was_taken_over(const struct destination *destination, uid_t user)
{
    return lock_has_trace(lock_path(destination).text, user);
}

bool publish_has_leftovers(const struct destination *destination)
{
    struct name_list left;
    struct error ignored;
    bool found =
        !name_list_read(destination->root, hidden_prefix(destination).text, &left, &ignored) &&
        left.count;
    name_list_free(&left);
    return found;
}

int publish_withdraw(const struct destination *destination, struct error *err)
{
    struct own_path hidden = hidden_name(destination);
    struct view view;
    int rc = view_open(&view, destination->root, err);
    if (!rc) {
        /* The move fails if the folder is missing, and may on a disk that is full. */
        struct tree_put put = {.path = hidden.text};
        bool moved = !tree_move(view.writer, destination->folder, &put, err);
        rc = tree_remove_all(view.writer, moved ? hidden.text : destination->folder, err);
    }
    view_close(&view);
    return rc;
}

int publish_note(const struct destination *destination, const char *name, const struct buf *note,
                 struct error *err)
{
    if (note->failed)
        return error_set(err, ERR_NOMEM, "cannot write %s/%s", destination->root, name);

    /* Not TREE_ATOMIC, whose temporary name a sweep would not know. */
    struct own_path draft = hidden_name(destination);
    struct tree_put put = {
        .path = draft.text, .mode = 0666, .mtime = TREE_NO_MTIME, .route = TREE_DIRECT};
    struct view view;
    struct error ignored;
    int rc = view_open(&view, destination->root, err);
    if (!rc)
        rc = tree_put_file(view.writer, &put, note->data, note->len, err);
    if (!rc)
        rc = tree_move(view.writer, draft.text, &(struct tree_put){.path = name}, err);
    if (rc && view.writer)
        (void)tree_remove(view.writer, &put, &ignored);
    if (rc == ERR_IO) /* the draft has gone by the time that this is read */
        (void)error_sys(err, err->sys, "cannot write %s/%s", destination->root, name);
    view_close(&view);
    return rc;
}

static struct own_path receipts_path(const struct destination *destination)
{
    return own_path_in(destination->root, destination->receipts);
}

static unsigned check_receipt(const struct receipt *receipt, const char *dir,
                              const struct staging *staging)
{
    if (receipt->boot && receipt->boot != liveness_space().boot)
        return MANIFEST_UNKNOWN;
    return manifest_check(dir, receipt->manifest, staging->options.jobs);
}

int publish_find(const struct destination *destination, struct staged_source *staged,
                 unsigned *findings, struct error *err)
{
    staged->reused = false;
    *findings = MANIFEST_UNKNOWN;
    if (!staged->repeatable)
        return 0;
    struct own_path dir = own_path_in(destination->root, destination->folder);

    struct receipts receipts;
    int rc = receipts_load(receipts_path(destination).text, &receipts, err);
    for (size_t i = 0; !rc && i < receipts.count; i++) {
        const struct receipt *receipt = &receipts.items[i];
        if (!hash128_equal(receipt->fingerprint, staged->fingerprint))
            continue;
        *findings = check_receipt(receipt, dir.text, staged->staging);
        if (!(*findings & MANIFEST_HARMED) && !staged->staging->restage &&
            shard_set_take_results(staged, receipt->shards)) {
            staged->reused = true;
            staged->result = receipt->result;
            rc = staged_source_locate(staged, dir.text, err);
        }
    }
    receipts_free(&receipts);
    return rc;
}

/* One extraction, from the check of room to the receipt. */
struct publication {
    const struct destination *destination;
    struct staged_source *staged;
    struct own_path build, build_dir; /* the hidden name, and its path */
    struct own_path dir;              /* the path of the destination's folder */
    bool fresh;                       /* that folder is missing */
    struct free_space space;
    struct receipts older;
    struct written_files written;
    struct tree_list list;
};

static int check_space(struct publication *work, struct error *err)
{
    const struct source_size *need = &work->staged->size;
    int rc = staged_source_measure(work->staged, err);
    if (!rc)
        rc = free_space_measure(work->destination->root, &work->space, err);
    enum shortage shortage = rc ? SHORT_OF_NOTHING : free_space_judge(&work->space, need);
    if (!shortage)
        return rc;

    rc = error_set(err, ERR_IO, "no room in %s: %s", work->dir.text,
                   free_space_describe(&work->space, need).text);
    err->sys = ENOSPC;
    (void)error_hint(err, "%s, stage somewhere else, or take less with --include",
                     shortage == SHORT_OF_MEMORY ? "ask for more memory (--mem)" : "make room");
    return rc;
}

static int extract_guarded(struct publication *work, struct error *err)
{
    struct staged_source *staged = work->staged;
    struct memory_guard guard = {0};
    int rc = staged_source_open(staged, err);
    if (!rc)
        rc = memory_guard_start(&guard, work->build_dir.text, &work->space, &staged->size,
                                staged->staging->cancel, err);
    if (!rc)
        rc = staged_source_extract(staged, work->build_dir.text, work->dir.text, &work->written,
                                   err);
    if (memory_guard_stop(&guard)) {
        rc = error_set(err, ERR_REFUSED,
                       "no room in %s: it is in memory, and the data needs more than the %s that "
                       "the job can spare",
                       work->dir.text, text_size(work->space.memory_bytes).text);
        err->sys = ENOSPC;
        (void)error_hint(err, "ask for more memory (--mem), or stage somewhere else");
    }
    staged_source_suspend(staged);
    return rc;
}

/* An archive of a folder that was itself extracted into has a receipt, which would oust ours. */
static int drop_archived_receipts(const struct publication *work, struct error *err)
{
    if (!path_within(work->destination->receipts, work->destination->folder))
        return 0;
    struct own_path path = own_path_in(work->build_dir.text, RECEIPTS_NAME);
    struct stat st;
    if (lstat(path.text, &st))
        return errno == ENOENT ? 0 : error_sys(err, errno, "cannot look into %s", work->dir.text);

    struct receipts receipts = {0};
    int rc = S_ISREG(st.st_mode) ? receipts_load(path.text, &receipts, err) : 0;
    bool ours = rc == ERR_TOO_NEW || receipts.count;
    receipts_free(&receipts);
    if (rc == ERR_IO || rc == ERR_NOMEM)
        return rc;
    if (ours)
        return publish_remove(work->build_dir.text, RECEIPTS_NAME, err);
    (void)error_set(err, ERR_REFUSED, "the member " RECEIPTS_NAME " has the name of our notes");
    return error_hint(err, "leave it out with --exclude /" RECEIPTS_NAME);
}

/* Where storage or memory fails, the path is beside the point, and may be the hidden one, which has
 * gone by the time that the message is read. */
static int blame_folder(const struct publication *work, int rc, struct error *err)
{
    int sys = rc == ERR_IO ? err->sys : 0;
    if (rc == ERR_NOMEM || sys == ENOMEM || sys == EIO || sys == ENOSPC || sys == EDQUOT)
        error_record(err, rc, sys, "cannot complete %s", work->dir.text);
    return rc;
}

static int list_build(struct publication *work, struct error *err)
{
    const struct staging *staging = work->staged->staging;
    struct walk_options options = {
        .threads = free_space_is_local(&work->space.fs) ? staging->options.jobs : 0,
        .cancel = staging->cancel,
        .recall_file = written_files_index(&work->written) ? written_files_recall : NULL,
        .recall_state = &work->written,
    };
    int rc = tree_walk(work->build_dir.text, &options, &work->list, err);
    rc = blame_folder(work, rc, err);
    for (size_t i = 0; !rc && i < work->list.skipped_count; i++) {
        const struct tree_skip *skip = &work->list.skipped[i];
        if (skip->cause == SKIP_FAULT && skip->sys != EACCES) /* the archive's own modes */
            rc = tree_skip_error(work->dir.text, skip, err);
    }
    if (!rc && *staging->cancel)
        rc = error_set(err, ERR_CANCELLED, "stopped");
    return rc;
}

static int build(struct publication *work, struct error *err)
{
    /* What will be merged may be bound for folders that others cannot read. */
    if (mkdir(work->build_dir.text, work->fresh ? 0777 : 0700))
        return error_sys(err, errno, "cannot write in %s", work->destination->root);
    int rc = extract_guarded(work, err);
    if (!rc)
        rc = drop_archived_receipts(work, err);
    if (!rc)
        rc = list_build(work, err);
    written_files_free(&work->written);
    return rc;
}

/* When a source of this name, or a set that may have had it, was first extracted there, as far as
 * the receipts tell. */
static int64_t first_extracted_ns(const struct publication *work)
{
    int64_t first_ns = INT64_MAX;
    for (size_t i = 0; i < work->older.count; i++) {
        const struct receipt *older = &work->older.items[i];
        int64_t time_ns = manifest_time_ns(older->manifest);
        struct stat st;
        if (strcmp(older->name, work->staged->name) && !older->shards.left &&
            !work->staged->shard_count)
            continue;
        if (!time_ns && !stat(receipts_path(work->destination).text, &st))
            time_ns = (int64_t)((uint64_t)st.st_mtime * 1000000000);
        first_ns = MIN_OF(first_ns, time_ns);
    }
    return first_ns;
}

static int merge_and_keep_edits(const struct publication *work, struct error *err)
{
    const struct destination *destination = work->destination;
    char date[32];
    (void)strftime(date, sizeof date, "%Y%m%d-%H%M%S",
                   gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    struct own_path folder = own_path("%s%s" RECEIPTS_NAME "-edits/%s-%ld", destination->folder,
                                      *destination->folder ? "/" : "", date, (long)getpid());
    struct merge_edits edits = {first_extracted_ns(work), folder.text};
    int rc = merge_tree(destination->root, work->build.text, destination->folder, &work->list,
                        &edits, err);
    if (!rc)
        rc = merge_retire(destination->root, destination->folder, &work->list, work->staged->origin,
                          &work->older, &edits, err);
    if (edits.count)
        progress_notice(
            work->staged->staging->progress, NOTICE_WARNING,
            "moved %s, edited since the last extraction or no longer in the source, to %s",
            text_count_of(edits.count, "file").text,
            own_path_in(destination->root, folder.text).text);
    return rc;
}

static int move_into_place(const struct publication *work, struct error *err)
{
    const struct destination *destination = work->destination;
    if (work->fresh) {
        struct tree_entry nothing = {.type = ENTRY_NONE};
        struct tree_put put = {.path = destination->folder, .expected = &nothing};
        struct view view;
        int rc = view_open(&view, destination->root, err);
        if (!rc)
            rc = tree_move(view.writer, work->build.text, &put, err);
        view_close(&view);
        if (!rc || access(work->dir.text, F_OK)) /* else someone has made it meanwhile */
            return rc;
    }
    return merge_and_keep_edits(work, err);
}

static bool is_superseded(const struct publication *work, const struct receipt *older)
{
    /* That of a larger selection stays, for merge_retire to know its files by. */
    bool is_larger = older->origin != work->staged->origin && older->size.inodes > work->list.count;
    return hash128_equal(older->fingerprint, work->staged->fingerprint) ||
           (!is_larger && !strcmp(older->name, work->staged->name) &&
            (check_receipt(older, work->dir.text, work->staged->staging) & MANIFEST_HARMED));
}

static int write_receipt(const struct publication *work, const struct lock *lock, struct error *err)
{
    const struct staged_source *staged = work->staged;
    const struct source_result *result = &staged->result;
    struct buf manifest = {0}, shards = {0}, file = {0};
    shard_set_put_results(staged, &shards);
    /* On shared storage a receipt outlives this node, so it must not get there before the data. */
    int rc = work->space.fs.kind == FS_SHARED ? platform_flush_fs(work->dir.text, err) : 0;
    if (!rc)
        rc = manifest_write(work->dir.text, &work->list, work->destination->root,
                            staged->staging->options.jobs, &manifest, err);
    if (!rc)
        rc = lock_confirm(lock, err);
    if (!rc) {
        struct receipt receipt = {
            .fingerprint = staged->fingerprint,
            .name = staged->name,
            .origin = staged->origin,
            .boot = free_space_is_local(&work->space.fs) ? liveness_space().boot : 0,
            .size = {.bytes = staged->size.exact ? staged->size.bytes : result->bytes,
                     .inodes = work->list.count},
            .result = *result,
            .manifest = cursor_over(manifest.data, manifest.len),
            .shards = cursor_over(shards.data, shards.len),
        };
        receipts_put_start(&file);
        receipts_put(&file, &receipt);
        for (size_t i = 0; i < MIN_OF(work->older.count, RECEIPTS_MAX - 1); i++)
            if (!is_superseded(work, &work->older.items[i]))
                receipts_put(&file, &work->older.items[i]);
        receipts_put_end(&file);
        rc = publish_note(work->destination, work->destination->receipts, &file, err);
    }
    buf_free(&manifest);
    buf_free(&shards);
    buf_free(&file);
    return rc;
}

/* The data is whole by now, so a failure here costs only its reuse. */
static void finish(const struct publication *work, const struct lock *lock)
{
    const struct staged_source *staged = work->staged;
    struct progress *progress = staged->staging->progress;
    struct error err;
    if (staged->repeatable && !staged->result.damaged && write_receipt(work, lock, &err))
        progress_notice(progress, NOTICE_WARNING, "%s; %s is complete, but will not be reused",
                        err.message, work->dir.text);

    struct source_size size = {.bytes = staged->result.bytes, .inodes = work->list.count};
    if (free_space_memory_cost(&size) > work->space.memory_bytes / 2)
        progress_notice(progress, NOTICE_WARNING,
                        "%s is in memory, and takes %s of the %s that the job could spare",
                        work->dir.text, text_size(free_space_memory_cost(&size)).text,
                        text_size(work->space.memory_bytes).text);
}

static int run(struct publication *work, const struct lock *lock, struct error *err)
{
    const struct destination *destination = work->destination;
    int rc = receipts_load(receipts_path(destination).text, &work->older, err);
    if (!rc)
        rc = check_space(work, err);
    if (rc)
        return rc;

    rc = build(work, err);
    if (!rc)
        rc = lock_confirm(lock, err);
    if (!rc)
        rc = blame_folder(work, move_into_place(work, err), err);
    /* Whoever took over has swept our work away, which is the real cause. */
    if (rc && rc != ERR_CANCELLED && lock_confirm(lock, err))
        rc = err->code;

    struct error not_removed;
    if (publish_remove(destination->root, work->build.text, &not_removed))
        progress_notice(work->staged->staging->progress, NOTICE_WARNING, "%s", not_removed.message);
    if (rc)
        return rc;
    finish(work, lock);
    return staged_source_locate(work->staged, work->dir.text, err);
}

int publish(const struct destination *destination, const struct lock *lock,
            struct staged_source *staged, struct error *err)
{
    struct publication work = {
        .destination = destination,
        .staged = staged,
        .written = {PTHREAD_MUTEX_INITIALIZER},
        .build = hidden_name(destination),
        .dir = own_path_in(destination->root, destination->folder),
    };
    work.build_dir = own_path_in(destination->root, work.build.text);
    work.fresh = access(work.dir.text, F_OK);

    int rc = run(&work, lock, err);
    tree_list_free(&work.list);
    receipts_free(&work.older);
    return rc;
}
