#include "ssh/libssh/failed_logins.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/state_dir.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* The server may have been given the user's key since. */
#define REMEMBERED_S (7 * 24 * 3600)

static char *marker_path(uint64_t key)
{
    char *state = state_dir();
    char *path = state ? text_format("%s/hosts/%016" PRIx64, state, key) : NULL;
    free(state);
    return path;
}

bool failed_logins_has(uint64_t key)
{
    char *path = marker_path(key);
    struct stat st;
    bool failed = path && !stat(path, &st) && st.st_mtime > time(NULL) - REMEMBERED_S;
    free(path);
    return failed;
}

void failed_logins_set(uint64_t key, bool failed)
{
    char *path = marker_path(key);
    char *dir = path ? text_format("%.*s", (int)path_dir_len(path), path) : NULL;
    struct error ignored;
    if (dir && !failed)
        unlink(path);
    else if (dir && !io_make_dirs(dir, 0700, &ignored))
        io_replace_file(path, "", 0, 0600, &ignored);
    free(dir);
    free(path);
}
