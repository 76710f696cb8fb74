/* A frozen file is a hard link to the previous job's if that is equal and untouched. Otherwise it
 * is a copy of the live one, checked against the laptop's hash: so a push from elsewhere, or an
 * editor on the cluster, can make a submission fail but never change it. */
#include "sync/endpoint/slurm/job_freeze.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/thread.h"
#include "tree/ignore/selection.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FILES_AT_A_TIME 64
/* With more to link than this, a folder that is there only for its README is linked whole. */
#define LINKS_MAX 1000

struct freezing {
    struct job_store *store;
    const char *folder, *previous;
    struct job_files *files, previous_files;
    struct job_words log_patterns;
};

uint64_t job_freeze_mark(const struct tree_entry *entry)
{
    return hash_pair(hash_pair(entry->size, entry->inode),
                     hash_pair(entry->mtime_s, entry->mtime_ns));
}

int job_freeze_read(const char *path, struct tree_file *copy, uint64_t *hash,
                    struct tree_entry *seen, struct error *err)
{
    int fd = io_open_at(AT_FDCWD, path, O_NONBLOCK);
    struct stat st;
    if (fd < 0 || fstat(fd, &st)) {
        int rc = error_sys(err, errno, "cannot open %s", path);
        io_close(&fd);
        return rc;
    }
    tree_entry_from_stat(seen, &st);
    uint8_t *chunk = malloc(MIN_OF(seen->size, CHUNK_BYTES) + 1);
    int rc = chunk ? 0 : error_set(err, ERR_NOMEM, "cannot read %s", path);
    *hash = 0;
    for (uint64_t at = 0; !rc && at < seen->size; at += CHUNK_BYTES) {
        ssize_t got = io_pread(fd, chunk, MIN_OF(seen->size - at, CHUNK_BYTES), at);
        if (got < 0)
            rc = error_sys(err, errno, "cannot read %s", path);
        else
            *hash += content_hash(at, chunk, got);
        if (!rc && copy)
            rc = tree_file_write(copy, at, chunk, got, err);
    }
    free(chunk);
    io_close(&fd);
    return rc;
}

/* ---- What else the live folder has ---- */

static bool may_share(const struct freezing *freezing, const char *path, bool is_dir)
{
    const char *name = path_base(path);
    if (text_lists(".git " SELECTION_JOBS_NAME " " SELECTION_TRASH_NAME " " JOB_NOTES_NAME, ' ',
                   name) ||
        tree_is_temp_name(name) || cache_pattern(name, is_dir))
        return false;
    bool is_log = !is_dir && !fnmatch("slurm-[0-9]*.out", name, 0);
    for (size_t i = 0; i < freezing->log_patterns.count && !is_dir; i++)
        is_log |= !fnmatch(freezing->log_patterns.items[i], path, FNM_PATHNAME);
    /* Python takes bytecode that lies where its source was. */
    return !is_log && !text_ends_with(name, ".pyc");
}

static int list_others(struct freezing *freezing, const char *dir, struct job_files *others,
                       struct error *err)
{
    const char *full = job_store_text(freezing->store, "%s/%s", freezing->store->root, dir);
    DIR *listing = opendir(full);
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? 0
                                                   : error_sys(err, errno, "cannot list %s", full);
    struct buf path = {0};
    for (const struct dirent *item; (errno = 0, item = readdir(listing));) {
        buf_clear(&path);
        buf_printf(&path, "%s%s%s", dir, *dir ? "/" : "", item->d_name);
        others->failed |= !buf_text(&path);
        if (others->failed || path_fault(buf_text(&path)) ||
            job_files_find(freezing->files, buf_text(&path)))
            continue;
        struct stat st;
        bool is_dir = item->d_type == DT_DIR ||
                      (item->d_type != DT_REG && !fstatat(dirfd(listing), item->d_name, &st, 0) &&
                       S_ISDIR(st.st_mode));
        if (may_share(freezing, buf_text(&path), is_dir))
            job_files_add(others,
                          &(struct job_file){buf_text(&path), .mode = is_dir, .kind = JOB_SHARED});
    }
    int rc = errno ? error_sys(err, errno, "cannot list %s", full) : 0;
    buf_free(&path);
    closedir(listing);
    return rc;
}

