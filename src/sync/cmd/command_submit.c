/* hpcsync submit: a push, a folder with the files as they are now, and sbatch in it. */
#include "base/path.h"
#include "base/text.h"
#include "ssh/transport.h"
#include "sync/endpoint/slurm/job_client.h"
#include "sync/jobs/job_cache.h"
#include "sync/jobs/job_choice.h"
#include "sync/jobs/sbatch.h"
#include "sync/jobs/sbatch_script.h"
#include "sync/jobs/snapshot.h"
#include "sync/project/operands.h"
#include "sync/project/session_sync.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SHARED_SHOWN 10

struct submission {
    const struct sync_args *args;
    struct session *session;
    struct cli_list words; /* for sbatch */
    struct log_dirs logs;
    struct job_files script;
    struct job_message reply;
    bool is_frozen;
    bool held_back; /* a waiting job has kept some of the push out of the live folder */
};

/* Whether `later` follows `word` on the command line. Both are among its very words. */
static bool comes_before(const struct cli_args *cli, const char *word, const char *later)
{
    size_t at = 0;
    while (at < cli->argv.count && cli->argv.items[at] != word && cli->argv.items[at] != later)
        at++;
    return at < cli->argv.count && cli->argv.items[at] == word;
}

/* A script may lie outside the project, or only on the cluster. */
static bool names_remote(const struct sync_args *args, const char *word)
{
    struct stat st;
    return operands_names_remote(args, word) &&
           (!remote_is_folder(word) || (!stat(word, &st) && S_ISDIR(st.st_mode)) ||
            !job_choice_has_remotes(args));
}

static int open_session(struct submission *self, struct error *err)
{
    const struct cli_args *cli = &self->args->cli;
    const char *first = cli->operands.items[0], *dashes = NULL;
    for (size_t i = 1; i < cli->argv.count && !dashes; i++)
        dashes = strcmp(cli->argv.items[i], "--") ? NULL : cli->argv.items[i];
    self->words = cli->operands;
    int rc;
    if (dashes && comes_before(cli, first, dashes))
        rc = session_open_operands(self->args, &self->words, &self->session, err);
    else if (!dashes && names_remote(self->args, first)) {
        self->words = (struct cli_list){self->words.items + 1, self->words.count - 1};
        rc = session_open(self->args, first, &self->session, err);
    } else
        rc = session_open(self->args, NULL, &self->session, err);
    if (!rc && !self->words.count)
        rc = error_set(err, ERR_USAGE, "submit needs a script, or other words for sbatch");

    /* `submit job.sh -v` could mean the script's own option, and `submit -n 4 job.sh` sbatch's. */
    bool is_value = !rc && text_parse_number(self->words.items[0], &(uint64_t){0});
    for (size_t i = 1; !rc && i < cli->argv.count && cli->argv.items[i] != dashes; i++) {
        const char *word = cli->argv.items[i];
        if (word[0] == '-' && word[1] &&
            (is_value || comes_before(cli, self->words.items[0], word))) {
            error_record(err, ERR_USAGE, 0, "%s may be meant for hpcsync or for the job", word);
            rc =
                error_hint(err, "put hpcsync's options first, then --, then all of sbatch's words");
        }
    }
    return rc;
}

static int find_logs(struct submission *self, struct error *err)
{
    const char **argv = calloc(self->words.count + 2, sizeof *argv);
    if (!argv)
        return error_set(err, ERR_NOMEM, "cannot read sbatch's options");
    argv[0] = "sbatch";
    memcpy(argv + 1, self->words.items, self->words.count * sizeof *argv);
    struct transport *transport = session_transport(self->session);
    int rc = sbatch_log_dirs(argv, session_root(self->session),
                             project_subfolder(session_project(self->session)),
                             transport ? transport_user(transport) : getenv("USER"),
                             report_progress(self->args->cli.report), &self->logs, err);
    free(argv);
    return rc;
}

/* A local folder's jobs get our environment. */
static int find_script(struct submission *self, struct error *err)
{
    char *dir =
        path_join(session_root(self->session), project_subfolder(session_project(self->session)));
    int rc = dir ? sbatch_script_find(self->words, dir, &self->script, err)
                 : error_set(err, ERR_NOMEM, "cannot read the job's script");
    free(dir);
    return rc || !session_transport(self->session)
               ? rc
               : sbatch_script_check_variables(self->words, &self->script, err);
}

static int start_record(const struct submission *self, struct job_message *request,
                        struct error *err)
{
    struct buf line = {0};
    buf_puts(&line, "sbatch");
    for (size_t i = 0; i < self->words.count; i++) {
        const char *word = self->words.items[i], *at = word;
        while (isalnum((unsigned char)*at) || (*at && strchr("-_=:,./%+", *at)))
            at++;
        buf_puts(&line, " ");
        if (*word && !*at)
            buf_puts(&line, word);
        else
            text_put_shell_word(&line, word);
    }
    const char *command = buf_text(&line) ? arena_strdup(&request->memory, buf_text(&line)) : NULL;
    buf_free(&line);
    struct job_record *job = command ? job_list_add(&request->jobs, "new") : NULL;
    if (!job)
        return error_set(err, ERR_NOMEM, "cannot describe the job");
    job->command = command;
    return 0;
}

