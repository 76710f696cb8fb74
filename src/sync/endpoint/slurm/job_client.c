#include "sync/endpoint/slurm/job_client.h"

#include "base/text.h"

#include <inttypes.h>

#define JOBS_SHOWN 5

int job_client_ask(struct endpoint *far, struct job_message *request, struct progress *progress,
                   struct job_message *reply, struct error *err)
{
    struct buf question = {0}, answer = {0};
    request->login = far->remote;
    job_message_encode(request, &question);
    int rc = question.failed ? error_set(err, ERR_NOMEM, "cannot ask about the jobs")
                             : far->methods->ask_jobs(far, &question, &answer, err);
    struct cursor in = cursor_over(answer.data, answer.len);
    if (!rc)
        rc = job_message_decode(&in, reply, err);
    for (char *rest = buf_text(&reply->text), *line; !rc && (line = text_next_line(&rest));)
        progress_notice(progress, NOTICE_WARNING, "%s", line);
    buf_free(&question);
    buf_free(&answer);
    return rc;
}

int job_client_name_waiting(struct endpoint *far, struct progress *progress, struct buf *names,
                            struct error *err)
{
    struct job_message reply = {0};
    int rc = job_client_ask(far, &(struct job_message){JOB_WAITING}, progress, &reply, err);
    if (rc && rc != ERR_REMOTE) {
        progress_notice(progress, NOTICE_WARNING, "cannot tell whether a job waits: %s",
                        err->message);
        buf_puts(names, "a job on record");
        rc = 0;
    }
    for (size_t i = 0; i < MIN_OF(reply.jobs.count, JOBS_SHOWN); i++)
        buf_printf(names, "%s%" PRIu64,
                   i                      ? ", "
                   : reply.jobs.count > 1 ? "jobs "
                                          : "job ",
                   reply.jobs.items[i].id);
    if (reply.jobs.count > JOBS_SHOWN)
        buf_printf(names, " and %zu more", reply.jobs.count - JOBS_SHOWN);
    job_message_free(&reply);
    return rc || buf_text(names) ? rc : error_set(err, ERR_NOMEM, "cannot list the jobs");
}
