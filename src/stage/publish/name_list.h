/* Short lists of names: our own files in one folder, or paths to choose from. */
#ifndef HPC_NAME_LIST_H
#define HPC_NAME_LIST_H

#include "base/error.h"

#include <stddef.h>

/* Zero-initialise it. It owns its items, and keeps a NULL after the last. */
struct name_list {
    char **items;
    size_t count, cap;
};

/* Takes `name`, which comes from malloc. NULL counts as having run out of memory. */
int name_list_adopt(struct name_list *names, char *name, struct error *err);
bool name_list_has(const struct name_list *names, const char *name);
void name_list_free(struct name_list *names);

/* The entries of `dir` that start with `prefix`, sorted. A missing folder has none. `out` is to be
 * freed after a failure too. */
int name_list_read(const char *dir, const char *prefix, struct name_list *out, struct error *err);

/* To free; NULL with errno set. Links stay as written: their names are the same on every node. */
char *names_absolute(const char *path);

#endif
