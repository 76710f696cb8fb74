/* Finds the logs of a job, and reads on from where the laptop has got to. */
#pragma once

#include "sync/endpoint/slurm/job_message.h"

/* Appends the path that Slurm makes of job->logs[stream] for this task. */
void job_logs_expand(const struct job_record *job, const struct job_task *task, int stream,
                     struct buf *out);

/* Answers JOB_READ_LOGS. The reply has each log that has grown or is new to the laptop. */
int job_logs_read(const struct job_record *job, struct job_message *request,
                  struct job_message *reply, struct error *err);
