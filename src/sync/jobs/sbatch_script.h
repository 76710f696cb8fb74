/* What the laptop has that a job's script needs, and a push does not bring. */
#pragma once

#include "cli/cli.h"
#include "sync/endpoint/slurm/job_message.h"

/* Adds the first of sbatch's words that is a script here, as JOB_SUBMIT wants it. A relative one
 * starts from `dir`. */
int sbatch_script_find(struct cli_list words, const char *dir, struct job_files *out,
                       struct error *err);
/* Refuses a job that looks for one of our environment's variables, which it would not get. */
int sbatch_script_check_variables(struct cli_list words, const struct job_files *script,
                                  struct error *err);
