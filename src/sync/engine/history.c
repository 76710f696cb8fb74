/* A file is often pushed before it is committed. If the next push comes after a branch switch, none
 * has seen git track it, and only git's history tells that it did. */
#include "os/process.h"
#include "sync/engine/run.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool is_left_over(const struct row *row)
{
    return row->in_scope && !row->state[SIDE_NEAR].type &&
           state_has_contents(&row->state[SIDE_FAR]) && row->base.sent_to[SIDE_FAR] &&
           !row->base.tracked;
}

/* Outside a repository, or without git, the list stays empty. */
static int list_added(const char *root, int64_t since_s, struct buf *paths, struct error *err)
{
    char since[40];
    snprintf(since, sizeof since, "--max-age=%" PRId64, MAX_OF(since_s, 0));
    const char *argv[] = {"git",          "-C",         root,          "log",
                          "--all",        since,        "-1000",       "--diff-filter=A",
                          "--no-renames", "--relative", "--name-only", "--no-show-signature",
                          "--format=",    "-z",         NULL};
    int status = 0;
    int rc = process_capture(argv, paths, NULL, &status, err);
    if (rc == ERR_NOMEM || !buf_text(paths))
        return error_set(err, ERR_NOMEM, "cannot read git's history of %s", root);
    if (rc || status)
        buf_clear(paths);
    return 0;
}

int history_mark_tracked(struct run *run, struct error *err)
{
    int64_t oldest_s = INT64_MAX;
    for (size_t i = 0; i < run->table->count; i++)
        if (is_left_over(&run->table->rows[i]))
            oldest_s = MIN_OF(oldest_s, run->table->rows[i].state[SIDE_FAR].mtime_s);
    if (oldest_s == INT64_MAX)
        return 0;

    struct buf paths = {0};
    int rc = list_added(run->job->near->root, oldest_s, &paths, err);
    for (size_t at = 0; !rc && at < paths.len; at += strlen((char *)paths.data + at) + 1) {
        struct row *row = table_find(run->table, (char *)paths.data + at);
        if (row && is_left_over(row))
            row->base.tracked = true;
    }
    buf_free(&paths);
    return rc;
}
