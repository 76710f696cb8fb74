#include "base/path.h"

#include "base/text.h"

#include <string.h>

const char *path_fault(const char *path)
{
    if (!*path)
        return "is empty";
    if (*path == '/')
        return "is absolute";
    /* Each member of an archive passes through here, and strcspn takes several times as long. */
    for (const char *name = path;; name++) {
        const char *slash = strchr(name, '/');
        size_t len = slash ? (size_t)(slash - name) : strlen(name);
        if (!len)
            return "has an empty component";
        if (len == 1 && name[0] == '.')
            return "has a '.' component";
        if (len == 2 && name[0] == '.' && name[1] == '.')
            return "has a '..' component";
        if (len > PATH_NAME_MAX_BYTES)
            return "has a component of over 255 bytes";
        name += len;
        if (!*name)
            return name - path < PATH_MAX_BYTES ? NULL : "is over 16,383 bytes long";
    }
}

static bool tidy(char *path, bool go_up)
{
    char *out = path;
    bool inside = true;
    for (const char *name = path; *name;) {
        size_t len = strcspn(name, "/");
        const char *next = name + len + (name[len] == '/');
        if (go_up && len == 2 && !memcmp(name, "..", 2)) {
            inside &= out != path;
            while (out != path && *--out != '/')
                continue;
        } else if (len && !(len == 1 && *name == '.')) {
            if (out != path)
                *out++ = '/';
            memmove(out, name, len);
            out += len;
        }
        name = next;
    }
    *out = '\0';
    return inside;
}

void path_tidy(char *path)
{
    tidy(path, false);
}

bool path_flatten(char *path)
{
    return tidy(path, true);
}

char *path_join(const char *a, const char *b)
{
    bool slash = *a && *b && !text_ends_with(a, "/");
    return text_format("%s%s%s", a, slash ? "/" : "", b);
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t path_dir_len(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

bool path_within(const char *path, const char *dir)
{
    size_t len = strlen(dir);
    return !len || (!strncmp(path, dir, len) && (!path[len] || path[len] == '/'));
}

static int rank(char c)
{
    return c == '/' ? 1 : c ? (unsigned char)c + 1 : 0;
}

int path_compare(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return rank(*a) - rank(*b);
}

bool path_is_mac_metadata(const char *path, bool is_dir)
{
    static const char folder[] = "__MACOSX";
    for (const char *at = path; (at = strstr(at, folder)); at++) {
        char after = at[sizeof folder - 1];
        if ((at == path || at[-1] == '/') && (after == '/' || (!after && is_dir)))
            return true;
    }
    const char *base = path_base(path);
    return !is_dir && base[0] == '.' && base[1] == '_';
}
