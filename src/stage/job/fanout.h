/* extract, run and clean on every node of a job.
 *
 * Staging takes three rounds in one step. Each node offers the stores that would do there; all
 * stage in the first store that all offered, which gives one path everywhere; and they keep their
 * leases only once the leader has heard that every node succeeded. */
#ifndef HPC_FANOUT_H
#define HPC_FANOUT_H

#include "stage/job/job.h"

/* Like job_stage, job_release and job_clean. A data set counts as reused if it was on all nodes. */
int fanout_stage(struct job *job, struct error *err);
int fanout_release(const struct job *job, bool *stuck, struct error *err);
int fanout_clean(const struct job *job, struct cleaning *total, struct error *err);

/* Whether one of those started this process. If so, fanout_serve is all that it has to do. */
bool fanout_is_task(void);
int fanout_serve(struct job *job, struct error *err);

#endif
