#include "stage/cmd/job_commands.h"

#include "base/text.h"
#include "cli/report.h"
#include "os/io.h"
#include "stage/job/fanout.h"
#include "stage/job/interrupt.h"
#include "stage/job/launch.h"
#include "stage/publish/stage_summary.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* As in a shell. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static struct report *report_of(const struct job *job)
{
    return job->args->cli.report;
}

/* Work that a signal stopped has been cleared away by now, and ends by that signal. */
static int fail(const struct job *job, const struct error *err)
{
    int signal = interrupt_pending();
    if (!signal)
        return report_error(report_of(job), err);
    report_say(report_of(job), NOTICE_WARNING, "stopped by a signal (%s)", strsignal(signal));
    interrupt_die(signal);
}

static int with_job(struct cli_args *args, int (*work)(struct job *job))
{
    struct job job;
    struct error err;
    int status, rc = job_open(&job, (const struct stage_args *)args, &err);
    if (!rc && !fanout_is_task())
        status = work(&job);
    else
        status = rc || fanout_serve(&job, &err) ? fail(&job, &err) : EXIT_DONE;
    job_close(&job);
    return status;
}

static int print_json(const struct job *job, struct buf *json)
{
    struct error err;
    int rc = json->failed ? error_set(&err, ERR_NOMEM, "cannot print the result") : 0;
    if (!rc)
        report_output(report_of(job), json);
    buf_free(json);
    return rc ? fail(job, &err) : EXIT_DONE;
}

static void summarise(const struct job *job, uint64_t elapsed_ms)
{
    struct source_result sum = {0};
    bool reused = true;
    for (size_t i = 0; i < job->count; i++) {
        const struct source_result *result = &job->datasets[i].result;
        sum.files += result->files;
        sum.bytes += result->bytes;
        sum.mac_files += result->mac_files;
        sum.damaged += result->damaged;
        reused &= job->datasets[i].reused;
    }

    struct buf line = {0};
    buf_printf(&line, "%s %s (%s)",
               sum.damaged ? "salvaged"
               : reused    ? "reused"
                           : "staged",
               summary_count(sum.files, "file").text, text_size(sum.bytes).text);
    if (job->nodes)
        buf_printf(&line, " on %s", summary_count(job->nodes, "node").text);
    buf_printf(&line, " in %s", text_duration(elapsed_ms).text);
    if (sum.damaged)
        buf_puts(&line, "; the rest is damaged");
    if (job_store(job) && !job->sites[job->turn].cleaned && !job->args->cli.command.count)
        buf_puts(&line, "; run `hpcstage clean` when you are done with it");
    summary_mac_files(report_of(job), sum.mac_files);
    if (buf_text(&line))
        report_say(report_of(job), sum.damaged ? NOTICE_WARNING : NOTICE_INFO, "%s",
                   buf_text(&line));
    buf_free(&line);
}

/* Returns whether output had to stay in a copy. Any other failure is only a warning. */
static bool release(const struct job *job, bool keep)
{
    struct error err;
    bool stuck = false;
    /* This node comes first, because Slurm starts no step in a job that it is ending. */
    int rc = job_release(job, keep, &stuck, &err);
    if (job->nodes && job_store(job) && fanout_release(job, &stuck, rc ? &(struct error){0} : &err))
        rc = ERR_REMOTE;
    if (rc)
        report_say(report_of(job), NOTICE_WARNING,
                   "%s; `hpcstage clean` in a later job there moves out what was written in the "
                   "staged data, and removes the rest",
                   err.message);
    return stuck;
}

static int stage(struct job *job, enum lease_kind kind, struct error *err)
{
    uint64_t start_ms = platform_now_ms();
    int rc;
    do
        rc = job->nodes ? fanout_stage(job, err) : job_stage(job, kind, err);
    while (rc && job_move_on(job, err));
    if (!rc && interrupt_pending()) {
        (void)release(job, job->args->keep);
        rc = error_set(err, ERR_CANCELLED, "stopped");
    }
    if (!rc)
        summarise(job, platform_now_ms() - start_ms);
    return rc;
}

static void put_dataset(struct buf *json, const struct dataset *dataset)
{
    const struct source_result *result = &dataset->result;
    buf_puts(json, "{\"source\": ");
    text_put_json(json, dataset->operand);
    buf_puts(json, ", \"path\": ");
    text_put_json(json, dataset->path);
    buf_printf(json,
               ", \"reused\": %s, \"files\": %" PRIu64 ", \"folders\": %" PRIu64
               ", \"links\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"mac_files\": %" PRIu64
               ", \"salvaged\": %s}",
               dataset->reused ? "true" : "false", result->files, result->folders, result->links,
               result->bytes, result->mac_files, result->damaged ? "true" : "false");
}

static int extract(struct job *job)
{
    struct error err;
    if (stage(job, LEASE_EXTRACT, &err))
        return fail(job, &err);

    int status = EXIT_DONE;
    if (job->args->cli.json) {
        struct buf json = {0};
        buf_printf(&json, "{\"nodes\": %zu, \"datasets\": [", MAX_OF(job->nodes, 1));
        for (size_t i = 0; i < job->count; i++) {
            buf_puts(&json, i ? ", " : "");
            put_dataset(&json, &job->datasets[i]);
        }
        buf_puts(&json, "]}\n");
        status = print_json(job, &json);
    }
    for (size_t i = 0; i < job->count; i++) {
        if (!job->args->cli.json)
            report_result(report_of(job), job->datasets[i].path, '\n');
        if (job->datasets[i].result.damaged)
            status = EXIT_FAILED;
    }
    return status;
}

