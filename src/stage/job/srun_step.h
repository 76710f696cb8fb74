/* A Slurm step with one hpcstage task on each node of the job, and messages to and from them.
 *
 * Messages travel over the step's standard input and output. A task stops and clears up when its
 * input ends, so closing that undoes the work on every node, even if the leader was killed. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "cli/cli.h"

/* The leader's side. */
struct srun_step;

/* Each task runs the command line `args` again, and finds `role` through srun_step_role. An
 * `impatient` step gives up if Slurm does not start it soon. */
int srun_step_start(const struct cli_args *args, const char *role, size_t nodes, bool impatient,
                    struct srun_step **out, struct error *err);
/* Waits for one reply from every task. The first task to fail ends the wait with its error. */
int srun_step_gather(struct srun_step *step, const atomic_bool *cancel, struct error *err);
/* It is valid until the next srun_step_gather. */
struct cursor srun_step_reply(const struct srun_step *step, size_t node);
/* Sends an order to every task, and gathers. */
int srun_step_ask(struct srun_step *step, const char *order, const atomic_bool *cancel,
                  struct error *err);
/* Ends the tasks' input, waits for them, and frees the step, which may be NULL. It passes on `rc`,
 * or else fails if they did. */
int srun_step_finish(struct srun_step *step, int rc, struct error *err);

/* The task's side. NULL in any other process. */
const char *srun_step_role(void);
/* Sets `*cancel` as soon as the leader has given up. */
int srun_step_watch(atomic_bool *cancel, struct error *err);
/* Sends `reply` if `rc` is 0, else the error. */
void srun_step_answer(int rc, const struct buf *reply, const struct error *err);
/* The leader's next order, to free; NULL if it has given up or a signal came. */
char *srun_step_listen(const atomic_bool *cancel);
