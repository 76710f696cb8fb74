#include "sync/endpoint/slurm/job_service.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "sync/endpoint/slurm/job_folder.h"
#include "sync/endpoint/slurm/job_freeze.h"
#include "sync/endpoint/slurm/job_logs.h"
#include "sync/endpoint/slurm/job_script.h"
#include "sync/endpoint/slurm/job_survey.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* `watch` asks for every save, and a job that runs is seldom back in the queue so soon. */
#define NONE_WAITING_MS 10000

struct job_service {
    struct slurm_shell shell;
    char *unsubmitted_root, *unsubmitted; /* a folder that is frozen and has no job yet */
    uint64_t quiet_mark, quiet_until_ms;  /* no live job waited, when the live mark was this */
};

struct job_call {
    struct job_service *service;
    struct job_store store;
    struct job_message request, reply;
};

static void forget_unsubmitted(struct job_service *service)
{
    free(service->unsubmitted_root);
    free(service->unsubmitted);
    service->unsubmitted_root = service->unsubmitted = NULL;
}

static void remove_unsubmitted(struct job_service *service)
{
    struct job_store store = {service->unsubmitted_root};
    struct error ignored;
    if (store.root && service->unsubmitted && !job_store_open(&store, false, &ignored) &&
        store.tree && !tree_remove_all(store.writer, service->unsubmitted, &ignored))
        rmdir(job_store_text(&store, "%s/" SELECTION_JOBS_NAME, store.root));
    job_store_close(&store);
    forget_unsubmitted(service);
}

/* Names sort by time, which is how the previous job is found. */
static char *new_folder_name(void)
{
    struct timespec now;
    struct tm parts;
    char when[32] = "0";
    clock_gettime(CLOCK_REALTIME, &now);
    if (gmtime_r(&now.tv_sec, &parts))
        strftime(when, sizeof when, "%Y%m%d-%H%M%S", &parts);
    return text_format("%s.%03ld-%06" PRIx64, when, now.tv_nsec / 1000000,
                       platform_random() & 0xffffff);
}

static int freeze(struct job_call *call, struct error *err)
{
    struct job_service *service = call->service;
    struct job_store *store = &call->store;
    struct job_message *request = &call->request;
    if (request->jobs.count != 1)
        return error_set(err, ERR_DAMAGED, "a job came without its record");
    remove_unsubmitted(service);
    service->unsubmitted_root = strdup(store->root);
    const char *folder = service->unsubmitted = new_folder_name();
    if (!folder || !service->unsubmitted_root)
        return error_set(err, ERR_NOMEM, "cannot freeze %s", store->root);

    struct job_record *job = request->jobs.items;
    job->folder = folder;
    job->submitted_s = time(NULL);
    if (job_store_make(store, folder, err) || job_store_save(store, job, err) ||
        (request->text.len && job_store_put(store, folder, "diff", &request->text, err)) ||
        job_freeze(store, folder, request, err)) {
        remove_unsubmitted(service);
        return err->code;
    }
    for (size_t i = 0; i < request->files.count; i++)
        if (request->files.items[i].kind == JOB_SHARED)
            job_files_add(&call->reply.files, &request->files.items[i]);
    return 0;
}

/* "ID" or "ID;CLUSTER". A site's own sbatch may print more lines, or the long form. */
static void take_id(struct job_store *store, char *printed, struct job_record *job)
{
    for (char *line; (line = text_next_line(&printed));) {
        const char *long_form = "Submitted batch job ";
        char *id = line + (text_starts_with(line, long_form) ? strlen(long_form) : 0);
        size_t digits = strspn(id, "0123456789");
        if (!digits || (id[digits] && id[digits] != ';')) {
            buf_printf(store->said, "%s\n", line);
            continue;
        }
        job->id = strtoull(id, NULL, 10);
        job->cluster = job_store_text(store, "%s", id + digits + (id[digits] == ';'));
    }
}

