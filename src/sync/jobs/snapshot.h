/* Describes the project for freezing: the files that a push has just settled, and how they differ
 * from git's commit. */
#pragma once

#include "sync/endpoint/slurm/job_message.h"
#include "sync/engine/engine.h"

/* Fills in the files, the diff, and the commit and dirtiness of request->jobs' one record. */
int snapshot_take(const struct sync_job *push, const struct table *table,
                  struct job_message *request, struct error *err);
