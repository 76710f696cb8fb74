/* hpcsync logs. The laptop keeps its place in each log, so a new link goes on where the last ended.
 */
#include "cli/report.h"
#include "os/platform.h"
#include "sync/jobs/job_cache.h"
#include "sync/jobs/job_choice.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_EVERY_MS = 500,
    READ_PER_LOG_MS = 20, /* more, since an array may have thousands */
    LOG_DUE_S = 10,       /* after the start of a job */
    /* Slurm is asked less and less often, since a whole site shares its controller. */
    ASK_FIRST_MS = 1000,
    ASK_MAX_MS = 30000,
    RETRY_FIRST_MS = 500,
    RETRY_MAX_MS = 15000,
};

struct following {
    const struct sync_args *args;
    struct session *session;
    struct job_name name;
    char label[48];
    char *folder;
    struct job_message state; /* the last answer that had the job */
    const struct job_record *job;
    struct job_message reading; /* the request, with our place in each log */
    const char *last_shown[2];  /* on stdout and stderr */
    char said[256];
    uint64_t ask_every_ms, next_ask_ms;
};

/* ssh may have made the descriptor non-blocking. */
static int write_all(int fd, const void *data, size_t bytes, struct error *err)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t put = write(fd, (const char *)data + done, bytes - done);
        if (put < 0 && errno == EPIPE)
            return error_set(err, ERR_CANCELLED, "nobody reads the log");
        if (put < 0 && errno != EAGAIN && errno != EINTR)
            return error_sys(err, errno, "cannot write the log");
        if (put < 0)
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        done += MAX_OF(put, 0);
    }
    return 0;
}

static int show(struct following *self, const struct job_file *piece, struct error *err)
{
    struct job_files *places = &self->reading.files;
    struct job_file *place = job_files_find(places, piece->path);
    if (!place) {
        job_files_add(places, &(struct job_file){piece->path, .kind = JOB_LOG});
        job_files_sort(places);
        place = job_files_find(places, piece->path);
    }
    if (!place)
        return error_set(err, ERR_NOMEM, "cannot follow %s", piece->path);
    place->size = piece->size;
    place->hash = piece->hash;
    if (piece->mark)
        report_say(self->args->cli.report, NOTICE_INFO, "%s has started anew", piece->path);

    int stream = piece->mode != 0, fd = stream ? STDERR_FILENO : STDOUT_FILENO;
    if (piece->data.len && self->job->task_count > 1 && !*self->name.index &&
        self->last_shown[stream] != place->path && !self->args->cli.quiet &&
        (write_all(fd, "==> ", 4, err) || write_all(fd, place->path, strlen(place->path), err) ||
         write_all(fd, " <==\n", 5, err)))
        return err->code;
    if (piece->data.len)
        self->last_shown[stream] = place->path;
    return write_all(fd, piece->data.data, piece->data.len, err);
}

static int read_on(struct following *self, struct error *err)
{
    struct job_message reply = {0};
    int rc;
    do {
        rc = job_choice_ask(self->session, self->args, &self->reading, &reply, err);
        for (size_t i = 0; !rc && i < reply.files.count; i++)
            rc = show(self, &reply.files.items[i], err);
    } while (!rc && reply.flag);
    job_message_free(&reply);
    return rc;
}

static const struct job_task *foremost(const struct following *self)
{
    static const struct job_task unknown = {"", "UNKNOWN", "", "", .status = JOB_NO_STATUS};
    const struct job_task *task = job_record_foremost(self->job, self->name.index);
    return task ? task : &unknown;
}

static void say_why_it_waits(struct following *self)
{
    const struct job_task *task = foremost(self);
    char now[sizeof self->said] = "";
    if (job_task_waits(task))
        snprintf(now, sizeof now, "%s", *task->reason ? task->reason : task->state);
    if (!strcmp(now, self->said))
        return;
    if (*now)
        report_say(self->args->cli.report, NOTICE_INFO, "job %s waits: %s", self->label, now);
    else
        self->ask_every_ms = ASK_FIRST_MS; /* a job that fails does so mostly at its start */
    memcpy(self->said, now, sizeof now);
}

