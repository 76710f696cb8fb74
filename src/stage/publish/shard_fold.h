/* Joining the trees of shards, inside a hidden folder that nobody else sees. Unlike a merge into a
 * user's folder it need not be undone or resumed, so it takes one look and one rename a name. */
#pragma once

#include "base/error.h"

/* Moves all that is in `dir`/`folder` into `dir`, and removes `folder`. A file that is there
 * already is replaced if `later_wins`, and must otherwise be the same. `name` is for messages. */
int shard_fold(const char *dir, const char *folder, const char *name, bool later_wins,
               struct error *err);
