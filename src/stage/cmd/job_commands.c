#include "stage/cmd/stage_commands.h"

#include "base/text.h"
#include "cli/report.h"
#include "os/io.h"
#include "stage/job/fanout.h"
#include "stage/job/interrupt.h"
#include "stage/job/job_results.h"
#include "stage/publish/stage_summary.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* As in a shell. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static struct report *report_of(const struct stage_job *job)
{
    return job->args->cli.report;
}

/* Work that a signal stopped has been cleared away by now, and ends by that signal. */
static int fail(const struct stage_job *job, const struct error *err)
{
    int signal = interrupt_pending();
    if (!signal)
        return report_error(report_of(job), err);
    report_say(report_of(job), NOTICE_WARNING, "stopped by a signal (%s)", strsignal(signal));
    interrupt_die(signal);
}

static int with_job(struct cli_args *args, int (*work)(struct stage_job *job))
{
    struct stage_job job;
    struct error err;
    int status, rc = stage_job_open(&job, (const struct stage_args *)args, &err);
    job.staging.options.has_company = job.count > 1;
    if (!rc && !fanout_is_task())
        status = work(&job);
    else
        status = rc || fanout_serve(&job, &err) ? fail(&job, &err) : EXIT_DONE;
    stage_job_close(&job);
    return status;
}

static void summarise(const struct stage_job *job, uint64_t elapsed_ms)
{
    struct source_result sum = {0};
    bool reused = true;
    for (size_t i = 0; i < job->count; i++) {
        const struct source_result *result = &job->sources[i].result;
        sum.files += result->files;
        sum.bytes += result->bytes;
        sum.mac_files += result->mac_files;
        sum.damaged += result->damaged;
        reused &= job->sources[i].reused;
    }

    struct buf line = {0};
    buf_printf(&line, "%s %s (%s)",
               sum.damaged ? "salvaged"
               : reused    ? "reused"
                           : "staged",
               text_count_of(sum.files, "file").text, text_size(sum.bytes).text);
    if (job->nodes)
        buf_printf(&line, " on %s", text_count_of(job->nodes, "node").text);
    buf_printf(&line, " in %s", text_duration(elapsed_ms).text);
    if (sum.damaged)
        buf_puts(&line, "; the rest is damaged");
    if (stage_job_store(job) && !job->sites[job->turn].cleaned && !job->args->cli.command.count)
        buf_puts(&line, "; run `hpcstage clean` when you are done with it");
    summary_mac_files(report_of(job), sum.mac_files);
    if (buf_text(&line))
        report_say(report_of(job), sum.damaged ? NOTICE_WARNING : NOTICE_INFO, "%s",
                   buf_text(&line));
    buf_free(&line);
}

/* Returns whether output had to stay in a copy. Any other failure is only a warning. */
static bool release(const struct stage_job *job, bool keep)
{
    struct error err;
    bool stuck = false;
    /* This node comes first, because Slurm starts no step in a job that it is ending. */
    int rc = stage_job_release(job, keep, &stuck, &err);
    if (job->nodes && job->count && stage_job_store(job) &&
        fanout_release(job, &stuck, rc ? &(struct error){0} : &err))
        rc = ERR_REMOTE;
    if (rc)
        report_say(report_of(job), NOTICE_WARNING,
                   "%s; `hpcstage clean` in a later job there moves out what was written in the "
                   "staged data, and removes the rest",
                   err.message);
    return stuck;
}

static int check_includes(const struct stage_job *job, struct error *err)
{
    uint64_t unmatched = job->count ? UINT64_MAX : 0;
    for (size_t i = 0; i < job->count; i++)
        unmatched &= job->sources[i].result.unmatched;
    return source_check_includes(&job->staging.options, "any source", unmatched, err);
}