static int ask_state(struct following *self, struct error *err)
{
    struct job_message reply = {0}, request = {JOB_LIST, !self->folder, .folder = self->folder};
    const struct job_record *job = NULL;
    int rc = job_choice_ask(self->session, self->args, &request, &reply, err);
    if (!rc)
        rc = job_choice_find(&reply.jobs, self->name, &job, err);
    if (!rc && !self->folder) {
        job_cache_keep_ids(session_root(self->session), &reply.jobs, true);
        self->reading.folder = self->folder = strdup(job->folder);
        snprintf(self->label, sizeof self->label, "%" PRIu64 "%s%s", job->id,
                 *self->name.index ? "_" : "", self->name.index);
        rc = self->folder ? 0 : error_set(err, ERR_NOMEM, "cannot follow the job");
    }
    job_message_free(rc ? &reply : &self->state);
    if (!rc) {
        self->state = reply;
        self->job = job;
        say_why_it_waits(self);
    }
    self->next_ask_ms = platform_now_ms() + self->ask_every_ms;
    self->ask_every_ms = MIN_OF(self->ask_every_ms + self->ask_every_ms / 4, ASK_MAX_MS);
    return rc;
}

static bool is_over(const struct following *self)
{
    const struct job_task *task = foremost(self);
    return job_task_has_ended(task) || !strcmp(task->reason, "DependencyNeverSatisfied") ||
           (!self->args->follow && (self->reading.files.count || task->elapsed_s >= LOG_DUE_S));
}

/* The state comes first, so that the last read is later than the job's last write. */
static int look(struct following *self, struct error *err)
{
    int rc = platform_now_ms() >= self->next_ask_ms ? ask_state(self, err) : 0;
    if (rc == ERR_IO && self->job) { /* the controller is often slow, or being restarted */
        report_say(self->args->cli.report, NOTICE_WARNING, "%s", err->message);
        rc = 0;
    }
    return rc ? rc : read_on(self, err);
}

/* A refused login is not tried again, because that could lock the account. */
static int follow(struct following *self, struct error *err)
{
    for (unsigned failures = 0;;) {
        int rc = look(self, err);
        if (rc ? rc != ERR_REMOTE || !self->job : is_over(self))
            return rc;
        if (rc && failures < 2)
            report_say(self->args->cli.report, NOTICE_WARNING, "%s; %s", err->message,
                       failures ? "waiting for it to come back" : "connecting again");
        failures = rc ? failures + 1 : 0;
        platform_sleep_ms(rc ? MIN_OF(RETRY_FIRST_MS << MIN_OF(failures - 1, 8), RETRY_MAX_MS)
                             : READ_EVERY_MS +
                                   READ_PER_LOG_MS * (long)MIN_OF(self->reading.files.count, 1000));
    }
}

static int conclude(const struct following *self)
{
    struct report *report = self->args->cli.report;
    const struct job_task *task = foremost(self);
    bool succeeded = !strcmp(task->state, "COMPLETED");
    char status[40] = "";
    if (task->status != JOB_NO_STATUS)
        snprintf(status, sizeof status, ", exit status %" PRIu64, task->status);
    if (!self->reading.files.count && !job_task_waits(task))
        report_say(report, NOTICE_WARNING, "job %s has no log at %s", self->label,
                   self->job->logs[0]);
    report_say(report, succeeded || !self->args->follow ? NOTICE_INFO : NOTICE_ERROR,
               "job %" PRIu64 "%s%s: %s%s%s%s", self->job->id, *task->index ? "_" : "", task->index,
               task->state, *task->reason ? ", " : "", task->reason, status);
    return (self->args->follow ? succeeded : self->reading.files.count > 0) ? EXIT_DONE
                                                                            : EXIT_FAILED;
}

int command_logs(struct cli_args *cli)
{
    struct following self = {(const struct sync_args *)cli, .name = {0, ""},
                             .ask_every_ms = ASK_FIRST_MS};
    self.reading = (struct job_message){JOB_READ_LOGS, .words = {&self.name.index, 1}};
    struct cli_list typed = cli->operands;
    struct error err;
    int rc = cli->json ? error_set(&err, ERR_USAGE, "a log is not JSON: hpcsync jobs --json is")
                       : job_choice_open(self.args, &typed, &self.session, &err);
    if (!rc && typed.count > 1)
        rc = error_set(&err, ERR_USAGE, "logs takes one JOB");
    if (!rc && typed.count)
        job_name_parse(typed.items[0], &self.name);
    if (!rc)
        rc = follow(&self, &err);
    int status = !rc                   ? conclude(&self)
                 : rc != ERR_CANCELLED ? report_error(cli->report, &err)
                 : self.args->follow   ? EXIT_FAILED
                                       : EXIT_DONE;
    session_close(self.session);
    job_message_free(&self.state);
    job_message_free(&self.reading);
    free(self.folder);
    return status;
}
