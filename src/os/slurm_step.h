/* Whether this process belongs to a task that srun started. */
#pragma once

#include <stdbool.h>

/* True if SLURM_STEP_ID and the variables that come with it describe this process. False in a batch
 * script and an salloc shell, which inherit them all when the job was submitted from inside a step.
 * Where no trace of Slurm is in sight, the variables are believed. It reads /proc: ask once. */
bool slurm_step_is_ours(void);

/* Whether the job has several components (sbatch A : B), and did not just inherit word of that. */
bool slurm_job_is_heterogeneous(void);