static int run_sbatch(struct job_call *call, struct job_record *job, struct error *err)
{
    struct job_store *store = &call->store;
    const struct job_message *request = &call->request;
    struct job_script script = {
        job->folder, job_store_text(store, "%s/%s/%s", store->dir, job->folder, request->folder),
        arena_alloc(&store->memory, (request->words.count + 3) * sizeof *script.argv),
        request->files.count ? request->files.items : NULL};
    if (!script.argv)
        return error_set(err, ERR_NOMEM, "cannot run sbatch");
    script.argv[0] = "sbatch";
    script.argv[1] = "--parsable";
    memcpy(script.argv + 2, request->words.items, (request->words.count + 1) * sizeof *script.argv);
    for (size_t i = 0; i < request->dirs.count; i++) {
        const char *dir = request->dirs.items[i];
        if (io_make_dirs(*dir == '/' ? dir : job_store_text(store, "%s/%s", script.start, dir),
                         0777, err))
            buf_printf(store->said, "%s\n", err->message);
    }

    struct shell_result result = {0};
    int rc = job_script_prepare(store, &script, err);
    if (!rc && store->failed)
        rc = error_set(err, ERR_NOMEM, "cannot run sbatch");
    if (!rc && script.names_live && request->flag) {
        error_record(
            err, ERR_CONFLICT, 0,
            "submitted nothing: the job names %s, where a job that waits keeps older files",
            script.names_live);
        rc = error_hint(err, "use relative paths, and each job runs the files of its submission");
    }
    if (!rc)
        rc = slurm_shell_run(store->shell, "sbatch", script.start, script.argv, &result, err);
    if (!rc) {
        buf_put(store->said, result.errors.data, result.errors.len);
        take_id(store, buf_text(&result.out), job);
        call->reply.flag = result.status != 0;
        job->live = script.names_live != NULL;
        if (job_script_restore(store, &script, err))
            buf_printf(store->said, "%s\n", err->message);
    }
    if (!rc && job->id && script.names_live)
        buf_printf(store->said, "the job names %s, which is not frozen: use a relative path\n",
                   script.names_live);
    shell_result_free(&result);
    return rc;
}

/* Leaves only the job of this folder in the list, if it has one. */
static void keep_only(struct job_list *jobs, const char *folder)
{
    size_t kept = 0;
    for (size_t i = 0; i < jobs->count; i++)
        if (jobs->items[i].id && !strcmp(jobs->items[i].folder, folder))
            jobs->items[kept++] = jobs->items[i];
    jobs->count = kept;
}

/* Once Slurm has the job, nothing that goes wrong may hide its id or take its folder. A failure of
 * sbatch proves nothing, since its answer may have timed out. */
static int submit(struct job_call *call, struct error *err)
{
    struct job_store *store = &call->store;
    struct job_list *jobs = &call->reply.jobs, own = {0};
    const char *folder = call->service->unsubmitted;
    int rc = folder ? job_survey_load(store, folder, &own, err) : 0;
    if (!rc && !own.count)
        rc = error_set(err, ERR_DAMAGED, "a job was to be submitted before it was frozen");
    if (!rc)
        rc = run_sbatch(call, own.items, err);
    if (!rc) {
        struct job_record *job = own.items;
        job->submitted_s = time(NULL);
        bool failed = job_store_save(store, job, err) ||
                      (job->id && job->live && job_store_set_live(store, true, err)) ||
                      job_survey(store, false, jobs, err);
        if (failed && job->id)
            buf_printf(store->said, "%s\n", err->message);
        else if (!failed)
            job_folder_clear_old(store, jobs);
        keep_only(jobs, folder);
        if (!jobs->count && job->id) {
            job_list_free(jobs);
            *jobs = own;
            own = (struct job_list){0};
        }
    }
    if (jobs->count)
        forget_unsubmitted(call->service);
    remove_unsubmitted(call->service);
    call->reply.folder = store->dir;
    job_list_free(&own);
    return rc;
}

