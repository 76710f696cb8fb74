/* A task's state comes from the first of these that knows it: squeue, an ending on record, sacct,
 * and what the job wrote down as it ended. Slurm uses ids again, so a job is known by its id and
 * its working folder together. */
#include "sync/endpoint/slurm/job_survey.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/thread.h"
#include "sync/endpoint/slurm/slurm_queue.h"
#include "tree/ignore/selection.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LOST "LOST" /* the state of a task that squeue has forgotten, until it is settled */

/* ---- Loading ---- */

struct record_file {
    const char *folder, *path;
    struct buf text;
    int cause; /* an errno */
};

static int read_record(void *context, size_t number, struct error *err)
{
    struct record_file *file = (struct record_file *)context + number;
    if (io_read_file(AT_FDCWD, file->path, JOB_RECORD_MAX_BYTES, &file->text, err))
        file->cause = err->sys;
    /* The folder of another user, or one that is being made or removed. */
    return file->cause && file->cause != ENOENT && file->cause != EACCES ? err->code : 0;
}

int job_survey_load(struct job_store *store, const char *folder, struct job_list *out,
                    struct error *err)
{
    struct buf names = {0};
    if (folder)
        buf_put(&names, folder, strlen(folder) + 1);
    int rc = folder ? 0 : job_store_list(store, &names, err);
    size_t count = 0;
    for (size_t at = 0; at < names.len; at++)
        count += !names.data[at];
    struct record_file *files = calloc(count + 1, sizeof *files);
    if (!files) {
        buf_free(&names);
        return error_set(err, ERR_NOMEM, "cannot list the jobs");
    }
    const char *name = (const char *)names.data;
    for (size_t i = 0; i < count; i++, name += strlen(name) + 1)
        files[i] = (struct record_file){name, job_store_note(store, name, NOTE_RECORD)};
    if (!rc)
        rc = thread_team_each(store->threads, count, read_record, files, err);
    for (size_t i = 0; i < count; i++) {
        const char *text = buf_text(&files[i].text);
        if (!rc && !files[i].cause && job_list_parse(out, files[i].folder, text ? text : "", err))
            buf_printf(store->said, "%s\n", err->message);
        buf_free(&files[i].text);
    }
    free(files);
    buf_free(&names);
    return rc;
}

/* ---- What squeue says ---- */

struct survey {
    struct job_store *store;
    struct job_list *jobs;
    const char *cluster;
    bool ask_history;
    bool found_live;
    uint64_t now_s;
};

/* What follows the absolute `dir` in `path`, or NULL. */
static const char *part_below(const char *path, const char *dir)
{
    size_t len = strlen(dir);
    return strncmp(path, dir, len) || (path[len] && path[len] != '/')
               ? NULL
               : path + len + (path[len] == '/');
}

/* The home folder holds other projects too. */
static bool lies_in_live(const struct job_store *store, const char *path)
{
    const char *below = part_below(path, store->root);
    return below && !strstr(below, SELECTION_JOBS_NAME "/") && !part_below(path, store->dir) &&
           !(store->root_is_home && *below);
}

static struct job_record *owner_of(const struct survey *survey, const char *path)
{
    const char *below = part_below(path, survey->store->dir);
    for (size_t i = 0; below && i < survey->jobs->count; i++)
        if (part_below(below, survey->jobs->items[i].folder))
            return &survey->jobs->items[i];
    return NULL;
}

/* squeue fills the default name in, and for an array does so wrongly. */
static const char *log_pattern(struct survey *survey, const struct queue_row *row, int stream)
{
    const char *given = row->logs[stream], *name = path_base(given);
    if (*given != '/')
        return stream ? log_pattern(survey, row, 0) : "";
    if (!text_starts_with(name, "slurm-") || !text_ends_with(name, ".out") ||
        strspn(name + strlen("slurm-"), "0123456789_") != strlen(name) - strlen("slurm-.out"))
        return given;
    char *pattern = text_format("%.*sslurm-%s.out", (int)(name - given), given,
                                *row->task.index ? "%A_%a" : "%j");
    const char *kept = pattern ? arena_strdup(&survey->jobs->memory, pattern) : NULL;
    free(pattern);
    return kept ? kept : given;
}

static void take_facts(struct survey *survey, struct job_record *job, const struct queue_row *row)
{
    job->id = row->job_id;
    job->cluster = survey->cluster;
    job->name = row->name;
    job->user = row->user;
    job->workdir = row->workdir;
    job->logs[0] = log_pattern(survey, row, 0);
    job->logs[1] = log_pattern(survey, row, 1);
    job->live |= lies_in_live(survey->store, row->workdir);
    survey->found_live |= job->live;
}

static bool is_job_of(const struct survey *survey, const struct job_record *job,
                      const struct queue_row *row)
{
    if (job->id != row->job_id || strcmp(job->cluster, survey->cluster))
        return false;
    /* A requeue may move the time of submission, but no job comes back after days of rest. */
    uint64_t ended_s = job_record_ended_s(job);
    if (ended_s && row->submitted_s > ended_s + 86400 && strcmp(job->tasks->state, "UNKNOWN"))
        return false;
    return *job->workdir ? !strcmp(job->workdir, row->workdir) : !ended_s;
}

