/* Files that a job is still writing. A log is of use at any length; a checkpoint only when whole.
 * Both grow at the end, so they are told apart by name and by content. */
#ifndef SYNC_GROWTH_H
#define SYNC_GROWTH_H

#include "sync/op.h"

#define GROWTH_SAMPLE_BYTES 8192
/* The wait after a file changed under us, and for one to have been left alone for a second. */
#define GROWTH_CHANGED_PAUSE_MS 400
#define GROWTH_FRESH_PAUSE_MS 1100

/* `start` is the file's first bytes. */
bool growth_is_log(const char *path, struct bytes start);
/* Whether `after` could be `before` with more at the end. */
bool growth_only(const struct file_state *before, const struct file_state *after);

#endif
