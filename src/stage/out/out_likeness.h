/* What the sync engine does not carry between {out} and its destination, though a training relies
 * on it: the order of its checkpoints in time, and where their links lead. */
#pragma once

#include "stage/publish/name_list.h"

/* Completes `root`, a fresh copy of `dir`. Folders get their mtimes, and ctimes come in the order
 * of mtimes. With `home`, a relative link that leads out of `root` is made to start from there. */
int out_likeness_complete(const char *root, const char *dir, const char *home, int cpus,
                          struct error *err);
/* Gives these tree paths below `to` the mtimes that they have below `from`, where it may. */
void out_likeness_copy_times(const char *from, const char *to, const struct name_list *folders,
                             int threads);
