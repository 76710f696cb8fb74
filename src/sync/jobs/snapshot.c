#include "sync/jobs/snapshot.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/process.h"
#include "sync/engine/git_history.h"
#include "sync/jobs/job_cache.h"
#include "sync/project/project_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CARRIED_MAX_BYTES ((size_t)128 << 20)
#define DIFF_MAX_BYTES ((size_t)16 << 20)
#define NEW_FILE_MAX_BYTES ((size_t)1 << 20)
#define PATHS_AT_A_TIME 200

static int read_near(const char *root, const struct row *row, size_t limit_bytes, struct buf *out,
                     struct error *err)
{
    char *path = path_join(root, row->path), target[LINK_MAX_BYTES];
    if (!path)
        return error_set(err, ERR_NOMEM, "cannot read %s", row->path);
    int rc = 0;
    if (row->state[SIDE_NEAR].type == ENTRY_FILE) {
        rc = io_read_file(AT_FDCWD, path, limit_bytes, out, err);
    } else {
        ssize_t len = readlink(path, target, sizeof target);
        rc = len < 0 ? error_sys(err, errno, "cannot read %s", path) : 0;
        buf_put(out, target, MAX_OF(len, 0));
    }
    free(path);
    return rc || !out->failed ? rc : error_set(err, ERR_NOMEM, "cannot read %s", row->path);
}

/* ---- The files ---- */

static bool was_settled(const struct row *row)
{
    return row->action == ACTION_SAME || row->action == ACTION_SEND ||
           row->action == ACTION_RESTAMP || row->action == ACTION_MKDIR;
}

/* What a waiting job kept out of the live folder is `held`, and travels with the request. */
static int add_present(const char *root, const struct row *row, bool held, size_t *room_bytes,
                       struct job_files *files, struct error *err)
{
    const struct path_state *near = &row->state[SIDE_NEAR], *far = &row->state[SIDE_FAR];
    struct job_file file = {row->path, .size = row->base.size, .hash = row->base.hash};
    file.kind = near->type == ENTRY_DIR ? JOB_DIR : near->type == ENTRY_FILE ? JOB_FILE : JOB_LINK;
    file.mode =
        !held ? far->mode : near->mode & (far->type == near->type ? far->mode | 0100 : 0700);
    file.has_data = file.kind == JOB_LINK || (held && file.kind == JOB_FILE);
    struct buf data = {0};
    int rc = file.has_data ? read_near(root, row, *room_bytes, &data, err) : 0;
    if (rc && held)
        error_hint(err, "what a waiting job keeps from being pushed may take %s in all",
                   text_size(CARRIED_MAX_BYTES).text);
    if (file.has_data) {
        file.data = (struct bytes){data.data, data.len};
        file.size = data.len;
        file.hash = content_hash(0, data.data, data.len);
        *room_bytes -= MIN_OF(data.len, *room_bytes);
    }
    job_files_add(files, &file);
    buf_free(&data);
    return rc;
}

/* Another laptop may have pushed what this one has deleted, so the record is not enough. The
 * folders on the way to each file are added too. */
static int list_once_tracked(const char *root, const struct table *table, struct strmap *out,
                             struct error *err)
{
    bool any = false;
    FOR_EACH_ROW (row, table)
        any |= row->in_scope && !row->state[SIDE_NEAR].type && row->state[SIDE_FAR].type &&
               !row->base.type;
    struct buf paths = {0};
    int rc = any ? git_history_list_added(root, 0, &paths, err) : 0;
    for (size_t at = 0; !rc && at < paths.len; at += strlen((char *)paths.data + at) + 1) {
        const char *path = (const char *)paths.data + at;
        for (size_t len = table_find(table, path) ? strlen(path) : 0; !rc && len;) {
            const struct strmap_item *item = strmap_add(out, path, len);
            rc = item ? 0 : error_set(err, ERR_NOMEM, "cannot read git's history of %s", root);
            len = item ? path_dir_len(item->key) : 0;
        }
    }
    buf_free(&paths);
    return rc;
}

