#include "sync/jobs/job_sync.h"

#include "base/path.h"
#include "base/text.h"
#include "sync/jobs/job_cache.h"
#include "sync/jobs/job_choice.h"
#include "sync/project/project.h"
#include "sync/project/wildcards.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct job_sync {
    struct sync_args args; /* the session's: a copy, whose rules suit the job's folder */
    struct session *session;
    struct job_message jobs, listed;
    const struct job_record *job;
    const char *folder;
    struct strmap made; /* and the folders on the way there */
    struct job_message fetched;
    struct buf patterns;
    struct arena memory;
};

/* ---- diff ---- */

static bool is_not_code(void *context, const char *path, const struct path_state *far)
{
    const struct job_sync *self = context;
    const struct job_file *file = job_files_find(&self->listed.files, path);
    return far->type && (!file || file->kind > JOB_LINK);
}

static int prepare_diff(struct job_sync *self, struct error *err)
{
    for (size_t i = 0; i < self->jobs.jobs.count; i++) {
        const struct job_record *owner = &self->jobs.jobs.items[i];
        if (!owner->cleared || strcmp(owner->folder, self->folder))
            continue;
        error_record(err, ERR_REFUSED, 0, "the code of job %" PRIu64 " was cleared after %d days",
                     self->job->id, JOB_FROZEN_DAYS);
        return !*owner->commit
                   ? ERR_REFUSED
                   : error_hint(err, "it was commit %s%s%s", owner->commit,
                                owner->dirty ? ", with the diff in " JOB_NOTES_NAME " of " : "",
                                owner->dirty ? owner->folder : "");
    }
    int rc = job_choice_ask(self->session, &self->args,
                            &(struct job_message){JOB_LIST_FROZEN, .folder = self->folder},
                            &self->listed, err);
    job_files_sort(&self->listed.files);
    return rc;
}

/* ---- pull ---- */

static bool lies_in_outputs(const struct job_sync *self, const char *path)
{
    const struct project_file *file = &session_project(self->session)->file;
    for (size_t i = 0; i < file->output_count; i++)
        if (path_within(path, file->outputs[i]))
            return true;
    return false;
}

/* A folder of `outputs` is a link there, which leads on only if a PATH names it. */
static bool is_not_result(void *context, const char *path, const struct path_state *far)
{
    const struct job_sync *self = context;
    return !strmap_find(&self->made, path, strlen(path)) &&
           !(lies_in_outputs(self, path) && far->type != ENTRY_SYMLINK);
}

static int note_fetched(void *context, const struct sync_job *pull, struct endpoint *far,
                        const struct sync_outcome *outcome, struct error *err)
{
    struct job_sync *self = context;
    (void)pull, (void)far, (void)err;
    FOR_EACH_ROW (row, &outcome->table) {
        const struct path_state *state = &row->state[SIDE_FAR];
        bool arrived = row->action == ACTION_SAME || row->action == ACTION_SEND ||
                       row->action == ACTION_RESTAMP;
        if (row->in_scope && arrived && path_state_has_contents(state) &&
            state->size == row->base.size)
            job_files_add(
                &self->fetched.files,
                &(struct job_file){row->path, .hash = row->base.hash, .mark = state->stamp});
    }
    return 0;
}

/* With no ignore file at work, the rest of the project would be listed for nothing. */
static int exclude_the_rest(struct job_sync *self, struct error *err)
{
    const struct cli_list typed = self->args.exclude;
    buf_put(&self->patterns, typed.items, typed.count * sizeof *typed.items);
    DIR *root = opendir(session_root(self->session));
    for (const struct dirent *item; root && (item = readdir(root));) {
        if (path_fault(item->d_name) || strchr(item->d_name, '\n') ||
            strmap_find(&self->made, item->d_name, strlen(item->d_name)))
            continue;
        const char *pattern = project_exact_pattern(item->d_name, &self->memory);
        self->patterns.failed |= !pattern;
        buf_put(&self->patterns, &pattern, sizeof pattern);
    }
    if (root)
        closedir(root);
    self->args.exclude = (struct cli_list){(const char **)(void *)self->patterns.data,
                                           self->patterns.len / sizeof *typed.items};
    return self->patterns.failed ? error_set(err, ERR_NOMEM, "cannot list the job's files") : 0;
}

