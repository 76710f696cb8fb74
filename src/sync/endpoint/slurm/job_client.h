/* The laptop's side of a request about jobs. */
#pragma once

#include "sync/endpoint/endpoint.h"
#include "sync/endpoint/slurm/job_message.h"

/* `far` is open at the project's folder, and has the method `ask_jobs`. The reply's text is shown
 * as warnings. Free the reply even after a failure. */
int job_client_ask(struct endpoint *far, struct job_message *request, struct progress *progress,
                   struct job_message *reply, struct error *err);

/* Appends "job 7" or "jobs 7, 9" for those that wait and will read the live folder. If Slurm does
 * not answer, one may. */
int job_client_name_waiting(struct endpoint *far, struct progress *progress, struct buf *names,
                            struct error *err);
