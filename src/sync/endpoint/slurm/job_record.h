/* What is known about a Slurm job, as its folder keeps it. docs/sync-protocol.md has the format. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

#define JOB_RECORD_VERSION 1
#define JOB_RECORD_MAX_BYTES ((size_t)64 << 20)
#define JOB_NO_STATUS UINT64_MAX
#define JOB_RUNS_LIVE "."

/* One element of an array, or all of any other job. No text is NULL. */
struct job_task {
    const char *index; /* "" outside an array */
    const char *state; /* Slurm's word, or UNKNOWN once nobody can tell how it ended */
    const char *reason, *host;
    uint64_t id;     /* as %j gives it */
    uint64_t status; /* as a shell gives it, or JOB_NO_STATUS */
    uint64_t elapsed_s, ended_s;
};

/* No text is NULL. */
struct job_record {
    const char *folder; /* its name, which is not stored */
    /* "" for its own folder; else JOB_RUNS_LIVE, or the folder of the job that submitted it. */
    const char *runs_in;
    const char *cluster, *name, *user, *commit, *command, *workdir;
    const char *logs[2]; /* the patterns of stdout and stderr: absolute */
    uint64_t id;         /* 0 until sbatch has answered */
    uint64_t submitted_s;
    uint64_t dirty, cleared;
    uint64_t live; /* it reads code from the live folder */
    struct job_task *tasks;
    size_t task_count;
};

/* Zero-initialise it. */
struct job_list {
    struct job_record *items;
    size_t count, cap;
    struct arena memory;
};

/* An empty record, valid until the next is added; or NULL without memory. */
struct job_record *job_list_add(struct job_list *list, const char *folder);
/* Adds the record that `text` holds. ERR_DAMAGED, ERR_TOO_NEW or ERR_NOMEM leave the list as is. */
int job_list_parse(struct job_list *list, const char *folder, const char *text, struct error *err);
void job_list_free(struct job_list *list);

void job_record_format(const struct job_record *job, struct buf *out);
/* Cuts up what follows "task" in a record. */
bool job_task_parse(char *line, struct job_task *out);

bool job_task_has_ended(const struct job_task *task);
/* Whether it has yet to read its code. */
bool job_task_waits(const struct job_task *task);
/* When its last task ended; 0 while any has not. */
uint64_t job_record_ended_s(const struct job_record *job);
/* The task that speaks for the job: one that runs, else waits, else failed, else the first. NULL
 * if there is none. With an `index` other than "", only that one counts. */
const struct job_task *job_record_foremost(const struct job_record *job, const char *index);
