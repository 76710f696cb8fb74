#include "stage/scratch/output_files.h"

#include "base/text.h"
#include "os/io.h"
#include "os/node/free_space.h"
#include "os/platform.h"
#include "os/thread.h"
#include "stage/publish/receipt.h"
#include "stage/publish/stage_summary.h"
#include "tree/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHUNK_BYTES (1 << 20)

struct output_files {
    const struct staged_copy *copy;
    int cpus;
    struct own_path data; /* the folder with the members */
    struct tree *tree;
    struct tree_list list;
    uint8_t *matches; /* enum manifest_match, for each entry */
    /* Without a manifest, as for a stream, only their time tells output from members. */
    bool has_manifest;
    int64_t taken_ns;
    char top[PATH_NAME_MAX_BYTES + 1];
};

static int list_copy(struct output_files *files, struct cursor manifest, struct error *err)
{
    int rc = tree_open(files->data.text, false, &files->tree, err);
    if (!rc)
        rc = tree_walk(files->data.text, &(struct walk_options){0}, &files->list, err);
    if (rc)
        return rc;
    if (!(files->matches = calloc(files->list.count + 1, 1)))
        return error_set(err, ERR_NOMEM, "cannot list %s", files->data.text);
    files->has_manifest =
        manifest_compare(manifest, &files->list, files->cpus, files->matches, &files->taken_ns);
    if (!files->has_manifest && manifest.left)
        return error_set(err, ERR_NOMEM, "cannot read %s", files->copy->receipt_path.text);
    return 0;
}

int output_files_find(const struct staged_copy *copy, int cpus, struct output_files **out,
                      struct error *err)
{
    *out = NULL;
    struct output_files *files = calloc(1, sizeof *files);
    if (!files)
        return error_set(err, ERR_NOMEM, "cannot list %s", copy->dir.text);
    files->data = own_path_in(copy->dir.text, copy->destination.folder);
    files->copy = copy;
    files->cpus = cpus;

    struct receipts receipts;
    struct cursor manifest = {0};
    int rc = receipts_load(copy->receipt_path.text, &receipts, err);
    if (!rc && receipts.count) {
        manifest = receipts.items[0].manifest;
        memcpy(files->top, receipts.items[0].result.top, sizeof files->top);
    }
    bool written = !rc && (manifest_check(files->data.text, manifest, cpus) & ~MANIFEST_MISSING);
    if (written)
        rc = list_copy(files, manifest, err);
    receipts_free(&receipts);
    if (written && !rc)
        *out = files;
    else
        output_files_free(files);
    return rc;
}

void output_files_free(struct output_files *files)
{
    if (!files)
        return;
    tree_close(files->tree);
    tree_list_free(&files->list);
    free(files->matches);
    free(files);
}

static bool is_output(const struct output_files *files, size_t index,
                      const struct output_delivery *delivery)
{
    const struct tree_entry *entry = &files->list.entries[index];
    enum manifest_match match = files->matches[index];
    if (entry->type == ENTRY_DIR || entry->type == ENTRY_OTHER || match == MANIFEST_AS_STAGED)
        return false;
    if (!files->has_manifest)
        return entry->ctime_ns >= delivery->since_ns;
    /* An old unlisted file came in a folder that was moved here. An old member was cut by a crash.
     */
    if (entry->ctime_ns < files->taken_ns)
        return match == MANIFEST_UNLISTED;
    return delivery->last || entry->ctime_ns >= delivery->since_ns;
}

/* A place that could not be listed may hold output, unless the source itself shut it. */
static const struct tree_skip *unlisted_folder(const struct output_files *files,
                                               const struct output_delivery *delivery)
{
    const struct tree_list *list = &files->list;
    int64_t staged_ns = files->has_manifest ? files->taken_ns : delivery->since_ns;
    for (const struct tree_skip *skip = list->skipped; skip < list->skipped + list->skipped_count;
         skip++) {
        if (skip->cause != SKIP_FAULT)
            continue;
        const struct tree_entry *folder = tree_list_find(list, skip->path);
        if (!folder)
            folder = tree_list_find(
                list, own_path("%.*s", (int)path_dir_len(skip->path), skip->path).text);
        if (skip->sys != EACCES || !folder || folder->ctime_ns >= staged_ns)
            return skip;
    }
    return NULL;
}

