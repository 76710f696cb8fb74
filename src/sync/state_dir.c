#include "sync/state_dir.h"

#include "base/hash.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "sync/state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *state_dir(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (state && state[0] == '/')
        return text_format("%s/hpcsync", state);
    return home && *home ? text_format("%s/.local/state/hpcsync", home) : NULL;
}

static char *root_file(const char *account, const char *dir)
{
    char *folder = state_dir();
    uint64_t key = hash_pair(hash64(account, strlen(account)), hash64(dir, strlen(dir)));
    char *path = folder ? text_format("%s/%016" PRIx64 ".root", folder, key) : NULL;
    free(folder);
    return path;
}

char *state_dir_last_root(const char *account, const char *dir)
{
    char *path = root_file(account, dir), *root = NULL;
    struct buf file = {0};
    struct error ignored;
    if (path && !io_read_file(AT_FDCWD, path, PATH_MAX_BYTES, &file, &ignored) && file.len &&
        file.data[0] == '/')
        root = strndup((const char *)file.data, file.len);
    buf_free(&file);
    free(path);
    return root;
}

void state_dir_set_last_root(const char *account, const char *dir, const char *root)
{
    char *path = root_file(account, dir);
    struct error ignored;
    if (path && root)
        (void)io_replace_file(path, root, strlen(root), 0600, &ignored);
    else if (path)
        unlink(path);
    free(path);
}