static int adopt(struct survey *survey, const struct queue_row *row, struct error *err)
{
    struct job_store *store = survey->store;
    for (size_t i = 0; i < survey->jobs->count; i++)
        if (is_job_of(survey, &survey->jobs->items[i], row))
            return 0;
    struct job_record *owner = owner_of(survey, row->workdir);
    owner = owner ? owner : owner_of(survey, row->script);
    if (owner && !owner->id) { /* sbatch kept the id to itself, or its answer was lost */
        take_facts(survey, owner, row);
        return 0;
    }
    if (!owner && !lies_in_live(store, row->workdir) && !lies_in_live(store, row->script))
        return 0;

    struct job_record parent = owner ? *owner : (struct job_record){JOB_RUNS_LIVE, .commit = ""};
    char when[32] = "0";
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)row->submitted_s}, &parts))
        strftime(when, sizeof when, "%Y%m%d-%H%M%S", &parts);
    struct job_record *job =
        job_list_add(survey->jobs, job_store_text(store, "%s-%" PRIu64, when, row->job_id));
    if (!job)
        return error_set(err, ERR_NOMEM, "cannot list the jobs");
    job->runs_in = parent.folder;
    job->commit = parent.commit;
    job->dirty = parent.dirty;
    job->live = !owner || parent.live;
    job->submitted_s = row->submitted_s;
    take_facts(survey, job, row);
    return job_store_make(store, job->folder, err);
}

/* Both lists are in the order of their indices. */
static int merge_tasks(struct survey *survey, struct job_record *job, const struct queue_row *rows,
                       size_t count, struct error *err)
{
    const struct job_task *old = job->tasks;
    size_t old_count = job->task_count;
    if (count && *rows->task.index && old_count && !*old->index)
        old_count = 0; /* it was taken for a single task while nothing was known */
    struct job_task *tasks =
        arena_alloc(&survey->jobs->memory, (old_count + count + 1) * sizeof *tasks);
    if (!tasks)
        return error_set(err, ERR_NOMEM, "cannot list the jobs");
    job->tasks = tasks;
    for (size_t kept = 0, seen = 0; kept < old_count || seen < count; tasks++) {
        int order = kept == old_count ? 1
                    : seen == count
                        ? -1
                        : slurm_queue_compare_indices(old[kept].index, rows[seen].task.index);
        *tasks = order < 0 ? old[kept] : rows[seen++].task;
        bool was_active = order > 0 || !job_task_has_ended(&old[kept]);
        kept += order <= 0;
        if (order < 0 && was_active)
            tasks->state = LOST;
        else if (was_active && job_task_has_ended(tasks))
            job_store_drop(survey->store, job->folder,
                           job_store_text(survey->store, "ended.%s", tasks->index));
    }
    if (tasks == job->tasks)
        *tasks++ = (struct job_task){"", LOST, "", "", job->id};
    job->task_count = tasks - job->tasks;
    return 0;
}

/* ---- What it has forgotten ---- */

static bool is_unsettled(const struct survey *survey, const struct job_task *task)
{
    return !strcmp(task->state, LOST) ||
           (survey->ask_history && !strcmp(task->state, "UNKNOWN") &&
            task->ended_s + (uint64_t)JOB_FROZEN_DAYS * 86400 > survey->now_s);
}

static bool take_history(struct job_task *task, const struct queue_row *rows, size_t count)
{
    const struct job_task *found = NULL;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(rows[i].task.index, task->index) || (!found && !*rows[i].task.index))
            found = &rows[i].task;
    const char *index = task->index;
    if (found)
        *task = *found;
    task->index = index;
    return found;
}

static bool take_last_words(struct survey *survey, const struct job_record *job,
                            struct job_task *task)
{
    struct job_store *store = survey->store;
    char text[512];
    const char *path =
        job_store_note(store, job->folder, job_store_text(store, "ended.%s", task->index));
    struct job_task written;
    char *line = io_read_text(text, sizeof text, "%s", path)
                     ? arena_strndup(&survey->jobs->memory, text, strcspn(text, "\n"))
                     : NULL;
    if (!line || !job_task_parse(line, &written) || !job_task_has_ended(&written) ||
        strcmp(written.index, task->index))
        return false;
    *task = written;
    return true;
}