static bool has_output(const struct output_files *files, const struct output_delivery *delivery)
{
    for (size_t i = 0; i < files->list.count; i++)
        if (is_output(files, i, delivery))
            return true;
    return false;
}

bool output_files_wait(const struct output_files *files, const struct output_delivery *delivery)
{
    return has_output(files, delivery) || unlisted_folder(files, delivery);
}

enum file_state {
    FILE_STAYS,
    FILE_DUE,
    FILE_ARRIVED,
};

/* One delivery under way. */
struct delivery_run {
    struct output_files *files;
    const struct output_delivery *delivery;
    _Atomic uint8_t *states; /* enum file_state, for each entry */
    size_t cut; /* of each path: the data set's top folder, if all the output lies in it */
    mode_t mode;
    struct own_path dir; /* "" until it is made */
    struct tree *tree;
    _Atomic uint64_t count, bytes;
    struct error_latch failure;
};

static void choose(struct delivery_run *run)
{
    const struct output_files *files = run->files;
    const struct tree_entry *top = *files->top ? tree_list_find(&files->list, files->top) : NULL;
    const char *next = NULL; /* the nearest chosen entry after this one */
    for (size_t i = files->list.count; i--;) {
        const struct tree_entry *entry = &files->list.entries[i];
        if (!is_output(files, i, run->delivery) && !(next && path_within(next, entry->path)))
            continue;
        run->states[i] = FILE_DUE;
        next = entry->path;
        if (top && (top->type != ENTRY_DIR || !path_within(next, top->path)))
            top = NULL;
    }
    if (top) {
        run->states[top - files->list.entries] = FILE_STAYS;
        run->cut = strlen(top->path) + 1;
    }
    run->mode = ((top ? top : &files->list.root)->mode & 0777) | S_IRWXU;
}

static bool lies_in_copy(const char *folder, const struct staged_copy *copy)
{
    char real[PATH_MAX], dir[PATH_MAX];
    return realpath(folder, real) && realpath(copy->dir.text, dir) && path_within(real, dir);
}

/* NAME-output, in a job NAME-output-JOB-HOST, and where that is taken -2, -3 and so on. */
static int make_new_folder(struct delivery_run *run, struct error *err)
{
    const struct output_delivery *delivery = run->delivery;
    const struct staged_copy *copy = run->files->copy;
    if (*delivery->folder != '/' || lies_in_copy(delivery->folder, copy))
        return error_set(err, ERR_REFUSED, "its user was started in no folder that will last");

    char host[64];
    liveness_host_name(host, sizeof host);
    struct own_path name =
        own_path("%.*s-output", (int)(strrchr(copy->id, '-') - copy->id), copy->id);
    struct own_path stem = own_path_in(delivery->folder, name.text);
    if (delivery->job)
        stem = own_path("%s-%" PRIu64 "-%s", own_path_in(delivery->folder, name.text).text,
                        delivery->job, host);
    struct own_path path = stem;
    for (size_t number = 2; mkdir(path.text, run->mode); number++) {
        if (errno != EEXIST)
            return error_sys(err, errno, "cannot write in %s", delivery->folder);
        path = own_path("%s-%zu", stem.text, number);
    }
    run->dir = path;
    return 0;
}

static int make_subfolders(const struct delivery_run *run, struct error *err)
{
    const struct tree_list *list = &run->files->list;
    struct tree_writer *writer = NULL;
    int rc = tree_writer_new(run->tree, &writer, err);
    for (size_t i = 0; !rc && i < list->count; i++) {
        const struct tree_entry *entry = &list->entries[i];
        if (run->states[i] && entry->type == ENTRY_DIR)
            rc = tree_make_dir(writer, entry->path + run->cut, entry->mode | S_IRWXU, TREE_NO_MTIME,
                               err);
    }
    tree_writer_free(writer);
    return rc;
}