static int stage(struct stage_job *job, enum lease_kind kind, struct error *err)
{
    uint64_t start_ms = platform_now_ms();
    int rc;
    do
        rc = job->nodes ? fanout_stage(job, err) : stage_job_stage(job, kind, err);
    while (rc && stage_job_move_on(job, err));
    if (rc)
        return rc;
    rc = interrupt_pending() ? error_set(err, ERR_CANCELLED, "stopped") : check_includes(job, err);
    if (rc)
        (void)release(job, job->args->keep);
    if (!rc && job->count)
        summarise(job, platform_now_ms() - start_ms);
    return rc;
}

static void print_sources(const struct stage_job *job)
{
    struct json json = {.spaced = true};
    json_open(&json, NULL, JSON_OBJECT);
    json_number(&json, "nodes", MAX_OF(job->nodes, 1));
    json_open(&json, "datasets", JSON_ARRAY);
    for (size_t i = 0; i < job->count; i++) {
        const struct staged_source *staged = &job->sources[i];
        json_open(&json, NULL, JSON_OBJECT);
        json_text(&json, "source", staged->operand);
        json_text(&json, "path", staged->path);
        json_bool(&json, "reused", staged->reused);
        json_number(&json, "files", staged->result.files);
        json_number(&json, "folders", staged->result.folders);
        json_number(&json, "links", staged->result.links);
        json_number(&json, "bytes", staged->result.bytes);
        json_number(&json, "mac_files", staged->result.mac_files);
        json_bool(&json, "salvaged", staged->result.damaged);
        json_close(&json);
    }
    json_print(&json, report_of(job));
}

static int extract(struct stage_job *job)
{
    struct error err;
    if (stage(job, LEASE_EXTRACT, &err))
        return fail(job, &err);

    int status = EXIT_DONE;
    if (job->args->cli.json)
        print_sources(job);
    for (size_t i = 0; i < job->count; i++) {
        if (!job->args->cli.json)
            report_result(report_of(job), job->sources[i].path, '\n');
        if (job->sources[i].result.damaged)
            status = EXIT_FAILED;
    }
    return status;
}

/* Before the sources are staged, their names stand in for their paths. */
static int prepare(const struct stage_job *job, const char *results, struct name_list *argv,
                   struct name_list *envp, struct error *err)
{
    struct launch_paths paths = {.results = job->args->out ? results : NULL};
    for (const struct staged_source *staged = job->sources; staged < job->sources + job->count;
         staged++)
        name_list_add(&paths.sources, staged->path ? staged->path : staged->operand);
    name_list_free(argv);
    int rc = name_list_check(&paths.sources, err);
    if (!rc)
        rc = launch_expand(job->args->cli.command.items, &paths, argv, err);
    if (!rc && envp)
        rc = launch_environment(&paths, job->staging.progress, envp, err);
    name_list_free(&paths.sources);
    return rc;
}

static struct launch_ending run_staged(const struct stage_job *job, const char *results,
                                       struct name_list *argv)
{
    struct launch_ending ending = {EXIT_NOT_STARTED};
    struct name_list envp = {0};
    struct error err;
    int rc = prepare(job, results, argv, &envp, &err);
    if (!rc && (rc = launch_run(argv, &envp, job->staging.progress, &ending, &err)))
        ending.status = err.sys == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    if (rc)
        (void)report_error(report_of(job), &err);
    name_list_free(&envp);
    return ending;
}

static int run(struct stage_job *job)
{
    struct name_list argv = {0};
    struct job_results results = {0};
    struct error err, undelivered;
    struct launch_ending ending = {EXIT_NOT_STARTED};
    int rc = job->count || job->args->out
                 ? prepare(job, "", &argv, NULL, &err)
                 : error_set(&err, ERR_USAGE, "run needs a SOURCE, or --out");
    if (!rc)
        rc = job_results_claim(&results, job, &err);
    bool staged = !rc && !(rc = stage(job, LEASE_RUN, &err));
    if (staged && !(rc = job_results_open(&results, job, &err)))
        ending = run_staged(job, results.path.text, &argv);

    /* The results come first, since SIGKILL may be near. */
    bool stuck = job_results_close(&results, job, ending, &undelivered);
    if (stuck)
        (void)report_error(report_of(job), &undelivered);
    stuck |= staged && release(job, job->args->keep);
    if (rc && fail(job, &err) == EXIT_USAGE)
        ending.status = EXIT_USAGE;
    /* The command's own failure is never hidden. */
    if (stuck && !ending.status)
        ending.status = EXIT_FAILED;
    name_list_free(&argv);
    if (ending.signal == SIGINT)
        interrupt_die(SIGINT);
    return ending.status;
}

