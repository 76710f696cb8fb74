#include "sync/endpoint/slurm/job_folder.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "sync/endpoint/slurm/job_freeze.h"
#include "tree/walk.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FROZEN_S ((uint64_t)JOB_FROZEN_DAYS * 86400)

/* A job's folder as it is now. Zero-initialise it. */
struct job_contents {
    const char *dir;
    struct tree_list list;
    struct job_files frozen;
};

static int load_or_none(struct job_store *store, const char *folder, const char *name,
                        struct job_files *out, struct error *err)
{
    return job_store_load_files(store, folder, name, out, err) && err->sys != ENOENT ? err->code
                                                                                     : 0;
}

static int contents_load(struct job_store *store, const char *folder, struct job_contents *out,
                         struct error *err)
{
    out->dir = job_store_text(store, "%s/%s", store->dir, folder);
    if (load_or_none(store, folder, NOTE_FROZEN, &out->frozen, err) ||
        tree_walk(out->dir, &(struct walk_options){.threads = store->threads}, &out->list, err))
        return err->code;
    return tree_list_complete(out->dir, &out->list, err);
}

static void contents_free(struct job_contents *contents)
{
    tree_list_free(&contents->list);
    job_files_free(&contents->frozen);
}

/* Users touch their files to keep them from a purge, so a new mtime alone proves nothing of one
 * that is read-only. Any other the job may have written again, with the same bytes. */
static bool is_frozen(const struct job_contents *contents, const struct tree_entry *entry)
{
    const struct job_file *file = job_files_find(&contents->frozen, entry->path);
    if (!file)
        return false;
    if (entry->type == ENTRY_DIR)
        return file->kind == JOB_DIR || file->kind == JOB_GONE_DIR;
    if (entry->type == ENTRY_SYMLINK)
        return (file->kind == JOB_LINK || file->kind == JOB_SHARED) &&
               file->mark == hash64(entry->target, strlen(entry->target));
    if (entry->type != ENTRY_FILE || file->kind != JOB_FILE || file->size != entry->size)
        return false;
    if (file->mark == job_freeze_mark(entry))
        return true;
    if (entry->mode & S_IWUSR)
        return false;
    char *path = path_join(contents->dir, entry->path);
    uint64_t hash;
    struct tree_entry seen;
    struct error ignored;
    bool same = path && !job_freeze_read(path, NULL, &hash, &seen, &ignored) && hash == file->hash;
    free(path);
    return same;
}

/* The index after the entry, and after all that lies in it. */
static size_t skip_whole(const struct tree_list *list, size_t index)
{
    size_t end = index + 1;
    while (end < list->count && path_within(list->entries[end].path, list->entries[index].path))
        end++;
    return end;
}

static bool is_cache(const struct tree_entry *entry)
{
    return cache_pattern(path_base(entry->path), entry->type == ENTRY_DIR);
}

int job_folder_list_made(struct job_store *store, const char *folder, struct job_files *made,
                         struct error *err)
{
    struct job_contents contents = {0};
    int rc = contents_load(store, folder, &contents, err);
    for (size_t i = 0; !rc && i < contents.list.count;) {
        const struct tree_entry *entry = &contents.list.entries[i];
        bool skipped = !strcmp(entry->path, JOB_NOTES_NAME) || is_cache(entry);
        i = skipped ? skip_whole(&contents.list, i) : i + 1;
        if (!skipped && entry->type != ENTRY_OTHER && !is_frozen(&contents, entry))
            job_files_add(
                made, &(struct job_file){entry->path, .size = entry->size,
                                         .mark = path_state_from_entry(entry).stamp,
                                         .kind = entry->type == ENTRY_DIR ? JOB_DIR : JOB_FILE});
    }
    contents_free(&contents);
    return !rc && made->failed ? error_set(err, ERR_NOMEM, "cannot list %s", folder) : rc;
}

int job_folder_note_fetched(struct job_store *store, const char *folder, struct job_files *fetched,
                            struct error *err)
{
    struct job_files earlier = {0};
    int rc = load_or_none(store, folder, NOTE_FETCHED, &earlier, err);
    job_files_sort(fetched);
    const struct job_files latest = *fetched;
    for (size_t i = 0; i < earlier.count; i++) {
        struct job_files sorted = {fetched->items, latest.count};
        if (!job_files_find(&sorted, earlier.items[i].path))
            job_files_add(fetched, &earlier.items[i]);
    }
    job_files_free(&earlier);
    return rc ? rc : job_store_save_files(store, folder, NOTE_FETCHED, fetched, err);
}

/* When the last job that uses the folder ended, or 0 while one may still. A job of which nothing is
 * known may be on another cluster that shares this storage, so it gets the benefit of the doubt. */
static uint64_t idle_since_s(const struct job_list *jobs, const struct job_record *owner,
                             uint64_t now_s)
{
    if (!owner->id) /* it is being submitted, or never was */
        return owner->submitted_s + 86400 < now_s ? MAX_OF(owner->submitted_s, 1) : 0;
    uint64_t last_s = 0;
    for (const struct job_record *job = jobs->items; job < jobs->items + jobs->count; job++) {
        if (job != owner && strcmp(job->runs_in, owner->folder))
            continue;
        uint64_t ended_s = job_record_ended_s(job);
        for (size_t i = 0; i < job->task_count && ended_s + FROZEN_S > now_s; i++)
            if (!strcmp(job->tasks[i].state, "UNKNOWN"))
                ended_s = 0;
        if (!ended_s)
            return 0;
        last_s = MAX_OF(last_s, ended_s);
    }
    return last_s;
}