static int check_paths(struct job_sync *self, struct cli_list typed, struct error *err)
{
    struct path_list named;
    if (project_paths(session_project(self->session), typed, &self->memory, &named, err))
        return err->code;
    for (size_t i = 0; i < named.count; i++) {
        const char *path = named.items[i];
        if (!wildcards_in(path) && !strmap_find(&self->made, path, strlen(path)) &&
            !lies_in_outputs(self, path)) {
            error_record(err, ERR_REFUSED, 0, "job %" PRIu64 " has made no %s in its own folder",
                         self->job->id, path);
            return error_hint(err, "what submit linked to the live folder comes without --job");
        }
    }
    return 0;
}

static int prepare_pull(struct job_sync *self, struct cli_list paths, struct error *err)
{
    if (job_choice_ask(self->session, &self->args,
                       &(struct job_message){JOB_LIST_MADE, .folder = self->folder}, &self->listed,
                       err))
        return err->code;
    for (size_t i = 0; i < self->listed.files.count; i++) {
        const char *path = self->listed.files.items[i].path;
        for (size_t len = strlen(path); len;) {
            const struct strmap_item *item = strmap_add(&self->made, path, len);
            if (!item)
                return error_set(err, ERR_NOMEM, "cannot list the job's files");
            len = path_dir_len(item->key);
        }
    }
    if (!paths.count && session_project(self->session)->file.output_count)
        report_say(self->args.cli.report, NOTICE_INFO,
                   "what jobs write to the folders of `outputs` comes by a pull without --job");
    self->args.no_ignore = true;
    return check_paths(self, paths, err) ? err->code : exclude_the_rest(self, err);
}

/* ---- Both ---- */

static int find_folder(struct job_sync *self, enum sync_mode mode, struct error *err)
{
    struct job_name name;
    if (!job_name_parse(self->args.job, &name))
        return error_set(err, ERR_USAGE, "--job takes a job's id, not '%s'", self->args.job);
    if (*name.index) {
        error_record(err, ERR_USAGE, 0, "the tasks of an array share one folder");
        return error_hint(err, "give --job %" PRIu64 ", and narrow it by a PATH", name.id);
    }
    if (job_choice_ask(self->session, &self->args, &(struct job_message){JOB_LIST_STORED},
                       &self->jobs, err))
        return err->code;
    if (job_choice_find(&self->jobs.jobs, name, &self->job, err) || !self->job)
        return err->code;
    self->folder = *self->job->runs_in ? self->job->runs_in : self->job->folder;
    if (strcmp(self->folder, JOB_RUNS_LIVE))
        return 0;
    error_record(err, ERR_REFUSED, 0, "job %" PRIu64 " has no folder of its own", name.id);
    return error_hint(err,
                      "it uses the live one, so %s without --job; hpcsync submit gives a job one",
                      mode == SYNC_PULL ? "pull" : "diff");
}

int job_sync_run(const struct sync_args *args, enum sync_mode mode, struct cli_list operands,
                 struct sync_totals *totals, struct error *err)
{
    struct job_sync self = {*args, .fetched = {JOB_FETCHED}};
    char *dir = NULL;
    bool pulls = mode == SYNC_PULL;
    int rc = session_open_operands(&self.args, &operands, &self.session, err);
    if (!rc)
        rc = find_folder(&self, mode, err);
    if (!rc)
        rc = pulls ? prepare_pull(&self, operands, err) : prepare_diff(&self, err);
    if (!rc && !(dir = path_join(self.jobs.folder, self.folder)))
        rc = error_set(err, ERR_NOMEM, "cannot open %s", self.folder);
    if (!rc)
        rc = session_sync(self.session,
                          &(struct sync_request){mode, operands, .far_dir = dir, .into = args->into,
                                                 .leaves_out = pulls ? is_not_result : is_not_code,
                                                 .afterwards = pulls ? note_fetched : NULL,
                                                 .context = &self},
                          totals, err);
    self.fetched.folder = self.folder;
    if (!rc && self.fetched.files.count && !args->into)
        job_cache_add_results(session_root(self.session), &self.fetched.files);
    struct error why;
    if (!rc && self.fetched.files.count &&
        job_choice_ask(self.session, args, &self.fetched, &self.listed, &why))
        report_say(args->cli.report, NOTICE_WARNING, "jobs --clean will not know of this pull: %s",
                   why.message);
    free(dir);
    session_close(self.session);
    job_message_free(&self.jobs);
    job_message_free(&self.listed);
    job_message_free(&self.fetched);
    strmap_free(&self.made);
    buf_free(&self.patterns);
    arena_free(&self.memory);
    return rc;
}