static int list(struct job_call *call, struct error *err)
{
    struct job_list *jobs = &call->reply.jobs;
    int rc = job_survey(&call->store, call->request.flag, jobs, err);
    size_t kept = 0;
    for (size_t i = 0; i < jobs->count; i++)
        if (jobs->items[i].id &&
            (!*call->request.folder || !strcmp(jobs->items[i].folder, call->request.folder)))
            jobs->items[kept++] = jobs->items[i];
    jobs->count = kept;
    call->reply.folder = call->store.dir;
    return rc;
}

static int list_waiting(struct job_call *call, struct error *err)
{
    struct job_service *service = call->service;
    struct job_list *jobs = &call->reply.jobs;
    uint64_t mark = job_store_live_mark(call->store.root);
    if (mark == service->quiet_mark && platform_now_ms() < service->quiet_until_ms)
        return 0;
    if (job_survey(&call->store, false, jobs, err))
        return err->code;
    size_t kept = 0;
    for (size_t i = 0; i < jobs->count; i++) {
        struct job_record job = jobs->items[i];
        while (job.task_count && !job_task_waits(&job.tasks[job.task_count - 1]))
            job.task_count--;
        if (job.live && job.task_count)
            jobs->items[kept++] = job;
    }
    jobs->count = kept;
    service->quiet_mark = mark;
    service->quiet_until_ms = kept ? 0 : platform_now_ms() + NONE_WAITING_MS;
    return 0;
}

/* Slurm keeps no word of an array's task that is cancelled by itself while it waits. */
static void note_cancelled_tasks(struct job_call *call, uint64_t since_s)
{
    const struct job_list *jobs = &call->reply.jobs;
    const struct job_words *words = &call->request.words;
    for (struct job_record *job = jobs->items; job < jobs->items + jobs->count; job++) {
        bool noted = false;
        for (struct job_task *task = job->tasks; task < job->tasks + job->task_count; task++) {
            if (strcmp(task->state, "UNKNOWN") || task->ended_s < since_s)
                continue;
            const char *name = job_store_text(&call->store, "%" PRIu64 "_%s", job->id, task->index);
            for (size_t i = 0; i < words->count; i++) {
                if (strcmp(words->items[i], name))
                    continue;
                task->state = "CANCELLED";
                noted = true;
            }
        }
        struct error why;
        if (noted && job_store_save(&call->store, job, &why))
            buf_printf(call->store.said, "%s\n", why.message);
    }
}

/* The survey afterwards records the ending of a job that never ran, which leaves no other trace. */
static int cancel(struct job_call *call, struct error *err)
{
    static const char *const start[] = {"env",
                                        "-uSCANCEL_ACCOUNT",
                                        "-uSCANCEL_BATCH",
                                        "-uSCANCEL_FULL",
                                        "-uSCANCEL_INTERACTIVE",
                                        "-uSCANCEL_NAME",
                                        "-uSCANCEL_PARTITION",
                                        "-uSCANCEL_QOS",
                                        "-uSCANCEL_STATE",
                                        "scancel"};
    struct job_words words = call->request.words;
    const char **argv =
        arena_alloc(&call->store.memory, sizeof start + (words.count + 1) * sizeof *argv);
    if (!argv)
        return error_set(err, ERR_NOMEM, "cannot run scancel");
    memcpy(argv, start, sizeof start);
    memcpy(argv + COUNT_OF(start), words.items, (words.count + 1) * sizeof *argv);
    struct shell_result result = {0};
    uint64_t start_s = time(NULL);
    int rc = slurm_shell_run(call->store.shell, "scancel", "/", argv, &result, err);
    if (!rc && result.status)
        rc = shell_result_error(&result, "scancel", err);
    if (!rc)
        buf_put(call->store.said, result.errors.data, result.errors.len);
    shell_result_free(&result);
    if (rc || list(call, err))
        return err->code;
    note_cancelled_tasks(call, start_s);
    return 0;
}