static int list_files(const char *root, const struct table *table,
                      const struct strmap *once_tracked, struct job_files *files, struct error *err)
{
    size_t room_bytes = CARRIED_MAX_BYTES;
    const struct row *held = NULL;
    FOR_EACH_ROW (row, table) {
        uint8_t near = row->state[SIDE_NEAR].type, far = row->state[SIDE_FAR].type;
        if (!held || !path_within(row->path, held->path))
            held = row->action == ACTION_KEEP && row->reason == REASON_JOB_WAITS ? row : NULL;
        if (!row->in_scope || near == ENTRY_OTHER)
            continue;
        if (near && (held || was_settled(row))) {
            if (add_present(root, row, held, &room_bytes, files, err))
                return err->code;
        } else if (!near && far &&
                   (row->base.sent_to[SIDE_FAR] || row->base.tracked ||
                    strmap_find(once_tracked, row->path, strlen(row->path))) &&
                   !(held && held->state[SIDE_NEAR].type)) {
            job_files_add(
                files,
                &(struct job_file){row->path, .kind = far == ENTRY_DIR ? JOB_GONE_DIR : JOB_GONE});
        }
    }
    return 0;
}

/* ---- The diff ---- */

static bool run_git(const char *const *argv, struct buf *out)
{
    struct error ignored;
    int status = 0;
    return !process_capture(argv, out, NULL, &status, &ignored) && !status && buf_text(out);
}

#define GIT_DIFF(root) \
    "git", "-C", root, "--literal-pathspecs", "diff", "--relative", "--no-renames", "--no-ext-diff"

/* What the push leaves out must not leave the laptop in the diff. */
static bool diff_tracked(const struct sync_job *push, const char *commit, struct buf *diff)
{
    struct buf names = {0};
    bool ok = run_git(
        (const char *[]){GIT_DIFF(push->near->root), "--name-only", "-z", commit, "--", NULL},
        &names);
    const char *argv[PATHS_AT_A_TIME + 20] = {GIT_DIFF(push->near->root),
                                              "--no-color",
                                              "--no-textconv",
                                              "--binary",
                                              "--submodule=short",
                                              "--src-prefix=a/",
                                              "--dst-prefix=b/",
                                              commit,
                                              "--"};
    size_t first = 0;
    while (argv[first])
        first++;
    for (size_t at = 0, count = 0; ok && at < names.len;) {
        const char *name = (const char *)names.data + at;
        at += strlen(name) + 1;
        enum verdict verdict;
        struct error ignored;
        if (!selection_test(push->selection, name, false, &verdict, NULL, &ignored) &&
            verdict == VERDICT_SELECTED)
            argv[first + count++] = name;
        if (count == PATHS_AT_A_TIME || (count && at >= names.len)) {
            argv[first + count] = NULL;
            ok = diff->len > 2 * DIFF_MAX_BYTES || run_git(argv, diff);
            count = 0;
        }
    }
    buf_free(&names);
    return ok;
}

