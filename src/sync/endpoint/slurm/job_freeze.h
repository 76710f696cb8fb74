/* Fills a job's folder: with the project's files as they are now, and links to all else. */
#pragma once

#include "sync/endpoint/slurm/job_store.h"

/* Carries out JOB_FREEZE in `folder`, which exists. It adds what is shared to request->files. A
 * live file that is not what the laptop says is ERR_CONFLICT. */
int job_freeze(struct job_store *store, const char *folder, struct job_message *request,
               struct error *err);

/* Stays the same while a frozen file gains and loses names. */
uint64_t job_freeze_mark(const struct tree_entry *entry);

/* Hashes a regular file as a sync does, and with a `copy` writes it there. Links are followed. */
int job_freeze_read(const char *path, struct tree_file *copy, uint64_t *hash,
                    struct tree_entry *seen, struct error *err);
/* Whether it is a file that only keeps its folder in git. */
bool job_freeze_is_placeholder(const char *path);