bool job_freeze_is_placeholder(const char *path)
{
    const char *name = path_base(path);
    return text_lists(".gitignore .gitkeep .keep", ' ', name) || text_starts_with(name, "README");
}

/* Turns the folder at `index` into a link, if all that the laptop has in it is placeholders. */
static bool share_whole(struct job_files *files, size_t index)
{
    size_t end = index + 1;
    for (; end < files->count && path_within(files->items[end].path, files->items[index].path);
         end++) {
        if (files->items[end].kind != JOB_DIR && !job_freeze_is_placeholder(files->items[end].path))
            return false;
    }
    while (--end > index)
        files->items[end].kind = JOB_GONE;
    files->items[index].kind = JOB_SHARED;
    return true;
}

static int find_shared(struct freezing *freezing, struct error *err)
{
    struct job_files *files = freezing->files, others = {0};
    int rc = list_others(freezing, "", &others, err);
    for (size_t i = 0; !rc && i < files->count; i++) {
        size_t before = others.count;
        if (files->items[i].kind == JOB_DIR || files->items[i].kind == JOB_GONE_DIR)
            rc = list_others(freezing, files->items[i].path, &others, err);
        if (others.count - before > LINKS_MAX && share_whole(files, i))
            others.count = before;
    }
    for (size_t i = 0; i < others.count; i++)
        job_files_add(files, &others.items[i]);
    if (!rc && (others.failed || files->failed))
        rc = error_set(err, ERR_NOMEM, "cannot list %s", freezing->store->root);
    job_files_free(&others);
    job_files_sort(files);
    return rc;
}

/* ---- One entry ---- */

/* It looks after linking, since that job may be exchanging the file just now. */
static bool link_to_previous(const struct freezing *freezing, struct tree_writer *writer,
                             const struct tree_put *put, struct job_file *file)
{
    const struct job_file *old = job_files_find(&freezing->previous_files, file->path);
    if (!old || old->kind != JOB_FILE || old->hash != file->hash || old->size != file->size ||
        old->mode != file->mode)
        return false;
    char *path = path_join(freezing->previous, file->path);
    struct error ignored;
    bool linked = path && !tree_put_hardlink(writer, put, path, &ignored);
    free(path);
    const struct tree_entry *seen = put->result;
    if (linked && seen->type == ENTRY_FILE && job_freeze_mark(seen) == old->mark &&
        !(seen->mode & 0222) && (seen->mode & 0100) == (file->mode & 0100))
        return true;
    if (linked)
        (void)tree_remove(writer, &(struct tree_put){put->path}, &ignored);
    return false;
}

static int copy_live(struct tree_writer *writer, struct tree_put *put, const char *live,
                     const struct job_file *file, struct error *err)
{
    struct tree_file *copy;
    struct tree_entry seen = {0};
    uint64_t hash = 0;
    if (tree_file_begin(writer, put, &copy, err))
        return err->code;
    int rc = job_freeze_read(live, copy, &hash, &seen, err);
    if (rc ? err->sys == ENOENT : hash != file->hash || seen.size != file->size) {
        error_record(err, ERR_CONFLICT, 0, "%s changed just after the push", live);
        rc = error_hint(err, "nothing was submitted; submit again once nothing else writes to it");
    }
    if (rc) {
        tree_file_discard(writer, copy);
        return rc;
    }
    put->mtime = (struct timespec){seen.mtime_s, seen.mtime_ns};
    return tree_file_commit(writer, copy, put, err);
}

/* Whether a relative link climbs out of the tree, where it would now start two folders deeper. */
static bool leads_outside(const char *path, const char *target)
{
    int depth = 0;
    for (; *path; path++)
        depth += *path == '/';
    for (size_t len; *target && depth >= 0; target += len + (target[len] == '/')) {
        len = strcspn(target, "/");
        if (len == 2 && !strncmp(target, "..", 2))
            depth--;
        else if (len > 1 || (len && *target != '.'))
            depth++;
    }
    return depth < 0;
}

