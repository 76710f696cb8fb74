/* Telling cheaply that nothing is missing from a tree that we wrote.
 *
 * A census holds each folder's ctime, which no program can set, and the names of its files. While
 * the ctime stands, so do the names. Only where it has moved, say because a job wrote a cache
 * there, are the files looked at: the folder must be the same inode, and each file must be there
 * and be older than the census. */
#ifndef STAGE_CENSUS_H
#define STAGE_CENSUS_H

#include "base/cursor.h"
#include "tree/walk.h"

/* Appends the census of the paths in `list`, which now lie in `dir`. `clock_dir` is a folder on the
 * same file system that may be touched, to read that file system's time. */
int census_take(const char *dir, const struct tree_list *list, const char *clock_dir, int cpus,
                struct buf *out, struct error *err);

/* False too for a malformed census, and wherever a look fails. */
bool census_holds(const char *dir, struct cursor census);

#endif
