/* Telling, with one stat for each entry, whether a tree is still as we wrote it.
 *
 * No program can set a ctime. So a file is untouched if its ctime is older than the manifest, and
 * nothing was added to a folder whose ctime stands. */
#pragma once

#include "base/cursor.h"
#include "tree/walk.h"

/* Timestamps move in steps: milliseconds on a disk, seconds on Lustre. A change within the step of
 * our last one would go unseen, so this outwaits that step by touching `dir`, and gives a time in
 * the next. */
int manifest_await_tick(const char *dir, int64_t *next_ns, struct error *err);

/* Appends the manifest of the entries of `list`, which now lie in `dir`. `clock_dir` is a folder on
 * the same file system that may be touched. */
int manifest_write(const char *dir, const struct tree_list *list, const char *clock_dir, int cpus,
                   struct buf *out, struct error *err);

/* When it was written; 0 if it is empty. */
int64_t manifest_time_ns(struct cursor manifest);

enum manifest_finding {
    MANIFEST_ADDED = 1,   /* a folder may have gained a name, which does the data no harm */
    MANIFEST_MISSING = 2, /* an entry has gone */
    MANIFEST_TOUCHED = 4, /* one may have been written or replaced; the others then tell nothing */
    MANIFEST_UNKNOWN = 8, /* a look failed, or the manifest is malformed */
    MANIFEST_HARMED = MANIFEST_MISSING | MANIFEST_TOUCHED | MANIFEST_UNKNOWN,
};

/* Returns the findings together. */
unsigned manifest_check(const char *dir, struct cursor manifest, int cpus);

enum manifest_match {
    MANIFEST_UNLISTED,  /* the manifest has nothing of that path and type */
    MANIFEST_CHANGED,   /* its size or its mtime differs */
    MANIFEST_AS_STAGED, /* at most its mode, its owner or its other names do */
};

/* Sets a standing for each entry of a later `list` that the manifest has; the caller zeroes them
 * first. Returns false if the manifest cannot be read. */
bool manifest_compare(struct cursor manifest, const struct tree_list *list, int cpus,
                      uint8_t *matches, int64_t *taken_ns);