static int put_link(struct tree_writer *writer, const struct tree_put *put, const char *live,
                    struct job_file *file, struct error *err)
{
    const char *given = (const char *)file->data.data;
    char *target = file->kind == JOB_SHARED ? strdup(live)
                   : *given == '/' || !leads_outside(file->path, given)
                       ? strdup(given)
                       : text_format("%.*s/%s", (int)path_dir_len(live), live, given);
    if (!target)
        return error_set(err, ERR_NOMEM, "cannot link %s", live);
    file->mark = hash64(target, strlen(target));
    int rc = tree_put_symlink(writer, put, target, err);
    free(target);
    return rc;
}

static int freeze_one(const struct freezing *freezing, struct tree_writer *writer,
                      struct job_file *file, struct error *err)
{
    char *path = path_join(freezing->folder, file->path);
    char *live = path_join(freezing->store->root, file->path);
    bool is_own = file->mark == JOB_MARK_OWN;
    struct tree_entry made = {0};
    struct tree_put put = {path, is_own ? file->mode : file->mode & ~0222, TREE_NO_MTIME,
                           TREE_DIRECT, .result = &made};
    int rc = path && live ? 0 : error_set(err, ERR_NOMEM, "cannot freeze %s", file->path);
    if (!rc && file->kind != JOB_FILE)
        rc = put_link(writer, &put, live, file, err);
    else if (!rc && (is_own || !link_to_previous(freezing, writer, &put, file)))
        rc = file->has_data ? tree_put_file(writer, &put, file->data.data, file->data.len, err)
                            : copy_live(writer, &put, live, file, err);
    if (file->kind == JOB_FILE)
        file->mark = job_freeze_mark(&made);
    file->has_data = false;
    free(path);
    free(live);
    return rc;
}

static int freeze_some(void *context, size_t number, struct error *err)
{
    const struct freezing *freezing = context;
    struct tree_writer *writer = NULL;
    int rc = tree_writer_new(freezing->store->tree, &writer, err);
    size_t end = MIN_OF((number + 1) * FILES_AT_A_TIME, freezing->files->count);
    for (size_t i = number * FILES_AT_A_TIME; !rc && i < end; i++) {
        struct job_file *file = &freezing->files->items[i];
        if (file->kind == JOB_FILE || file->kind == JOB_LINK || file->kind == JOB_SHARED)
            rc = freeze_one(freezing, writer, file, err);
    }
    tree_writer_free(writer);
    return rc;
}

/* ---- All of them ---- */

static int find_previous(struct freezing *freezing, struct error *err)
{
    struct buf names = {0};
    int rc = job_store_list(freezing->store, &names, err);
    for (size_t end = rc ? 0 : names.len; end && !freezing->previous;) {
        for (end--; end && names.data[end - 1];)
            end--;
        const char *name = (const char *)names.data + end;
        if (job_store_load_files(freezing->store, name, NOTE_FROZEN, &freezing->previous_files,
                                 err))
            job_files_free(&freezing->previous_files);
        else
            freezing->previous = job_store_text(freezing->store, "%s", name);
    }
    buf_free(&names);
    return rc;
}

int job_freeze(struct job_store *store, const char *folder, struct job_message *request,
               struct error *err)
{
    struct job_files *files = &request->files;
    struct freezing freezing = {store, folder, .files = files, .log_patterns = request->words};
    int rc = 0;
    for (size_t i = 0; !rc && i < request->dirs.count; i++)
        rc = io_make_dirs(job_store_text(store, "%s/%s", store->root, request->dirs.items[i]), 0777,
                          err);
    job_files_sort(files);
    if (!rc)
        rc = find_shared(&freezing, err);
    if (!rc)
        rc = find_previous(&freezing, err);
    for (size_t i = 0; !rc && i < files->count; i++)
        if (files->items[i].kind == JOB_DIR)
            rc = tree_make_dir(store->writer,
                               job_store_text(store, "%s/%s", folder, files->items[i].path),
                               files->items[i].mode | S_IRWXU, TREE_NO_MTIME, err);
    if (!rc)
        rc =
            thread_team_each(store->threads, (files->count + FILES_AT_A_TIME - 1) / FILES_AT_A_TIME,
                             freeze_some, &freezing, err);
    if (!rc)
        rc = job_store_save_files(store, folder, NOTE_FROZEN, files, err);
    job_files_free(&freezing.previous_files);
    return rc;
}
