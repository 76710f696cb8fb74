#include "sync/plan/state_dir.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "sync/endpoint/path_state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *state_dir(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (state && state[0] == '/')
        return text_format("%s/hpcsync", state);
    errno = ENOENT;
    return home && *home ? text_format("%s/.local/state/hpcsync", home) : NULL;
}

int state_dir_path(const char *name, char **out, struct error *err)
{
    char *dir = state_dir();
    *out = dir ? path_join(dir, name) : NULL;
    bool homeless = !dir && errno == ENOENT;
    free(dir);
    if (!homeless)
        return *out ? 0 : error_set(err, ERR_NOMEM, "cannot open the sync record");
    error_record(err, ERR_REFUSED, 0, "there is no place for the sync record");
    error_hint(err, "set HOME or XDG_STATE_HOME");
    return ERR_REFUSED;
}

int state_dir_read(const char *path, size_t limit_bytes, struct buf *out, struct error *err)
{
    int rc = io_read_file(AT_FDCWD, path, limit_bytes, out, err);
    return rc == ERR_IO && err->sys == ENOENT ? 0 : rc;
}

static char *root_file(const char *account, const char *dir)
{
    char name[32], *path;
    struct error ignored;
    snprintf(name, sizeof name, "%016" PRIx64 ".root",
             hash_pair(hash64(account, strlen(account)), hash64(dir, strlen(dir))));
    return state_dir_path(name, &path, &ignored) ? NULL : path;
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
