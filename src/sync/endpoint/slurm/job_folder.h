/* Tells what a job made from what was frozen for it, and clears away what nobody needs. */
#pragma once

#include "sync/endpoint/slurm/job_store.h"

/* Each has a path_state's stamp as its mark. Caches are left out. */
int job_folder_list_made(struct job_store *store, const char *folder, struct job_files *made,
                         struct error *err);
int job_folder_note_fetched(struct job_store *store, const char *folder, struct job_files *fetched,
                            struct error *err);

/* These two take a list from job_survey. */

/* Removes the frozen files of jobs that ended over JOB_FROZEN_DAYS ago. Failures are only said. */
void job_folder_clear_old(struct job_store *store, struct job_list *jobs);
/* Removes the folders that have nothing unfetched, and leaves only their jobs in the list. */
int job_folder_clean(struct job_store *store, bool dry_run, struct job_list *jobs,
                     struct error *err);