/* Stops at the size that was listed, since another job may keep a shared file growing. */
static int copy_content(int fd, const struct tree_entry *entry, struct tree_file *file,
                        struct error *err)
{
    size_t room = (size_t)MIN_OF(entry->size, CHUNK_BYTES);
    uint8_t *chunk = malloc(room + 1);
    int rc = chunk ? 0 : error_set(err, ERR_NOMEM, "cannot read %s", entry->path);
    for (uint64_t at = 0; !rc && at < entry->size; at += room) {
        ssize_t got = io_read(fd, chunk, (size_t)MIN_OF(room, entry->size - at));
        rc = got < 0 ? error_sys(err, errno, "cannot read %s", entry->path)
                     : tree_file_write(file, at, chunk, (size_t)got, err);
        if ((size_t)got < room)
            break;
    }
    free(chunk);
    return rc;
}

/* A link that names another part of the output by its absolute path has to move with it. */
static struct own_path moved_target(const struct delivery_run *run, const struct tree_entry *link)
{
    const struct output_files *files = run->files;
    char real[PATH_MAX];
    const char *roots[] = {files->data.text, realpath(files->data.text, real)};
    for (size_t i = 0; i < COUNT_OF(roots) && roots[i]; i++) {
        if (!path_within(link->target, roots[i]))
            continue;
        struct own_path inside = own_path("%s", link->target + strlen(roots[i]));
        path_tidy(inside.text);
        const struct tree_entry *target = tree_list_find(&files->list, inside.text);
        if (!target || !run->states[target - files->list.entries])
            break;
        struct own_path way = own_path("%s", target->path + run->cut);
        for (const char *at = link->path + run->cut; (at = strchr(at, '/')); at++)
            way = own_path("../%s", own_path("%s", way.text).text);
        return way;
    }
    return own_path("%s", link->target);
}

static int copy_out(const struct delivery_run *run, const struct tree_entry *entry,
                    struct tree_writer *from, struct tree_writer *to, struct error *err)
{
    struct tree_put put = {.path = entry->path + run->cut,
                           .mode = entry->mode,
                           .mtime = {entry->mtime_s, entry->mtime_ns}};
    if (entry->type == ENTRY_SYMLINK)
        return tree_put_symlink(to, &put, moved_target(run, entry).text, err);

    int fd;
    struct tree_entry seen;
    struct tree_file *file;
    int rc = tree_open_file(from, entry->path, &fd, &seen, err);
    if (rc)
        return rc;
    if (!(rc = tree_file_begin(to, &put, &file, err))) {
        if ((rc = copy_content(fd, &seen, file, err)))
            tree_file_discard(to, file);
        else
            rc = tree_file_commit(to, file, &put, err);
    }
    io_close(&fd);
    return rc;
}

static bool rename_out(const struct delivery_run *run, const char *path)
{
    return !platform_rename_new(AT_FDCWD, own_path_in(run->files->data.text, path).text, AT_FDCWD,
                                own_path_in(run->dir.text, path + run->cut).text);
}

static int deliver_one(void *context, size_t index, struct error *err)
{
    struct delivery_run *run = context;
    const struct tree_entry *entry = &run->files->list.entries[index];
    if (!run->states[index] || entry->type == ENTRY_DIR)
        return 0;
    int rc = lock_confirm(run->files->copy->lock, err);
    if (rc)
        return rc;

    struct tree_writer *from = NULL, *to = NULL;
    bool shared = run->delivery->shared;
    if ((shared || entry->type == ENTRY_SYMLINK || !rename_out(run, entry->path)) &&
        !(rc = tree_writer_new(run->files->tree, &from, err)) &&
        !(rc = tree_writer_new(run->tree, &to, err)))
        rc = copy_out(run, entry, from, to, err);
    if (!rc) {
        run->states[index] = FILE_ARRIVED;
        run->count++;
        run->bytes += entry->size;
    } else if (err->sys != ENOENT || !shared) { /* those still at work may remove their files */
        error_latch_trip(&run->failure, err);
    }
    tree_writer_free(from);
    tree_writer_free(to);
    return 0;
}

static int compare_sizes(const void *a, const void *b)
{
    const struct tree_entry *const *x = a, *const *y = b;
    return ((*x)->size > (*y)->size) - ((*x)->size < (*y)->size);
}

