#include "sync/endpoint/slurm/job_store.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "tree/ignore/selection.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FILES_HEADING "hpcsync files 1\n"
#define FILES_MAX_BYTES ((size_t)1 << 30)

const char *job_store_text(struct job_store *store, const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    const char *kept = buf_text(&text) ? arena_strdup(&store->memory, buf_text(&text)) : NULL;
    buf_free(&text);
    store->failed |= !kept;
    return kept ? kept : "/dev/null/..";
}

int job_store_open(struct job_store *store, bool create, struct error *err)
{
    if (store->tree)
        return 0;
    store->dir = job_store_text(store, "%s/" SELECTION_JOBS_NAME, store->root);
    if (tree_open(store->dir, create, &store->tree, err))
        return !create && err->sys == ENOENT ? 0 : err->code;
    char *real = realpath(store->dir, NULL);
    if (!real)
        return error_sys(err, errno, "cannot open %s", store->dir);
    store->dir = job_store_text(store, "%s", real);
    free(real);
    return tree_writer_new(store->tree, &store->writer, err);
}

void job_store_close(struct job_store *store)
{
    tree_writer_free(store->writer);
    tree_close(store->tree);
    arena_free(&store->memory);
}

bool job_store_is_frozen(const struct job_store *store, const char *path)
{
    char *real = realpath(path, NULL);
    bool inside = real && text_starts_with(real, store->dir);
    free(real);
    return inside;
}

const char *job_store_note(struct job_store *store, const char *folder, const char *name)
{
    return job_store_text(store, "%s/%s/" JOB_NOTES_NAME "/%s", store->dir, folder, name);
}

int job_store_put(struct job_store *store, const char *folder, const char *name,
                  const struct buf *contents, struct error *err)
{
    const char *path = job_store_note(store, folder, name);
    if (contents->failed)
        return error_set(err, ERR_NOMEM, "cannot write %s", path);
    /* Not the tree writer, which would bring back a folder that has just been cleaned away. */
    return io_replace_file(path, contents->data, contents->len, 0600, err);
}

void job_store_drop(struct job_store *store, const char *folder, const char *name)
{
    unlink(job_store_note(store, folder, name));
}

int job_store_make(struct job_store *store, const char *folder, struct error *err)
{
    if (job_store_open(store, true, err))
        return err->code;
    return tree_make_dir(store->writer, job_store_text(store, "%s/" JOB_NOTES_NAME, folder), 0700,
                         TREE_NO_MTIME, err);
}

static int is_job_folder(const struct dirent *item)
{
    return *item->d_name >= '0' && *item->d_name <= '9';
}

int job_store_list(struct job_store *store, struct buf *names, struct error *err)
{
    struct dirent **items = NULL;
    int count = store->tree ? scandir(store->dir, &items, is_job_folder, alphasort) : 0;
    if (count < 0)
        return error_sys(err, errno, "cannot list %s", store->dir);
    for (int i = 0; i < count; i++) {
        buf_put(names, items[i]->d_name, strlen(items[i]->d_name) + 1);
        free(items[i]);
    }
    free(items);
    return names->failed ? error_set(err, ERR_NOMEM, "cannot list %s", store->dir) : 0;
}

int job_store_save(struct job_store *store, const struct job_record *job, struct error *err)
{
    struct buf text = {0};
    job_record_format(job, &text);
    int rc = job_store_put(store, job->folder, NOTE_RECORD, &text, err);
    buf_free(&text);
    /* Where the live folder is a clone, `git clean` would take the jobs. */
    if (!rc && job->id && access(job_store_text(store, "%s/.gitignore", store->dir), F_OK))
        rc = tree_put_file(store->writer, &(struct tree_put){".gitignore", 0666, TREE_NO_MTIME},
                           "*\n", 2, err);
    return rc;
}

int job_store_load_files(struct job_store *store, const char *folder, const char *name,
                         struct job_files *sorted, struct error *err)
{
    const char *path = job_store_note(store, folder, name);
    struct buf file = {0};
    int rc = io_read_file(AT_FDCWD, path, FILES_MAX_BYTES, &file, err);
    if (!rc) {
        struct cursor in = cursor_over(file.data, file.len);
        const uint8_t *heading = cursor_bytes(&in, strlen(FILES_HEADING));
        in.failed |= !heading || memcmp(heading, FILES_HEADING, strlen(FILES_HEADING));
        job_files_decode(&in, sorted);
        job_files_sort(sorted);
        if (sorted->failed || in.failed || in.left)
            rc = error_set(err, sorted->failed ? ERR_NOMEM : ERR_DAMAGED, "cannot read %s", path);
    }
    buf_free(&file);
    return rc;
}

int job_store_save_files(struct job_store *store, const char *folder, const char *name,
                         const struct job_files *files, struct error *err)
{
    struct buf file = {0};
    buf_puts(&file, FILES_HEADING);
    job_files_encode(files, &file);
    int rc = job_store_put(store, folder, name, &file, err);
    buf_free(&file);
    return rc;
}

static char *live_file(const char *root)
{
    return text_format("%s/" SELECTION_JOBS_NAME "/live.%lu", root, (unsigned long)getuid());
}

uint64_t job_store_live_mark(const char *root)
{
    char *path = live_file(root);
    struct stat st;
    struct tree_entry entry = {0};
    if (path && !stat(path, &st))
        tree_entry_from_stat(&entry, &st);
    free(path);
    return path_state_from_entry(&entry).stamp;
}

int job_store_set_live(struct job_store *store, bool live, struct error *err)
{
    char *path = live_file(store->root);
    int rc = !path  ? error_set(err, ERR_NOMEM, "cannot write in %s", store->dir)
             : live ? io_replace_file(path, "", 0, 0600, err)
                    : 0;
    if (path && !live)
        unlink(path);
    free(path);
    return rc;
}
