#include "stage/publish/name_list.h"

#include "base/buf.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

void name_list_add(struct name_list *names, const char *name)
{
    char **items = array_grow(names->items, &names->cap, names->count + 2, sizeof *items);
    if (items)
        names->items = items;
    if (items && name && (items[names->count] = strdup(name)))
        items[++names->count] = NULL;
    else
        names->failed = true;
}

void name_list_addf(struct name_list *names, const char *format, ...)
{
    struct buf name = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&name, format, args);
    va_end(args);
    name_list_add(names, buf_text(&name));
    buf_free(&name);
}

int name_list_check(const struct name_list *names, struct error *err)
{
    return names->failed ? error_set(err, ERR_NOMEM, "cannot list names") : 0;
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

int name_list_read(const char *dir, const char *prefix, struct name_list *out, struct error *err)
{
    *out = (struct name_list){0};
    DIR *stream = opendir(dir);
    if (!stream)
        return errno == ENOENT ? 0 : error_sys(err, errno, "cannot read %s", dir);

    for (const struct dirent *entry; errno = 0, (entry = readdir(stream));) {
        const char *name = entry->d_name;
        if (text_starts_with(name, prefix) && strcmp(name, ".") && strcmp(name, ".."))
            name_list_add(out, name);
    }
    int sys = errno == ENOENT || errno == ESTALE ? 0 : errno;
    closedir(stream);
    return sys ? error_sys(err, sys, "cannot read %s", dir) : name_list_check(out, err);
}
