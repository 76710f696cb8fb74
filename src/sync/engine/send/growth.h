/* Files that are still being written. A log is of use at any length; a checkpoint or a data file
 * only when whole. Both grow at the end, so they are told apart by name and by content. */
#pragma once

#include "sync/engine/engine.h"

#define GROWTH_SAMPLE_BYTES 8192
/* The wait after a file changed under us, and for one to have been left alone for a second. */
#define GROWTH_CHANGED_PAUSE_MS 400
#define GROWTH_FRESH_PAUSE_MS 1100

/* `start` is the file's first bytes. */
bool growth_is_log(const struct sync_job *job, const char *path, struct bytes start);
/* Whether `after` could be `before` with more at the end. */
bool growth_only(const struct path_state *before, const struct path_state *after);
/* Whether a file that did not change under `read` may yet be unfinished. `moving` says that it was
 * seen to change earlier. */
bool growth_may_go_on(const struct sync_job *job, bool moving, const struct op *read);
/* Whether more than its youth says that a log is growing: it changed under this sync, is longer
 * than at the last one, or has a log's name. */
bool growth_is_evident(const struct row *row, enum side from);
/* Before a push reads its files: gives a writer of the youngest a moment to show itself. */
void growth_wait(const struct sync_job *job, const struct table *table);