/* Before the data sets are staged, their names stand in for their paths. */
static int prepare(const struct job *job, struct names *argv, struct names *envp, struct error *err)
{
    struct names paths = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < job->count; i++) {
        const struct dataset *dataset = &job->datasets[i];
        rc = names_adopt(&paths, strdup(dataset->path ? dataset->path : dataset->operand), err);
    }
    names_free(argv);
    if (!rc)
        rc = launch_expand(job->args->cli.command.items, &paths, argv, err);
    if (!rc && envp)
        rc = launch_environment(&paths, job->staging.progress, envp, err);
    names_free(&paths);
    return rc;
}

static struct ending run_staged(const struct job *job, struct names *argv)
{
    struct ending ending = {EXIT_NOT_STARTED};
    struct names envp = {0};
    struct error err;
    int rc = prepare(job, argv, &envp, &err);
    if (!rc && (rc = launch_run(argv, &envp, job->staging.progress, &ending, &err)))
        ending.status = err.sys == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    if (rc)
        (void)report_error(report_of(job), &err);
    names_free(&envp);
    return ending;
}

static int run(struct job *job)
{
    struct names argv = {0};
    struct error err;
    struct ending ending;
    if (prepare(job, &argv, NULL, &err) || stage(job, LEASE_RUN, &err)) {
        ending = (struct ending){fail(job, &err) == EXIT_USAGE ? EXIT_USAGE : EXIT_NOT_STARTED};
    } else {
        ending = run_staged(job, &argv);
        /* The command's own failure is never hidden. */
        if (release(job, job->args->keep) && !ending.status)
            ending.status = EXIT_FAILED;
    }
    names_free(&argv);
    if (ending.signal == SIGINT)
        interrupt_die(SIGINT);
    return ending.status;
}

static int print_survey(const struct job *job, const struct survey *survey)
{
    static const char *const verdicts[] = {
        [FLAW_NONE] = "usable",       [FLAW_UNSET] = "unset",   [FLAW_RELATIVE] = "relative",
        [FLAW_UNUSABLE] = "unusable", [FLAW_SHARED] = "shared", [FLAW_EXPOSED] = "exposed",
        [FLAW_TAKEN] = "taken",       [FLAW_SMALL] = "small",
    };
    const struct room *room = &survey->chosen->room;
    struct buf json = {0};
    buf_puts(&json, "{\"path\": ");
    text_put_json(&json, survey->chosen->dir);
    buf_puts(&json, ", \"file_system\": ");
    text_put_json(&json, room->fs.name);
    buf_printf(&json, ", \"free_bytes\": %" PRIu64 ", \"cleaned\": %s, \"candidates\": [",
               MIN_OF(room->fs.free_bytes, room->memory_bytes),
               site_is_cleaned(survey->chosen) ? "true" : "false");
    for (size_t i = 0; i < survey->count; i++) {
        const struct candidate *candidate = &survey->candidates[i];
        buf_printf(&json, "%s{\"name\": \"%s\", \"verdict\": \"%s\", \"path\": ", i ? ", " : "",
                   candidate->site->pattern, verdicts[site_judge(candidate)]);
        if (candidate->dir)
            text_put_json(&json, candidate->dir);
        buf_puts(&json, candidate->dir ? "}" : "null}");
    }
    buf_puts(&json, "]}\n");
    return print_json(job, &json);
}

static int scratch(struct job *job)
{
    struct survey survey;
    struct error err;
    int status = EXIT_DONE;
    if (scratch_survey(job->datasets, job->count, false, job->staging.progress, &survey, &err) ||
        io_make_dirs(survey.chosen->dir, 0700, &err))
        status = fail(job, &err);
    else if (job->args->cli.json)
        status = print_survey(job, &survey);
    else
        report_result(report_of(job), survey.chosen->dir, '\n');
    scratch_survey_free(&survey);
    return status;
}

static int clean(struct job *job)
{
    struct cleaning total = {.first_pass = job->nodes > 0};
    struct error err;
    /* Only we can end the leases that this script took with --this-node. What is left here is then
     * counted by this node's task. */
    int rc = job_clean(job, &total, &err);
    if (!rc && job->nodes)
        rc = fanout_clean(job, &total, &err);
    if (rc)
        return fail(job, &err);

    report_say(report_of(job), NOTICE_INFO, "removed %" PRIu64 " cop%s (%s), kept %" PRIu64,
               total.removed, total.removed == 1 ? "y" : "ies", text_size(total.bytes).text,
               total.kept);
    if (!job->args->cli.json)
        return EXIT_DONE;
    struct buf json = {0};
    buf_printf(&json,
               "{\"nodes\": %zu, \"removed\": %" PRIu64 ", \"bytes\": %" PRIu64
               ", \"kept\": %" PRIu64 "}\n",
               MAX_OF(job->nodes, 1), total.removed, total.bytes, total.kept);
    return print_json(job, &json);
}

int command_extract(struct cli_args *args)
{
    return with_job(args, extract);
}

int command_run(struct cli_args *args)
{
    return with_job(args, run);
}

int command_scratch(struct cli_args *args)
{
    return with_job(args, scratch);
}

int command_clean(struct cli_args *args)
{
    return with_job(args, clean);
}
