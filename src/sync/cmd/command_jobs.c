/* hpcsync jobs and cancel. */
#include "base/path.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/report.h"
#include "sync/jobs/job_cache.h"
#include "sync/jobs/job_choice.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NAME_MAX_COLUMNS 40

enum {
    COLUMN_ID,
    COLUMN_NAME,
    COLUMN_STATE,
    COLUMN_TIME,
    COLUMN_SUBMITTED,
    COLUMN_COMMIT,
    COLUMNS
};

static bool is_alike(const struct job_task *a, const struct job_task *b)
{
    return !strcmp(a->state, b->state) && a->status == b->status;
}

/* "FAILED (exit 3)", or for an array "2 RUNNING, 8 PENDING (Priority)". */
static void put_states(struct buf *out, const struct job_record *job)
{
    const struct job_task *kinds[16];
    size_t counts[COUNT_OF(kinds)] = {0}, kind_count = 0;
    for (size_t i = 0; i < job->task_count; i++) {
        size_t at = 0;
        while (at < kind_count && !is_alike(kinds[at], &job->tasks[i]))
            at++;
        if (at == kind_count && at < COUNT_OF(kinds))
            kinds[kind_count++] = &job->tasks[i];
        if (at < kind_count)
            counts[at]++;
    }
    for (size_t i = 0; i < kind_count; i++) {
        if (*kinds[i]->index)
            buf_printf(out, "%s%zu ", i ? ", " : "", counts[i]);
        buf_puts(out, kinds[i]->state);
        if (*kinds[i]->reason)
            buf_printf(out, " (%s)", kinds[i]->reason);
        else if (kinds[i]->status != JOB_NO_STATUS)
            buf_printf(out, " (exit %" PRIu64 ")", kinds[i]->status);
    }
}

static uint64_t longest_s(const struct job_record *job)
{
    uint64_t longest = 0;
    for (size_t i = 0; i < job->task_count; i++)
        longest = MAX_OF(longest, job->tasks[i].elapsed_s);
    return longest;
}

static void put_cell(struct buf *out, const struct job_record *job, int column)
{
    static const char *const headings[] = {"JOB", "NAME", "STATE", "TIME", "SUBMITTED", "COMMIT"};
    struct tm parts;
    char when[32] = "-";
    if (!job) {
        buf_puts(out, headings[column]);
    } else if (column == COLUMN_ID) {
        buf_printf(out, "%" PRIu64, job->id);
    } else if (column == COLUMN_NAME) {
        text_put_escaped(out, job->name);
    } else if (column == COLUMN_STATE) {
        put_states(out, job);
    } else if (column == COLUMN_TIME) {
        uint64_t seconds = longest_s(job);
        buf_printf(out, "%" PRIu64 ":%02d:%02d", seconds / 3600, (int)(seconds / 60 % 60),
                   (int)(seconds % 60));
    } else if (column == COLUMN_SUBMITTED) {
        if (localtime_r(&(time_t){(time_t)job->submitted_s}, &parts))
            strftime(when, sizeof when, "%Y-%m-%d %H:%M", &parts);
        buf_puts(out, when);
    } else {
        buf_printf(out, "%.7s%s%s", *job->commit ? job->commit : "-", job->dirty ? " dirty" : "",
                   job->live ? " live" : "");
    }
}

static int print_table(struct report *report, const struct job_list *jobs, struct error *err)
{
    size_t widths[COLUMNS] = {0};
    struct buf line = {0};
    for (size_t i = 0; i < (jobs->count + 1) * COLUMNS; i++) {
        line.len = 0;
        put_cell(&line, i < COLUMNS ? NULL : &jobs->items[i / COLUMNS - 1], i % COLUMNS);
        widths[i % COLUMNS] = MAX_OF(widths[i % COLUMNS], MIN_OF(line.len, NAME_MAX_COLUMNS));
    }
    for (size_t row = 0; row <= jobs->count && !line.failed; row++) {
        line.len = 0;
        for (int column = 0; column < COLUMNS; column++) {
            size_t end = line.len + widths[column];
            put_cell(&line, row ? &jobs->items[row - 1] : NULL, column);
            if (column + 1 < COLUMNS)
                buf_printf(&line, "%*s", (int)(end - MIN_OF(line.len, end)) + 2, "");
        }
        if (buf_text(&line))
            report_result(report, buf_text(&line), '\n');
    }
    int rc = line.failed ? error_set(err, ERR_NOMEM, "cannot list the jobs") : 0;
    buf_free(&line);
    return rc;
}

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

static void put_task_json(struct json *json, const struct job_task *task, uint64_t elapsed_s)
{
    json_text(json, "state", task ? task->state : NULL);
    json_text(json, "reason", task ? text_or_null(task->reason) : NULL);
    if (task && task->status != JOB_NO_STATUS)
        json_number(json, "exit_status", task->status);
    else
        json_text(json, "exit_status", NULL);
    json_number(json, "elapsed_s", elapsed_s);
}

