/* Remarks that save a new user a surprise. */
#pragma once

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
/* After a push or a status: what the ignore files left out of the named folders, and which named
 * paths overruled them. */
void advice_on_named(const struct sync_job *job, const struct sync_outcome *outcome);
/* Points a copy of very many new files to --pack. */
void advice_on_many_files(const struct table *table, struct progress *progress);