static void print_choice(const struct stage_job *job, const struct scratch_choice *choice)
{
    static const char *const verdicts[] = {
        [FLAW_NONE] = "usable",       [FLAW_UNSET] = "unset",   [FLAW_RELATIVE] = "relative",
        [FLAW_UNUSABLE] = "unusable", [FLAW_SHARED] = "shared", [FLAW_EXPOSED] = "exposed",
        [FLAW_TAKEN] = "taken",       [FLAW_SMALL] = "small",
    };
    const struct free_space *space = &choice->chosen->space;
    struct json json = {.spaced = true};
    json_open(&json, NULL, JSON_OBJECT);
    json_text(&json, "path", choice->chosen->dir);
    json_text(&json, "file_system", space->fs.name);
    json_number(&json, "free_bytes", MIN_OF(space->fs.free_bytes, space->memory_bytes));
    json_bool(&json, "cleaned", site_is_cleaned(choice->chosen));
    json_open(&json, "candidates", JSON_ARRAY);
    for (size_t i = 0; i < choice->count; i++) {
        const struct site_candidate *candidate = &choice->candidates[i];
        json_open(&json, NULL, JSON_OBJECT);
        json_text(&json, "name", candidate->site->pattern);
        json_text(&json, "verdict", verdicts[site_judge(candidate)]);
        json_text(&json, "path", candidate->dir);
        json_close(&json);
    }
    json_print(&json, report_of(job));
}

static int scratch(struct stage_job *job)
{
    struct scratch_choice choice;
    struct error err;
    int status = EXIT_DONE;
    if (scratch_choose(job->sources, job->count, false, job->staging.progress, &choice, &err) ||
        io_make_dirs(choice.chosen->dir, 0700, &err))
        status = fail(job, &err);
    else if (job->args->cli.json)
        print_choice(job, &choice);
    else
        report_result(report_of(job), choice.chosen->dir, '\n');
    scratch_choice_free(&choice);
    return status;
}

static int clean(struct stage_job *job)
{
    struct clean_totals total = {.first_pass = job->nodes > 0};
    struct error err;
    /* Only we can end the leases that this script took with --this-node. What is left here is then
     * counted by this node's task. */
    int rc = stage_job_clean(job, &total, &err);
    if (!rc && job->nodes)
        rc = fanout_clean(job, &total, &err);
    if (rc)
        return fail(job, &err);

    uint64_t kept = total.in_use + total.stuck;
    int status = total.stuck ? EXIT_FAILED : EXIT_DONE;
    report_say(report_of(job), NOTICE_INFO, "removed %" PRIu64 " cop%s (%s), kept %" PRIu64,
               total.removed, total.removed == 1 ? "y" : "ies", text_size(total.bytes).text, kept);
    if (!job->args->cli.json)
        return status;
    struct json json = {.spaced = true};
    json_open(&json, NULL, JSON_OBJECT);
    json_number(&json, "nodes", MAX_OF(job->nodes, 1));
    json_number(&json, "removed", total.removed);
    json_number(&json, "bytes", total.bytes);
    json_number(&json, "kept", kept);
    json_print(&json, report_of(job));
    return status;
}

int hpcstage_extract(struct cli_args *args)
{
    return with_job(args, extract);
}

int hpcstage_run(struct cli_args *args)
{
    return with_job(args, run);
}

int hpcstage_scratch(struct cli_args *args)
{
    return with_job(args, scratch);
}

int hpcstage_clean(struct cli_args *args)
{
    return with_job(args, clean);
}