static void settle_lost(struct survey *survey)
{
    struct job_list *jobs = survey->jobs;
    struct buf ids = {0};
    for (const struct job_record *job = jobs->items; job < jobs->items + jobs->count; job++) {
        size_t at = strcmp(job->cluster, survey->cluster) ? job->task_count : 0;
        while (at < job->task_count && !is_unsettled(survey, &job->tasks[at]))
            at++;
        if (at < job->task_count)
            buf_printf(&ids, "%s%" PRIu64, ids.len ? "," : "", job->id);
    }
    struct queue_rows history = {0};
    if (ids.len && buf_text(&ids))
        slurm_queue_ask_history(survey->store->shell, survey->cluster, buf_text(&ids),
                                &jobs->memory, &history);
    for (struct job_record *job = jobs->items; job < jobs->items + jobs->count; job++) {
        size_t count;
        const struct queue_row *rows = slurm_queue_find(&history, job->id, &count);
        for (size_t i = 0; i < job->task_count && !strcmp(job->cluster, survey->cluster); i++) {
            struct job_task *task = &job->tasks[i];
            if (!is_unsettled(survey, task) || take_history(task, rows, count) ||
                take_last_words(survey, job, task) || strcmp(task->state, LOST))
                continue;
            *task = (struct job_task){task->index,     "UNKNOWN",    "",
                                      task->host,      task->id,     JOB_NO_STATUS,
                                      task->elapsed_s, survey->now_s};
        }
    }
    free(history.items);
    buf_free(&ids);
}

/* ---- All of it ---- */

static int survey_cluster(struct survey *survey, struct error *err)
{
    struct job_list *jobs = survey->jobs;
    struct queue_rows queue = {0};
    int rc = slurm_queue_ask(survey->store->shell, survey->cluster, &jobs->memory, &queue, err);
    /* A site may give the usual cluster a name too, and then both list the same jobs. */
    for (size_t i = 0; !rc && !*survey->cluster && i < queue.count; i++) {
        bool known = i && queue.items[i].job_id == queue.items[i - 1].job_id;
        for (size_t j = 0; j < jobs->count && !known; j++)
            known = *jobs->items[j].cluster && jobs->items[j].id == queue.items[i].job_id;
        if (!known)
            rc = adopt(survey, &queue.items[i], err);
    }
    for (size_t i = 0; !rc && i < jobs->count; i++) {
        struct job_record *job = &jobs->items[i];
        if (!job->id || strcmp(job->cluster, survey->cluster))
            continue;
        size_t count;
        const struct queue_row *rows = slurm_queue_find(&queue, job->id, &count);
        if (!rows || !is_job_of(survey, job, rows))
            count = 0;
        if (count && !*job->workdir)
            take_facts(survey, job, rows);
        rc = merge_tasks(survey, job, rows, count, err);
    }
    if (!rc)
        settle_lost(survey);
    free(queue.items);
    return rc;
}

static bool is_first_to_ask(const struct job_list *jobs, size_t index)
{
    const struct job_record *job = &jobs->items[index];
    for (size_t i = 0; *job->cluster && i <= index; i++)
        if (!strcmp(jobs->items[i].cluster, job->cluster) && !job_record_ended_s(&jobs->items[i]))
            return i == index;
    return false;
}

/* Leaves out what changes by the second, which is not worth a write. */
static uint64_t digest(const struct job_record *job)
{
    uint64_t sum = job->id + job->live + hash64(job->workdir, strlen(job->workdir));
    for (size_t i = 0; i < job->task_count; i++) {
        const struct job_task *task = &job->tasks[i];
        sum = hash_pair(sum + task->id + task->ended_s, hash64(task->state, strlen(task->state)));
    }
    return sum;
}

static int compare_jobs(const void *first, const void *second)
{
    const struct job_record *a = first, *b = second;
    if (a->submitted_s != b->submitted_s)
        return a->submitted_s < b->submitted_s ? -1 : 1;
    return a->id < b->id ? -1 : a->id > b->id;
}

int job_survey(struct job_store *store, bool ask_history, struct job_list *out, struct error *err)
{
    struct survey survey = {store, out, "", ask_history, .now_s = time(NULL)};
    uint64_t live_mark = job_store_live_mark(store->root);
    if (job_survey_load(store, NULL, out, err))
        return err->code;
    size_t loaded = out->count;
    uint64_t *digests = arena_alloc(&store->memory, (loaded + 1) * sizeof *digests);
    if (!digests)
        return error_set(err, ERR_NOMEM, "cannot list the jobs");
    for (size_t i = 0; i < loaded; i++)
        digests[i] = digest(&out->items[i]);

    int rc = survey_cluster(&survey, err);
    for (size_t i = 0; !rc && i < loaded; i++) {
        survey.cluster = out->items[i].cluster;
        if (is_first_to_ask(out, i))
            rc = survey_cluster(&survey, err);
    }
    bool live = false;
    for (size_t i = 0; !rc && i < out->count; i++) {
        const struct job_record *job = &out->items[i];
        live |= job->live && job->id && !job_record_ended_s(job);
        /* A full disk must not keep the user from cancelling or cleaning. */
        if ((i >= loaded || digests[i] != digest(job)) && job_store_save(store, job, err))
            buf_printf(store->said, "%s\n", err->message);
    }
    /* A mark that has changed meanwhile is about a job that we did not see. */
    if (!rc && (live ? survey.found_live || !live_mark
                     : live_mark && live_mark == job_store_live_mark(store->root)))
        rc = job_store_set_live(store, live, err);
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_jobs);
    return rc;
}
