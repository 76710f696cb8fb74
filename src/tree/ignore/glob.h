/* Wildcard matching for both ignore languages, in time bounded by pattern length times path
 * length: there is no backtracking for a hostile pattern to exploit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum glob_dialect {
    GLOB_GIT,   /* two stars are special only as a whole component, and may stand for none */
    GLOB_RSYNC, /* two stars cross slashes anywhere */
};

/* Whether all of `text` matches; with `any_depth`, or all of it after some slash. A malformed
 * pattern matches nothing. `text` has at most PATH_MAX_BYTES bytes. */
bool glob_match(const char *pattern, enum glob_dialect dialect, const char *text, size_t len,
                bool any_depth);
