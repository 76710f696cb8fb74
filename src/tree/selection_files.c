/* Reading a selection's ignore files, and asking git what it tracks. */
#include "tree/selection_private.h"

#include "base/io.h"
#include "base/path.h"
#include "base/platform.h"
#include "base/process.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads a file that may well be absent. What is not a regular file counts as absent. */
static int read_optional(int dir_fd, const char *path, int flags, struct buf *out, bool *found,
                         struct error *err)
{
    struct stat st;
    int rc = 0, fd = io_open_at(dir_fd, path, O_RDONLY | O_NONBLOCK | flags);
    *found = false;
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        return 0;
    if (fd < 0 || fstat(fd, &st)) {
        rc = error_sys(err, errno, "cannot read %s", path);
    } else if (S_ISREG(st.st_mode)) {
        *found = true;
        rc = io_read_all(fd, path, RULES_MAX_FILE_BYTES, out, err);
    }
    io_close(&fd);
    return rc;
}

static int read_root_rules(struct selection *selection, struct rules *rules, bool *found,
                           struct error *err)
{
    struct buf file = {0};
    int rc = read_optional(selection->root_fd, rules->origin, 0, &file, found, err);
    if (!rc && *found)
        rc = rules_add_file(rules, &file, selection->progress, err);
    buf_free(&file);
    return rc;
}

static int read_git_rules(struct selection *selection, const char *path, int flags,
                          struct gitignore **out, struct error *err)
{
    struct buf file = {0};
    bool found;
    *out = NULL;
    int rc = read_optional(selection->root_fd, path, flags, &file, &found, err);
    if (!rc && found) {
        pthread_mutex_lock(&selection->lock);
        *out = selection_new_gitignore(selection, path);
        pthread_mutex_unlock(&selection->lock);
        rc = *out ? rules_add_file(&(*out)->rules, &file, selection->progress, err)
                  : error_set(err, ERR_NOMEM, "cannot read %s", path);
    }
    buf_free(&file);
    return rc;
}

int selection_read_gitignore(struct selection *selection, const char *dir, struct gitignore **out,
                             struct error *err)
{
    char *path = path_join(dir, ".gitignore");
    if (!path)
        return error_set(err, ERR_NOMEM, "cannot read the rules of %s", dir);
    int rc = read_git_rules(selection, path, O_NOFOLLOW, out, err); /* git follows no link here */
    free(path);
    return rc;
}

int selection_exclude_from(struct selection *selection, const char *file, struct error *err)
{
    struct rules *rules = &selection->exclude_files;
    struct buf text = {0};
    /* All such files make one list, as in rsync. Its warnings name the file being read. */
    const char *origin = rules->origin;
    bool first = !rules->count;
    rules->origin = arena_strdup(&selection->strings, file);
    int rc = rules->origin ? io_read_file(AT_FDCWD, file, RULES_MAX_FILE_BYTES, &text, err)
                           : error_set(err, ERR_NOMEM, "cannot read %s", file);
    if (!rc)
        rc = rules_add_file(rules, &text, selection->progress, err);
    if (rc || !first)
        rules->origin = rc ? origin : "--exclude-from";
    buf_free(&text);
    return rc;
}

/* ---- git ---- */

/* Finds the work tree that holds `real`, an absolute path. Returns the length of its top folder's
 * path, or -1 if there is none. */
static long find_work_tree(const char *real)
{
    for (long len = (long)strlen(real); len > 0;) {
        char *marker = text_format("%.*s/.git", (int)len, real);
        bool found = marker && !access(marker, F_OK);
        free(marker);
        if (found)
            return len;
        while (real[--len] != '/')
            continue;
    }
    return -1;
}

/* Returns false if git is missing or fails, with what it said in `why`. */
static bool ask_git(const char *const *argv, struct buf *out, struct buf *why)
{
    struct error err;
    int status = 0;
    buf_clear(out);
    buf_clear(why);
    if (!process_capture(argv, out, why, &status, &err))
        return !status;
    buf_puts(why, err.message);
    return false;
}

static int read_tracked(struct selection *selection, const char *root, struct error *err)
{
    struct buf list = {0}, why = {0};
    const char *argv[] = {"git", "-C", root, "ls-files", "-z", "--recurse-submodules", NULL};
    bool answered = ask_git(argv, &list, &why);
    if (!answered) { /* an old git, or a broken submodule */
        argv[5] = NULL;
        answered = ask_git(argv, &list, &why);
    }

    int rc = 0;
    const char *paths = buf_text(&list), *said = buf_text(&why);
    if (!paths || !said)
        rc = error_set(err, ERR_NOMEM, "cannot list the files that git tracks in %s", root);
    else if (!answered)
        progress_notice(selection->progress, NOTICE_WARNING,
                        "cannot ask git which files it tracks in %s, so all count as untracked: "
                        "%.*s",
                        root, (int)strcspn(said, "\n"), said);
    for (size_t at = 0; !rc && answered && at < list.len; at += strlen(paths + at) + 1)
        rc = selection_track(selection, paths + at, MARK_TRACKED, err);
    buf_free(&list);
    buf_free(&why);
    return rc;
}

