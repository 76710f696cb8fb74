#include "load/files/clutter.h"

#include "base/buf.h"

#include <string.h>

static bool is_tools_folder(const char *name, size_t len)
{
    /* The rule is that it is hidden. These are the few that do not follow that custom. */
    static const char *const plain[] = {
        "__MACOSX", "__pycache__", "lost+found",   "@eaDir",
        "#recycle", "#snapshot",   "$RECYCLE.BIN", "System Volume Information",
    };
    for (size_t i = 0; (*name < 'a' || *name == 'l') && i < COUNT_OF(plain); i++)
        if (len == strlen(plain[i]) && !memcmp(name, plain[i], len))
            return true;
    return *name == '.';
}

/* A hidden picture is a sample to torchvision, so only the marks of known tools count: AppleDouble,
 * Emacs's locks, and Android's bin and unfinished files. */
static bool is_tools_file(const char *name)
{
    static const char *const marks[] = {"._", ".#", ".trashed-", ".pending-"};
    for (size_t i = 0; *name == '.' && i < COUNT_OF(marks); i++)
        if (!strncmp(name, marks[i], strlen(marks[i])))
            return true;
    return false;
}

bool clutter_matches(const char *path, bool is_dir)
{
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1)
        if (is_tools_folder(path, (size_t)(slash - path)))
            return true;
    return is_dir ? is_tools_folder(path, strlen(path)) : is_tools_file(path);
}