/* It runs before the next sync of this pair may, so no `watch` gets in between. */
static int freeze(void *context, const struct sync_job *push, struct endpoint *far,
                  const struct sync_outcome *outcome, struct error *err)
{
    struct submission *self = context;
    bool settled = !outcome->failure_count;
    FOR_EACH_ROW (row, &outcome->table) {
        settled &= !row->in_scope || row->action != ACTION_CONFLICT;
        self->held_back |= row->in_scope && row->reason == REASON_JOB_WAITS;
    }
    if (!settled)
        return 0;
    const struct project_file *file = &session_project(self->session)->file;
    struct job_message request = {JOB_FREEZE,
                                  .words = {self->logs.wildcards, self->logs.wildcard_count},
                                  .dirs = {file->outputs, file->output_count}};
    int rc = start_record(self, &request, err);
    if (!rc)
        rc = snapshot_take(push, &outcome->table, &request, err);
    if (!rc)
        rc = job_client_ask(far, &request, push->progress, &self->reply, err);
    self->is_frozen = !rc;
    job_message_free(&request);
    return rc;
}

static void name_shared(const struct submission *self, const struct job_files *shared)
{
    struct buf names = {0};
    size_t shown = 0;
    for (int folders = 1; folders >= 0; folders--)
        for (size_t i = 0; i < shared->count && (shown < SHARED_SHOWN || self->args->cli.verbose);
             i++)
            if ((shared->items[i].mode != 0) == folders)
                buf_printf(&names, "%s%s%s", shown++ ? ", " : "", shared->items[i].path,
                           folders ? "/" : "");
    if (shown < shared->count)
        buf_printf(&names, " and %zu more (-v lists them)", shared->count - shown);
    if (shown && buf_text(&names))
        report_say(self->args->cli.report, NOTICE_INFO,
                   "linked to the live folder, so shared with other jobs: %s", buf_text(&names));
    buf_free(&names);
}

static void announce(const struct submission *self, const struct job_files *shared)
{
    const struct cli_args *cli = &self->args->cli;
    const struct job_record *job = self->reply.jobs.items;
    char id[24], *folder = path_join(self->reply.folder, job->folder);
    snprintf(id, sizeof id, "%" PRIu64, job->id);
    name_shared(self, shared);
    if (job->live)
        report_say(cli->report, NOTICE_WARNING,
                   "job %s uses the live folder: until it starts, a push cannot change files there",
                   id);
    report_say(cli->report, NOTICE_INFO, "job %s has its files in %s", id,
               folder ? folder : job->folder);
    job_cache_keep_ids(session_root(self->session), &self->reply.jobs, false);
    if (cli->json) {
        struct json json = {0};
        json_open(&json, NULL, JSON_OBJECT);
        json_number(&json, "id", job->id);
        json_text(&json, "folder", folder);
        json_open(&json, "shared", JSON_ARRAY);
        for (size_t i = 0; i < shared->count; i++)
            json_text(&json, NULL, shared->items[i].path);
        json_print(&json, cli->report);
    } else {
        report_result(cli->report, id, '\n');
    }
    free(folder);
}

static int run_sbatch(struct submission *self, struct error *err)
{
    struct job_files shared = self->reply.files;
    self->reply.files = (struct job_files){0};
    struct job_message request = {JOB_SUBMIT,
                                  .flag = self->held_back,
                                  .folder = project_subfolder(session_project(self->session)),
                                  .words = {self->words.items, self->words.count},
                                  .dirs = {self->logs.items, self->logs.count},
                                  .files = self->script};
    int rc = job_choice_ask(self->session, self->args, &request, &self->reply, err);
    if (rc == ERR_REMOTE)
        error_hint(err, "hpcsync jobs shows whether the job was submitted");
    if (!rc && self->reply.jobs.count)
        announce(self, &shared);
    if (!rc && self->reply.flag)
        rc = error_set(err, ERR_IO, "sbatch failed%s",
                       self->reply.jobs.count ? ", but Slurm has the job"
                                              : ": nothing was submitted");
    job_files_free(&shared);
    return rc;
}

static int submit(struct submission *self, struct error *err)
{
    if (open_session(self, err) || project_check_known(session_project(self->session), err) ||
        find_logs(self, err) || find_script(self, err))
        return err->code;
    session_need_agent(self->session);
    struct sync_request push = {SYNC_PUSH,          .no_output = true,    .freezes = true,
                                .starts_job = true, .afterwards = freeze, .context = self};
    if (self->script.count)
        push.script_hash =
            content_hash(0, self->script.items->data.data, self->script.items->data.len);
    struct sync_totals totals;
    if (session_sync(self->session, &push, &totals, err))
        return err->code;
    if (totals.conflicts || totals.failures || !(self->is_frozen || self->args->dry_run)) {
        error_record(err, ERR_CONFLICT, 0,
                     "submitted nothing, because files there differ from yours");
        return error_hint(err, "settle those above");
    }
    if (self->is_frozen)
        return run_sbatch(self, err);
    report_say(self->args->cli.report, NOTICE_INFO,
               "would freeze the files, and run sbatch on them");
    return 0;
}

int command_submit(struct cli_args *cli)
{
    struct submission self = {(const struct sync_args *)cli};
    struct error err;
    int rc = submit(&self, &err);
    session_close(self.session);
    sbatch_log_dirs_free(&self.logs);
    job_files_free(&self.script);
    job_message_free(&self.reply);
    return rc ? report_error(cli->report, &err) : EXIT_DONE;
}
