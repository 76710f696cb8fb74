#include "stage/publish/name_list.h"

#include "base/buf.h"
#include "base/path.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int name_list_adopt(struct name_list *names, char *name, struct error *err)
{
    char **items =
        name ? array_grow(names->items, &names->cap, names->count + 2, sizeof *items) : NULL;
    if (!items) {
        free(name);
        return error_set(err, ERR_NOMEM, "cannot list names");
    }
    names->items = items;
    items[names->count++] = name;
    items[names->count] = NULL;
    return 0;
}

bool name_list_has(const struct name_list *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (!strcmp(names->items[i], name))
            return true;
    return false;
}

void name_list_free(struct name_list *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (struct name_list){0};
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int name_list_read(const char *dir, const char *prefix, struct name_list *out, struct error *err)
{
    *out = (struct name_list){0};
    DIR *stream = opendir(dir);
    if (!stream)
        return errno == ENOENT ? 0 : error_sys(err, errno, "cannot read %s", dir);

    int rc = 0;
    while (!rc) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry) {
            if (errno && errno != ENOENT && errno != ESTALE)
                rc = error_sys(err, errno, "cannot read %s", dir);
            break;
        }
        const char *name = entry->d_name;
        if (text_starts_with(name, prefix) && strcmp(name, ".") && strcmp(name, ".."))
            rc = name_list_adopt(out, strdup(name), err);
    }
    closedir(stream);
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_names);
    return rc;
}

char *names_absolute(const char *path)
{
    char *here = *path == '/' ? strdup("") : getcwd(NULL, 0);
    char *joined = here ? text_format("/%s/%s", here, path) : NULL;
    if (joined)
        path_tidy(joined + 1);
    free(here);
    return joined;
}
