/* Remarks that save a new user a surprise. */
#ifndef SYNC_ADVICE_H
#define SYNC_ADVICE_H

#include "sync/engine.h"

/* Before a first push sends anything: its largest folders, and any virtual environment. */
void advice_on_first_push(const struct table *table, struct progress *progress);
/* After a bare pull: the ignored folders at the top that it left behind. */
void advice_on_ignored(const struct listing *far_notes, struct progress *progress);
/* A link that `copy` was given arrives as a link, which may lead nowhere there. */
void advice_on_copied_links(const struct table *table, const struct sync_job *job);

#endif
