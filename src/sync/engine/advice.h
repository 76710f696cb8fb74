/* Remarks that save a new user a surprise. */
#ifndef HPC_ADVICE_H
#define HPC_ADVICE_H

#include "sync/engine/engine.h"

/* Before a first push sends anything: its largest folders. */
void advice_on_first_push(const struct table *table, struct progress *progress);
/* For an environment that a sync leaves at its source. */
void advice_on_environment(const char *path, enum side to, struct progress *progress);
/* For a path of which selection_hides_source holds. */
void advice_on_hidden_source(struct selection *selection, const char *path,
                             struct progress *progress);
/* After a bare pull: the ignored folders at the top that it left behind. */
void advice_on_ignored(const struct listing *far_notes, struct progress *progress);
/* A link that `copy` was given arrives as a link, which may lead nowhere there. */
void advice_on_copied_links(const struct table *table, const struct sync_job *job);

#endif