/* git's own way to show a file that it does not track would change its index. */
static void diff_new_file(const char *root, const struct row *row, struct buf *diff)
{
    const char *path = row->path;
    const struct path_state *state = &row->state[SIDE_NEAR];
    struct buf file = {0};
    struct error ignored;
    if (strpbrk(path, "\n\t\"\\") || diff->len > DIFF_MAX_BYTES ||
        state->size > NEW_FILE_MAX_BYTES ||
        read_near(root, row, NEW_FILE_MAX_BYTES, &file, &ignored) || !buf_text(&file) ||
        strlen(buf_text(&file)) != file.len) {
        buf_puts(diff, "New, and not shown: ");
        text_put_escaped(diff, path);
        buf_puts(diff, "\n");
        buf_free(&file);
        return;
    }
    buf_printf(diff, "diff --git a/%s b/%s\nnew file mode %s\n", path, path,
               state->type == ENTRY_SYMLINK ? "120000"
               : state->mode & 0100         ? "100755"
                                            : "100644");
    bool open_ended = file.len && file.data[file.len - 1] != '\n';
    size_t lines = open_ended;
    for (size_t i = 0; i < file.len; i++)
        lines += file.data[i] == '\n';
    if (lines)
        buf_printf(diff, "--- /dev/null\n+++ b/%s\t\n@@ -0,0 +1,%zu @@\n", path, lines);
    for (size_t i = 0; i < file.len; i++) {
        if (!i || file.data[i - 1] == '\n')
            buf_put_u8(diff, '+');
        buf_put_u8(diff, file.data[i]);
    }
    buf_puts(diff, open_ended ? "\n\\ No newline at end of file\n" : "");
    buf_free(&file);
}

/* "" where there is none. */
static const char *find_commit(const char *root, struct arena *memory)
{
    struct buf head = {0};
    const char *commit = NULL;
    if (run_git((const char *[]){"git", "-C", root, "rev-parse", "--verify", "HEAD", NULL}, &head))
        commit = arena_strndup(memory, buf_text(&head), strcspn(buf_text(&head), "\n"));
    buf_free(&head);
    return commit ? commit : "";
}

/* What came from an earlier job, the next is likely to write. Outside git, a plain pull may have
 * brought all the code too. */
static void mark_results(const char *root, const struct table *table, struct job_message *request)
{
    struct strmap results = {0};
    job_cache_read_results(root, &results);
    for (size_t i = 0; i < request->files.count; i++) {
        struct job_file *file = &request->files.items[i];
        const struct row *row = file->kind == JOB_FILE ? table_find(table, file->path) : NULL;
        if (row && !row->tracked &&
            (job_cache_is_result(&results, file) ||
             (row->base.sent_to[SIDE_NEAR] && *request->jobs.items->commit)))
            file->mark = JOB_MARK_OWN;
    }
    strmap_free(&results);
}

static void note_untracked(const struct sync_job *push, const struct table *table,
                           struct job_message *request)
{
    for (size_t i = 0; i < request->files.count; i++) {
        const struct job_file *file = &request->files.items[i];
        const struct row *row =
            file->kind == JOB_FILE || file->kind == JOB_LINK ? table_find(table, file->path) : NULL;
        if (row && !row->tracked && file->mark != JOB_MARK_OWN &&
            strcmp(row->path, PROJECT_FILE_NAME) && !strstr(row->path, ".git/"))
            diff_new_file(push->near->root, row, &request->text);
    }
}

static void describe_changes(const struct sync_job *push, const struct table *table,
                             struct job_message *request)
{
    struct job_record *job = request->jobs.items;
    struct buf *diff = &request->text;
    bool whole = diff_tracked(push, job->commit, diff);
    note_untracked(push, table, request);
    job->dirty = diff->len || !whole;
    if (!whole || diff->len > 2 * DIFF_MAX_BYTES) {
        buf_clear(diff);
        progress_notice(push->progress, NOTICE_WARNING,
                        "the job's folder gets no diff against the commit: %s",
                        whole ? "it is too large" : "git diff failed");
    }
}

int snapshot_take(const struct sync_job *push, const struct table *table,
                  struct job_message *request, struct error *err)
{
    struct strmap once_tracked = {0};
    int rc = list_once_tracked(push->near->root, table, &once_tracked, err);
    if (!rc)
        rc = list_files(push->near->root, table, &once_tracked, &request->files, err);
    strmap_free(&once_tracked);
    if (rc)
        return rc;
    request->jobs.items->commit = find_commit(push->near->root, &request->memory);
    mark_results(push->near->root, table, request);
    if (*request->jobs.items->commit)
        describe_changes(push, table, request);
    return 0;
}
