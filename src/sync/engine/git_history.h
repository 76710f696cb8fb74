/* Which files git has tracked at some time. */
#pragma once

#include "base/buf.h"

/* Appends the tree paths that commits since then have added, each ended by a NUL. Outside a
 * repository, or without git, there are none. */
int git_history_list_added(const char *root, int64_t since_s, struct buf *paths, struct error *err);