/* An agent was killed while it froze the files, so sbatch never ran. */
static bool is_abandoned(struct job_store *store, const struct job_record *job)
{
    return !job->id && !job->cleared &&
           access(job_store_note(store, job->folder, NOTE_FROZEN), F_OK) && errno == ENOENT;
}

static int clear_frozen(struct job_store *store, const char *folder, struct error *err)
{
    struct job_contents contents = {0};
    int rc = contents_load(store, folder, &contents, err);
    for (size_t i = contents.list.count; !rc && i--;) {
        const struct tree_entry *entry = &contents.list.entries[i];
        bool is_bytecode =
            entry->type == ENTRY_DIR && !strcmp(path_base(entry->path), "__pycache__");
        if (!is_bytecode && !is_frozen(&contents, entry))
            continue;
        char *path = path_join(folder, entry->path);
        rc = !path         ? error_set(err, ERR_NOMEM, "cannot clear %s", folder)
             : is_bytecode ? tree_remove_all(store->writer, path, err)
                           : tree_remove(store->writer, &(struct tree_put){path}, err);
        if (rc && entry->type == ENTRY_DIR && (err->sys == ENOTEMPTY || err->sys == EEXIST))
            rc = 0;
        free(path);
    }
    contents_free(&contents);
    return rc;
}

void job_folder_clear_old(struct job_store *store, struct job_list *jobs)
{
    uint64_t now_s = time(NULL);
    for (struct job_record *job = jobs->items; job < jobs->items + jobs->count; job++) {
        if (job->cleared || *job->runs_in || job->submitted_s + FROZEN_S >= now_s)
            continue;
        uint64_t since_s = idle_since_s(jobs, job, now_s);
        if (!since_s || since_s + FROZEN_S >= now_s)
            continue;
        struct error why;
        if (is_abandoned(store, job) && !tree_remove_all(store->writer, job->folder, &why))
            continue;
        job->cleared = true;
        if (clear_frozen(store, job->folder, &why) || job_store_save(store, job, &why))
            buf_printf(store->said, "cannot clear the files of job %" PRIu64 ": %s\n", job->id,
                       why.message);
        else
            job_store_drop(store, job->folder, NOTE_FROZEN);
    }
}

static int has_unfetched(struct job_store *store, const struct job_record *job, bool *unfetched,
                         struct error *err)
{
    struct job_files made = {0}, fetched = {0};
    int rc = job_folder_list_made(store, job->folder, &made, err);
    if (!rc)
        rc = load_or_none(store, job->folder, NOTE_FETCHED, &fetched, err);
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; !rc && i < made.count; i++) {
        const struct job_file *file = &made.items[i], *copy = job_files_find(&fetched, file->path);
        if (file->kind != JOB_DIR && (!copy || copy->mark != file->mark) && !count++)
            first = file->path;
    }
    if (first)
        buf_printf(store->said, "kept job %" PRIu64 ": %s file%s not fetched, such as %s\n",
                   job->id, text_count(count).text, count == 1 ? " is" : "s are", first);
    *unfetched = count;
    job_files_free(&made);
    job_files_free(&fetched);
    return rc;
}

static bool is_listed(const struct job_list *jobs, const char *folder)
{
    for (size_t i = 0; i < jobs->count; i++)
        if (!strcmp(jobs->items[i].folder, folder))
            return true;
    return false;
}

/* The record goes last, so that a removal that is cut short is finished by the next. */
static int remove_folder(struct job_store *store, const struct job_record *job, struct error *err)
{
    if (!*job->runs_in && clear_frozen(store, job->folder, err))
        return err->code;
    return tree_remove_all(store->writer, job->folder, err);
}

int job_folder_clean(struct job_store *store, bool dry_run, struct job_list *jobs,
                     struct error *err)
{
    uint64_t now_s = time(NULL);
    struct job_list removed = {.items = calloc(jobs->count + 1, sizeof *jobs->items)};
    if (!removed.items)
        return error_set(err, ERR_NOMEM, "cannot clean %s", store->dir);
    for (const struct job_record *job = jobs->items; job < jobs->items + jobs->count; job++) {
        /* One that another job submitted, and so comes after it, goes with that job's folder. */
        bool keep = !idle_since_s(jobs, job, now_s) ||
                    (is_listed(jobs, job->runs_in) && !is_listed(&removed, job->runs_in));
        struct error why;
        if (!keep && ((!is_abandoned(store, job) && has_unfetched(store, job, &keep, &why)) ||
                      (!keep && !dry_run && remove_folder(store, job, &why))))
            buf_printf(store->said, "kept job %" PRIu64 ": %s\n", job->id, why.message);
        else if (!keep)
            removed.items[removed.count++] = *job;
    }
    free(jobs->items);
    jobs->items = removed.items;
    jobs->count = jobs->cap = removed.count;
    return 0;
}
