/* Asks squeue and sacct, and reads their answers. */
#pragma once

#include "sync/endpoint/slurm/job_record.h"
#include "sync/endpoint/slurm/slurm_shell.h"

/* sacct fills in only the first two members. */
struct queue_row {
    uint64_t job_id; /* of the whole array */
    struct job_task task;
    uint64_t submitted_s;
    const char *name, *user, *workdir, *logs[2], *script;
};

/* Zero-initialise it. The rows are sorted by job and index. */
struct queue_rows {
    struct queue_row *items;
    size_t count, cap;
};

/* The texts of the rows go into `memory`. `cluster` is "" for the usual one. */

/* Every task of the user's that Slurm still remembers: as a rule, until five minutes after its end.
 */
int slurm_queue_ask(struct slurm_shell *shell, const char *cluster, struct arena *memory,
                    struct queue_rows *out, struct error *err);
/* The jobs in a list such as "7,9". Where there is no accounting it finds none. A row for many
 * tasks that never started has no index. */
void slurm_queue_ask_history(struct slurm_shell *shell, const char *cluster, const char *ids,
                             struct arena *memory, struct queue_rows *out);
bool slurm_queue_has_history(struct slurm_shell *shell);

/* These cut the text up. */
int slurm_queue_parse(char *text, struct queue_rows *out, struct error *err);
int slurm_queue_parse_history(char *text, struct queue_rows *out, struct error *err);

/* The rows of one job. */
const struct queue_row *slurm_queue_find(const struct queue_rows *rows, uint64_t job_id,
                                         size_t *count);
/* Orders the indices of an array. */
int slurm_queue_compare_indices(const char *a, const char *b);
