/* Telling that a source's file has been written to since it was listed. */
#pragma once

#include "base/error.h"
#include "tree/entry.h"

/* A hash of size and mtime. Not of the ctime or the inode, which a recall from tape or a FUSE
 * mount may change under a reader. */
uint64_t file_version(const struct tree_entry *file);
uint64_t file_version_of_stat(const struct stat *st);

/* How long a further write could still leave the file's mtime as it is: up to a second where times
 * are whole seconds, as on Lustre. Reading starts after that. */
long file_version_unsettled_ms(const struct tree_entry *file, struct timespec now);

/* ERR_CONFLICT. `dir` may be NULL. */
int file_version_conflict(const char *dir, const char *path, struct error *err);
