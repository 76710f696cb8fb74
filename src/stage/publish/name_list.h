/* Short lists of names: our own files in one folder, or paths to choose from. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Zero-initialise it. It owns its items, and keeps a NULL after the last. Once memory runs out,
 * `failed` stays set, so one name_list_check after the last addition is enough. */
struct name_list {
    char **items;
    size_t count, cap;
    bool failed;
};

/* NULL, as buf_text gives it, counts as having run out of memory. */
void name_list_add(struct name_list *names, const char *name);
void name_list_addf(struct name_list *names, const char *format, ...) PRINTF_LIKE(2);
int name_list_check(const struct name_list *names, struct error *err);
bool name_list_has(const struct name_list *names, const char *name);
void name_list_free(struct name_list *names);

/* The entries of `dir` that start with `prefix`, in any order. A missing folder has none. `out` is
 * to be freed after a failure too. */
int name_list_read(const char *dir, const char *prefix, struct name_list *out, struct error *err);
