/* The folder "box" that the sync protocol's targets work in: a tree to sync, and one beside it that
 * nothing may touch. */
#pragma once

#include "fuzz.h"

#define BOX_LARGE_BYTES 270000 /* enough for a delta */

/* Makes box/outside and box/tree anew. The tree holds "large", "mine", "out/old", ".git/config",
 * "ignored/file", and the link "away" to ../outside. */
void box_reset(void);
/* The absolute path of box/tree. */
const char *box_tree(void);
/* What "large" holds. */
const uint8_t *box_large(void);

/* Changes when anything in the box does, except the paths that `may_change` allows. */
uint64_t box_digest(bool (*may_change)(const char *path));
