/* From a command's operands to its data sets: the parts of one archive are one, and with --merge
 * all the sources are. */
#pragma once

#include "stage/job/stage_job.h"

/* Sets the job's `sources`, of which it has at least room for one, and `count`. */
int job_sources_list(struct stage_job *job, struct error *err);
/* Stages them all in `dir`, as tar would. */
int job_sources_extract(struct stage_job *job, const char *dir, struct error *err);
