/* Brings the records of a project's jobs up to date with Slurm. */
#pragma once

#include "sync/endpoint/slurm/job_store.h"

/* Yields every record, oldest first. A job of the user's that runs in the project and has no
 * record gets one. `ask_history` allows a call of sacct for endings that it did not tell before. */
int job_survey(struct job_store *store, bool ask_history, struct job_list *out, struct error *err);

/* Only what is stored. With a `folder`, only its record. */
int job_survey_load(struct job_store *store, const char *folder, struct job_list *out,
                    struct error *err);
