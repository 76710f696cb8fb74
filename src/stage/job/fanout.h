/* extract, run and clean on every node of a job.
 *
 * Staging takes three rounds in one step. Each node offers the stores that would do there; all
 * stage in the first store that all offered, which gives one path everywhere; and they keep their
 * leases only once the leader has heard that every node succeeded. */
#pragma once

#include "stage/job/srun_step.h"
#include "stage/job/stage_job.h"

/* Like stage_job_stage, stage_job_release and stage_job_clean. A data set counts as reused if it
 * was on all nodes. */
int fanout_stage(struct stage_job *job, struct error *err);
int fanout_release(const struct stage_job *job, bool *stuck, struct error *err);
int fanout_clean(const struct stage_job *job, struct clean_totals *total, struct error *err);

/* Like out_node_open and out_node_finish. The step lasts as long as the command, because Slurm
 * starts none in a job that it is ending. `path` gets the folder that every node has. */
int fanout_open_out(const struct stage_job *job, struct own_path *path, struct srun_step **step,
                    struct error *err);
int fanout_finish_out(const struct stage_job *job, struct srun_step *step,
                      const struct out_ending *ending, struct out_totals *totals,
                      struct error *err);

/* Whether one of those started this process. If so, fanout_serve is all that it has to do. */
bool fanout_is_task(void);
int fanout_serve(struct stage_job *job, struct error *err);
