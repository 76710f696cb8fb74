/* What the laptop remembers of a project's jobs. To lose it loses no work, so nothing here fails.
 */
#pragma once

#include "base/strmap.h"
#include "sync/endpoint/slurm/job_message.h"

/* For shell completion, which must not log in. Without `all`, these are added to the known ones. */
void job_cache_keep_ids(const char *root, const struct job_list *jobs, bool all);
/* Appends them, each on a line. */
void job_cache_read_ids(const char *root, struct buf *ids);

/* The files that `pull --job` has put into the project, by path and hash. */
void job_cache_add_results(const char *root, const struct job_files *files);
void job_cache_read_results(const char *root, struct strmap *results);
bool job_cache_is_result(const struct strmap *results, const struct job_file *file);
