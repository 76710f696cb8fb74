#include "os/state_dir.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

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