/* A file that cannot fit takes the others' room while it tries. So those that are left go again,
 * one at a time and the smallest first, until one fails. */
static int deliver_what_fits(struct delivery_run *run, struct error *err)
{
    const struct tree_list *list = &run->files->list;
    const struct tree_entry **left = calloc(list->count, sizeof(const struct tree_entry *));
    if (!left)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        if (run->states[i] == FILE_DUE)
            left[count++] = &list->entries[i];
    qsort(left, count, sizeof(const struct tree_entry *), compare_sizes);

    int rc = 0;
    run->failure = (struct error_latch){0};
    for (size_t i = 0; !rc && i < count && !error_latch_tripped(&run->failure); i++)
        rc = deliver_one(run, (size_t)(left[i] - list->entries), err);
    free(left);
    return rc;
}

static int deliver_all(struct delivery_run *run, struct error *err)
{
    struct fs_info fs;
    int fd = open(run->dir.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool remote = fd >= 0 && !platform_fs_info(fd, &fs) && fs.kind == FS_SHARED;
    int threads = platform_io_threads(fd, run->files->cpus);
    io_close(&fd);

    int rc = tree_open(run->dir.text, false, &run->tree, err);
    if (!rc)
        rc = make_subfolders(run, err);
    if (!rc)
        rc = thread_team_each(threads, run->files->list.count, deliver_one, run, err);
    struct error first;
    if (!rc && error_latch_take(&run->failure, &first) && free_space_ran_out(&first))
        rc = deliver_what_fits(run, err);
    /* The servers may refuse late, and the originals are about to go. */
    return rc || !remote ? rc : platform_flush_fs(run->dir.text, err);
}

/* Removes what has arrived, and with `unlisted` whatever else was not staged: empty folders,
 * sockets. If any of it stays the receipt goes, for the copy is then not the source's. */
static void clear_away(struct output_files *files, const _Atomic uint8_t *states, bool unlisted)
{
    struct tree_writer *writer = NULL;
    struct error ignored;
    bool stays = tree_writer_new(files->tree, &writer, &ignored);
    for (size_t i = files->list.count; writer && i--;) {
        if (states[i] != FILE_ARRIVED && !(unlisted && files->matches[i] == MANIFEST_UNLISTED))
            continue;
        if (lock_confirm(files->copy->lock, &ignored))
            break;
        if (tree_remove(writer, &(struct tree_put){.path = files->list.entries[i].path}, &ignored))
            stays = true;
        files->matches[i] = MANIFEST_AS_STAGED;
    }
    tree_writer_free(writer);
    if (stays && unlisted)
        (void)unlink(files->copy->receipt_path.text);
}

static void announce(const struct delivery_run *run, struct progress *progress)
{
    bool shared = run->delivery->shared;
    progress_notice(progress, NOTICE_WARNING, "%s %s (%s) written in the staged data to %s%s",
                    shared ? "copied" : "moved", text_count_of(run->count, "file").text,
                    text_size(run->bytes).text, run->dir.text,
                    shared ? "; others still use that data, and may have written some of them"
                           : "");
}

int output_files_deliver(struct output_files *files, const struct output_delivery *delivery,
                         struct progress *progress, struct error *err)
{
    struct delivery_run run = {files, delivery, calloc(files->list.count + 1, sizeof *run.states)};
    if (!run.states)
        return error_set(err, ERR_NOMEM, "cannot list %s", files->data.text);
    int rc = 0;
    if (has_output(files, delivery)) {
        choose(&run);
        if (!(rc = make_new_folder(&run, err)))
            rc = deliver_all(&run, err);
    }
    bool safe = !rc;
    const struct tree_skip *skip = unlisted_folder(files, delivery);
    if (!rc && !(rc = error_latch_take(&run.failure, err)) && skip)
        rc = tree_skip_error(files->data.text, skip, err);
    if (safe && !delivery->shared)
        clear_away(files, run.states, !rc && delivery->last && files->has_manifest);

    struct error ignored;
    if (run.count)
        announce(&run, progress);
    else if (*run.dir.text)
        (void)publish_remove(delivery->folder, path_base(run.dir.text), &ignored);
    tree_close(run.tree);
    free(run.states);
    return rc;
}
