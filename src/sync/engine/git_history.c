#include "sync/engine/git_history.h"

#include "os/process.h"

#include <inttypes.h>
#include <stdio.h>

/* Other refs are no history: a stash or an editor's snapshot also holds files that git never
 * tracked. */
int git_history_list_added(const char *root, int64_t since_s, struct buf *paths, struct error *err)
{
    char since[40];
    snprintf(since, sizeof since, "--max-age=%" PRId64, MAX_OF(since_s, 0));
    const char *argv[] = {"git",
                          "-C",
                          root,
                          "log",
                          "--branches",
                          "--remotes",
                          "--tags",
                          "HEAD",
                          since,
                          "-1000",
                          "--diff-filter=A",
                          "--no-renames",
                          "--relative",
                          "--name-only",
                          "--no-show-signature",
                          "--format=",
                          "-z",
                          "--",
                          NULL};
    int status = 0;
    int rc = process_capture(argv, paths, NULL, &status, err);
    if (rc == ERR_NOMEM || !buf_text(paths))
        return error_set(err, ERR_NOMEM, "cannot read git's history of %s", root);
    if (rc || status)
        buf_clear(paths);
    return 0;
}
