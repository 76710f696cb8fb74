/* Paths of our own files and folders, returned by value so that making one cannot fail. */
#pragma once

#include "base/error.h"

#include <limits.h>

/* One that is too long is cut to a path that the system refuses with ENAMETOOLONG. */
struct own_path {
    char text[PATH_MAX + 1];
};

struct own_path own_path(const char *format, ...) PRINTF_LIKE(1);
struct own_path own_path_in(const char *dir, const char *name); /* `name` may be "" */
struct own_path own_path_parent(const char *path);
/* Links stay as written: their names are the same on every node. */
int own_path_absolute(const char *path, struct own_path *out, struct error *err);
