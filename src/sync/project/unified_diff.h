/* Shows how the files of a comparison differ, as the system's diff does: a/ is the remote and b/
 * is local, so the result is what a push would change. */
#pragma once

#include "sync/project/sync_summary.h"

/* Prints it, or with --json leaves it in the summary. Files that fail are counted there. */
int unified_diff_show(struct summary *summary, const struct sync_job *job, struct endpoint *far,
                      const struct table *table, struct error *err);