static void print_json(struct report *report, const struct job_message *reply)
{
    struct json json = {0};
    json_open(&json, NULL, JSON_ARRAY);
    for (size_t i = 0; i < reply->jobs.count; i++) {
        const struct job_record *job = &reply->jobs.items[i];
        json_open(&json, NULL, JSON_OBJECT);
        json_number(&json, "id", job->id);
        json_text(&json, "name", job->name);
        put_task_json(&json, job_record_foremost(job, ""), longest_s(job));
        json_number(&json, "submitted", job->submitted_s);
        json_text(&json, "commit", text_or_null(job->commit));
        json_bool(&json, "dirty", job->dirty);
        json_bool(&json, "live", job->live);
        json_text(&json, "command", text_or_null(job->command));
        char *folder = strcmp(job->runs_in, JOB_RUNS_LIVE)
                           ? path_join(reply->folder, *job->runs_in ? job->runs_in : job->folder)
                           : NULL;
        json_text(&json, "folder", folder);
        free(folder);
        json_open(&json, "tasks", JSON_ARRAY);
        for (size_t at = 0; at < job->task_count && *job->tasks[at].index; at++) {
            json_open(&json, NULL, JSON_OBJECT);
            json_number(&json, "index", strtoull(job->tasks[at].index, NULL, 10));
            put_task_json(&json, &job->tasks[at], job->tasks[at].elapsed_s);
            json_close(&json);
        }
        json_close(&json);
        json_close(&json);
    }
    json_print(&json, report);
}

static int list_jobs(const struct sync_args *args, struct session *session,
                     struct job_message *reply, struct error *err)
{
    struct report *report = args->cli.report;
    struct job_message request = {args->clean ? JOB_CLEAN : JOB_LIST,
                                  !args->clean || args->dry_run};
    if (job_choice_ask(session, args, &request, reply, err))
        return err->code;
    if (args->cli.json)
        print_json(report, reply);
    else if (reply->jobs.count && print_table(report, &reply->jobs, err))
        return err->code;
    report_flush(report);
    if (args->clean)
        report_say(report, NOTICE_INFO, "%s the folders of %s",
                   args->dry_run ? "would remove" : "removed",
                   text_count_of(reply->jobs.count, "job").text);
    else if (!reply->jobs.count)
        report_say(report, NOTICE_INFO, "this project has no job; hpcsync submit starts one");
    if (!args->clean)
        job_cache_keep_ids(session_root(session), &reply->jobs, true);
    return 0;
}

int command_jobs(struct cli_args *cli)
{
    const struct sync_args *args = (const struct sync_args *)cli;
    struct session *session = NULL;
    struct job_message reply = {0};
    struct error err;
    int rc = session_open_only(args, &session, &err);
    if (!rc)
        rc = list_jobs(args, session, &reply, &err);
    job_message_free(&reply);
    session_close(session);
    return rc ? report_error(cli->report, &err) : EXIT_DONE;
}

/* Puts those of `typed` that have yet to end after the two places at the start of `words`. */
static int choose_victims(const struct sync_args *args, const struct job_list *jobs,
                          struct cli_list typed, const char **words, size_t *count,
                          struct error *err)
{
    for (size_t i = 0; i < typed.count; i++) {
        struct job_name name;
        const struct job_record *job;
        job_name_parse(typed.items[i], &name);
        if (job_choice_find(jobs, name, &job, err))
            return error_prefix(err, "cancelled nothing");
        const struct job_task *task = job_record_foremost(job, name.index);
        if (task && job_task_has_ended(task)) {
            report_say(args->cli.report, NOTICE_INFO, "job %s has ended already: %s",
                       typed.items[i], task->state);
            continue;
        }
        if (*count && strcmp(words[1], job->cluster))
            return error_set(err, ERR_REFUSED, "cancel the jobs of one cluster at a time");
        words[0] = "--clusters";
        words[1] = job->cluster;
        words[2 + (*count)++] = typed.items[i];
    }
    return 0;
}

static int cancel_jobs(const struct sync_args *args, struct session *session, struct cli_list typed,
                       struct error *err)
{
    if (!typed.count)
        return error_set(err, ERR_USAGE, "cancel needs a JOB");
    const char **words = calloc(typed.count + 2, sizeof *words);
    if (!words)
        return error_set(err, ERR_NOMEM, "cannot cancel the jobs");
    struct job_message before = {0}, after = {0};
    size_t count = 0;
    int rc = job_choice_ask(session, args, &(struct job_message){JOB_LIST}, &before, err);
    if (!rc)
        rc = choose_victims(args, &before.jobs, typed, words, &count, err);
    if (!rc && count && !args->dry_run) {
        size_t skipped = *words[1] ? 0 : 2;
        struct job_message request = {JOB_CANCEL, .words = {words + skipped, count + 2 - skipped}};
        rc = job_choice_ask(session, args, &request, &after, err);
    }
    for (size_t i = 0; !rc && i < count; i++)
        report_say(args->cli.report, NOTICE_INFO, "%s job %s",
                   args->dry_run ? "would cancel" : "cancelled", words[2 + i]);
    if (!rc && args->cli.json) {
        struct json json = {0};
        json_open(&json, NULL, JSON_ARRAY);
        for (size_t i = 0; i < count; i++)
            json_text(&json, NULL, words[2 + i]);
        json_print(&json, args->cli.report);
    }
    job_message_free(&before);
    job_message_free(&after);
    free(words);
    return rc;
}

int command_cancel(struct cli_args *cli)
{
    const struct sync_args *args = (const struct sync_args *)cli;
    struct cli_list typed = cli->operands;
    struct session *session = NULL;
    struct error err;
    int rc = job_choice_open(args, &typed, &session, &err);
    if (!rc)
        rc = cancel_jobs(args, session, typed, &err);
    session_close(session);
    return rc ? report_error(cli->report, &err) : EXIT_DONE;
}