/* Puts a file on top of the root's chain. `prefix` leads from its folder to the root. */
static int push_git_rules(struct selection *selection, const char *path, int flags,
                          const char *prefix, struct error *err)
{
    struct gitignore *file;
    int rc = read_git_rules(selection, path, flags, &file, err);
    if (rc || !file)
        return rc;
    if (*prefix && !(file->prefix = arena_strdup(&selection->strings, prefix)))
        return error_set(err, ERR_NOMEM, "cannot read %s", path);
    file->above = selection->top;
    selection->top = file;
    return 0;
}

static int push_info_exclude(struct selection *selection, const char *root, const char *prefix,
                             struct error *err)
{
    struct stat st;
    if (!fstatat(selection->root_fd, ".git", &st, 0) && S_ISDIR(st.st_mode))
        return push_git_rules(selection, ".git/info/exclude", 0, prefix, err);

    /* A linked work tree, a submodule, or a folder within a work tree. */
    struct buf answer = {0}, why = {0};
    const char *argv[] = {"git", "-C", root, "rev-parse", "--git-path", "info/exclude", NULL};
    char *rest = ask_git(argv, &answer, &why) ? buf_text(&answer) : NULL;
    const char *path = rest ? text_next_line(&rest) : NULL;
    int rc = path ? push_git_rules(selection, path, 0, prefix, err) : 0;
    buf_free(&answer);
    buf_free(&why);
    return rc;
}

/* The repository's own rules, then each .gitignore from its top down to above the root. */
static int push_outer_rules(struct selection *selection, const char *root, size_t top_len,
                            struct error *err)
{
    const char *prefix = root + top_len + (root[top_len] == '/');
    /* A root with nothing tracked merely lies in someone's repository, such as one for a home
     * folder that ignores everything. */
    if (*prefix && !selection->tracked.count)
        return 0;
    int rc = push_info_exclude(selection, root, prefix, err);
    while (!rc && *prefix) {
        char *path = text_format("%.*s.gitignore", (int)(prefix - root), root);
        rc = path ? push_git_rules(selection, path, O_NOFOLLOW, prefix, err)
                  : error_set(err, ERR_NOMEM, "cannot read the rules above %s", root);
        free(path);
        prefix += strcspn(prefix, "/");
        prefix += *prefix == '/';
    }
    return rc;
}

static int read_project(struct selection *selection, const char *root, struct error *err)
{
    char *real = realpath(root, NULL);
    if (!real)
        return error_sys(err, errno, "cannot open %s", root);
    long top_len = find_work_tree(real);
    int rc = top_len < 0 ? 0 : read_tracked(selection, real, err);
    if (!rc && selection->uses_git && top_len >= 0)
        rc = push_outer_rules(selection, real, (size_t)top_len, err);
    if (!rc && selection->uses_git)
        rc = push_git_rules(selection, ".gitignore", O_NOFOLLOW, "", err);
    free(real);
    return rc;
}

static int read_files(struct selection *selection, const char *root, enum selection_files files,
                      struct error *err)
{
    selection->root_fd = open(root, PLATFORM_O_SEARCH | O_CLOEXEC);
    if (selection->root_fd < 0)
        return error_sys(err, errno, "cannot open %s", root);
    selection->is_project = files != SELECTION_DATASET;

    bool found;
    int rc = 0;
    if (files != SELECTION_PROJECT_UNFILTERED)
        rc = read_root_rules(selection, &selection->hpcignore, &found, err);
    if (!rc && files == SELECTION_PROJECT) {
        rc = read_root_rules(selection, &selection->rsyncignore, &found, err);
        selection->uses_git = !found;
    }
    return rc || !selection->is_project ? rc : read_project(selection, root, err);
}

int selection_new(const char *root, enum selection_files files, struct progress *progress,
                  struct selection **out, struct error *err)
{
    struct selection *selection = selection_alloc();
    if (!selection)
        return error_set(err, ERR_NOMEM, "cannot read the ignore rules");
    selection->progress = progress;
    int rc = files == SELECTION_NO_FILES ? 0 : read_files(selection, root, files, err);
    if (rc)
        selection_free(selection);
    else
        *out = selection;
    return rc;
}
