/* Paths as text. A tree path is relative and has no empty, "." or ".." component; the root of a
 * tree is "". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PATH_MAX_BYTES 16384 /* of a tree path, with its NUL */
#define PATH_NAME_MAX_BYTES 255

/* NULL for a valid tree path other than the root; else why it is none, as in "has a '..' ...". */
const char *path_fault(const char *path);

/* Drops leading, doubled and trailing slashes and "." components, in place. ".." stays. */
void path_tidy(char *path);
/* The same, and each ".." takes the name before it away. Returns false if one finds none. */
bool path_flatten(char *path);

/* "a/b" to free, or NULL without memory. An empty side gives the other. */
char *path_join(const char *a, const char *b);

/* The last component, and the length of what stands before its slash (0 if nothing does). */
const char *path_base(const char *path);
size_t path_dir_len(const char *path);

/* Whether `path` is `dir` or lies below it. Everything lies below "". */
bool path_within(const char *path, const char *dir);

/* Whether it is or lies in a folder __MACOSX, or is an AppleDouble file, "._NAME". */
bool path_is_mac_metadata(const char *path, bool is_dir);

/* Byte order, except that '/' sorts first: a folder's contents directly follow the folder. */
int path_compare(const char *a, const char *b);
