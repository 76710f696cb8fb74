#include "os/node/own_path.h"

#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct own_path own_path(const char *format, ...)
{
    struct own_path path;
    va_list args;
    va_start(args, format);
    if (vsnprintf(path.text, sizeof path.text, format, args) >= PATH_MAX)
        memset(path.text + PATH_MAX - (NAME_MAX + 1), '.', NAME_MAX + 1);
    va_end(args);
    return path;
}

struct own_path own_path_in(const char *dir, const char *name)
{
    return own_path("%s%s%s", dir, *name && !text_ends_with(dir, "/") ? "/" : "", name);
}

struct own_path own_path_parent(const char *path)
{
    return strchr(path, '/') ? own_path("%.*s", (int)MAX_OF(path_dir_len(path), 1), path)
                             : own_path(".");
}

int own_path_absolute(const char *path, struct own_path *out, struct error *err)
{
    char here[PATH_MAX] = "";
    if (*path != '/' && !getcwd(here, sizeof here))
        return error_sys(err, errno, "cannot find %s", path);
    *out = own_path("/%s/%s", here, path);
    path_tidy(out->text + 1);
    return 0;
}
