#include "sync/jobs/job_choice.h"

#include "cli/report.h"
#include "sync/endpoint/slurm/job_client.h"
#include "sync/project/operands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

bool job_name_parse(const char *word, struct job_name *out)
{
    size_t len = strspn(word, DIGITS);
    *out = (struct job_name){strtoull(word, NULL, 10), word + len + (word[len] == '_')};
    return len && out->id &&
           (!word[len] ||
            (word[len] == '_' && *out->index && !out->index[strspn(out->index, DIGITS)]));
}

bool job_choice_has_remotes(const struct sync_args *args)
{
    struct project project = {0};
    struct error ignored;
    bool any = !project_open(args, &project, &ignored) && project.file.remotes;
    project_close(&project);
    return any;
}

int job_choice_open(const struct sync_args *args, struct cli_list *operands, struct session **out,
                    struct error *err)
{
    struct job_name name;
    const char *remote = operands->count ? operands->items[0] : "";
    if (operands->count && !job_name_parse(remote, &name) &&
        (operands_names_remote(args, remote) || !job_choice_has_remotes(args)))
        *operands = (struct cli_list){operands->items + 1, operands->count - 1};
    else
        remote = NULL;
    for (size_t i = 0; i < operands->count; i++) {
        if (job_name_parse(operands->items[i], &name))
            continue;
        error_record(err, ERR_USAGE, 0, "'%s' is not a job's id", operands->items[i]);
        return error_hint(err, "a JOB reads 4711, or 4711_3 for one task; hpcsync jobs lists them");
    }
    return session_open(args, remote, out, err);
}

int job_choice_ask(struct session *session, const struct sync_args *args,
                   struct job_message *request, struct job_message *reply, struct error *err)
{
    struct endpoint *far;
    job_message_free(reply);
    if (session_reach_jobs(session, &far, err))
        return err->code;
    int rc = job_client_ask(far, request, report_progress(args->cli.report), reply, err);
    if (rc == ERR_REMOTE)
        session_disconnect(session);
    else if (rc)
        error_prefix(err, "%s", session_far_name(session));
    return rc;
}

int job_choice_find(const struct job_list *jobs, struct job_name name,
                    const struct job_record **out, struct error *err)
{
    const struct job_record *best = NULL;
    for (size_t i = 0; i < jobs->count; i++) {
        const struct job_record *job = &jobs->items[i];
        if (job->id && (!name.id || job->id == name.id) &&
            (!best || job->submitted_s >= best->submitted_s))
            best = job;
    }
    *out = best;
    if (best && (!*name.index || job_record_foremost(best, name.index)))
        return 0;
    if (best)
        error_record(err, ERR_REFUSED, 0, "job %" PRIu64 " has no task %s", name.id, name.index);
    else if (name.id)
        error_record(err, ERR_REFUSED, 0, "%" PRIu64 " is no job of this project", name.id);
    else
        error_record(err, ERR_REFUSED, 0, "this project has no job");
    error_hint(err, name.id ? "hpcsync jobs lists them" : "hpcsync submit starts one");
    return ERR_REFUSED;
}
