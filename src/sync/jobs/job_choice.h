/* Asks a session's remote about the project's jobs, and finds the one that the user means. */
#pragma once

#include "sync/endpoint/slurm/job_message.h"
#include "sync/project/session.h"

/* A JOB as typed: 4711, or 4711_3 for one task of an array. */
struct job_name {
    uint64_t id;       /* 0 for the latest job */
    const char *index; /* "" for all */
};

bool job_name_parse(const char *word, struct job_name *out);
/* Whether .hpcsync records any. */
bool job_choice_has_remotes(const struct sync_args *args);
/* Opens the session of [REMOTE] JOB..., and takes a REMOTE off `operands`, which are then all JOBs.
 */
int job_choice_open(const struct sync_args *args, struct cli_list *operands, struct session **out,
                    struct error *err);

/* Logs in if need be. It frees what `reply` held. */
int job_choice_ask(struct session *session, const struct sync_args *args,
                   struct job_message *request, struct job_message *reply, struct error *err);
int job_choice_find(const struct job_list *jobs, struct job_name name,
                    const struct job_record **out, struct error *err);
