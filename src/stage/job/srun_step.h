/* A Slurm step with one hpcstage task on each node of the job, and messages to and from them.
 *
 * Messages travel over the step's standard input and output. A task stops and clears up when its
 * input ends, so closing that undoes the work on every node, even if the leader was killed. */
#ifndef HPC_STEP_H
#define HPC_STEP_H

#include "base/buf.h"
#include "base/cursor.h"
#include "cli/cli.h"

/* The leader's side. */
struct step;

/* Each task runs the command line `args` again, and finds `role` through step_role. An `impatient`
 * step gives up if Slurm does not start it soon. */
int step_start(const struct cli_args *args, const char *role, size_t nodes, bool impatient,
               struct step **out, struct error *err);
/* Waits for one reply from every task. The first task to fail ends the wait with its error. */
int step_gather(struct step *step, const atomic_bool *cancel, struct error *err);
/* It is valid until the next step_gather. */
struct cursor step_reply(const struct step *step, size_t node);
int step_tell(struct step *step, const char *order, struct error *err);
/* Ends the tasks' input, waits for them, and frees the step, which may be NULL. It passes on `rc`,
 * or else fails if they did. */
int step_finish(struct step *step, int rc, struct error *err);

/* The task's side. NULL in any other process. */
const char *step_role(void);
/* Sets `*cancel` as soon as the leader has given up. */
int step_watch(atomic_bool *cancel, struct error *err);
/* Sends `reply` if `rc` is 0, else the error. */
void step_answer(int rc, const struct buf *reply, const struct error *err);
/* The leader's next order, to free; NULL if it has given up or a signal came. */
char *step_listen(const atomic_bool *cancel);

#endif