static int read_logs(struct job_call *call, struct error *err)
{
    struct job_list *jobs = &call->request.jobs;
    if (job_survey_load(&call->store, call->request.folder, jobs, err))
        return err->code;
    if (!jobs->count)
        return error_sys(err, ENOENT, "cannot read the record of %s", call->request.folder);
    return job_logs_read(jobs->items, &call->request, &call->reply, err);
}

static int list_frozen(struct job_call *call, struct error *err)
{
    return job_store_load_files(&call->store, call->request.folder, NOTE_FROZEN, &call->reply.files,
                                err);
}

static int list_made(struct job_call *call, struct error *err)
{
    return job_folder_list_made(&call->store, call->request.folder, &call->reply.files, err);
}

static int note_fetched(struct job_call *call, struct error *err)
{
    return job_folder_note_fetched(&call->store, call->request.folder, &call->request.files, err);
}

static int clean(struct job_call *call, struct error *err)
{
    call->reply.folder = call->store.dir;
    if (job_survey(&call->store, true, &call->reply.jobs, err))
        return err->code;
    return job_folder_clean(&call->store, call->request.flag, &call->reply.jobs, err);
}

/* For `pull --job` and `diff --job`, which need no Slurm. */
static int list_stored(struct job_call *call, struct error *err)
{
    call->reply.folder = call->store.dir;
    return job_survey_load(&call->store, NULL, &call->reply.jobs, err);
}

static const struct {
    int (*answer)(struct job_call *call, struct error *err);
    bool needs_shell;
} ANSWERS[] = {
    [JOB_FREEZE] = {freeze, true}, /* so that the login is over by the time of JOB_SUBMIT */
    [JOB_SUBMIT] = {submit, true},     [JOB_LIST] = {list, true},
    [JOB_LIST_STORED] = {list_stored}, [JOB_WAITING] = {list_waiting, true},
    [JOB_CANCEL] = {cancel, true},     [JOB_READ_LOGS] = {read_logs},
    [JOB_LIST_FROZEN] = {list_frozen}, [JOB_LIST_MADE] = {list_made},
    [JOB_FETCHED] = {note_fetched},    [JOB_CLEAN] = {clean, true},
};

static int answer(struct job_call *call, struct error *err)
{
    const struct job_message *request = &call->request;
    if (request->kind >= COUNT_OF(ANSWERS) || !ANSWERS[request->kind].answer ||
        (*request->folder && path_fault(request->folder)))
        return error_set(err, ERR_DAMAGED, "a request about jobs makes no sense");
    if (job_store_open(&call->store, false, err) ||
        (ANSWERS[request->kind].needs_shell &&
         slurm_shell_start(call->store.shell, request->login, err)))
        return err->code;
    return ANSWERS[request->kind].answer(call, err);
}

int job_service_answer(struct job_service **service, const struct endpoint *folder,
                       struct cursor *request, struct buf *reply, struct error *err)
{
    if (!*service && !(*service = calloc(1, sizeof **service)))
        return error_set(err, ERR_NOMEM, "cannot look at the jobs");
    struct job_call call = {*service};
    call.store = (struct job_store){folder->root, folder->root_is_home, folder->parallel,
                                    &(*service)->shell, &call.reply.text};
    int rc = job_message_decode(request, &call.request, err);
    if (!rc)
        rc = answer(&call, err);
    if (!rc)
        job_message_encode(&call.reply, reply);
    if (!rc && (reply->failed || call.store.failed))
        rc = error_set(err, ERR_NOMEM, "cannot look at the jobs");
    job_message_free(&call.request);
    job_message_free(&call.reply);
    job_store_close(&call.store);
    return rc;
}

void job_service_free(struct job_service *service)
{
    if (!service)
        return;
    remove_unsubmitted(service);
    slurm_shell_stop(&service->shell);
    free(service);
}
