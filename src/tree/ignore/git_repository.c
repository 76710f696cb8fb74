#include "tree/ignore/git_repository.h"

#include "base/path.h"
#include "base/text.h"
#include "os/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_WORDS 8
#define GIT_DIED 128

/* In a hook these name one repository, whichever folder git is asked about. */
static const char *const HOOK_VARIABLES[] = {
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CEILING_DIRECTORIES",
};

static int refuse(const char *dir, struct buf *said, struct error *err)
{
    char *rest = buf_text(said);
    const char *first = rest ? text_next_line(&rest) : NULL;
    const char *advice = rest ? strstr(rest, "git config ") : NULL;
    error_record(err, ERR_REFUSED, 0, "cannot ask git what it tracks and ignores in %s: %s", dir,
                 first ? first : "it failed");
    if (advice)
        error_hint(err, "if you trust that repository: %.*s", (int)strcspn(advice, "\n"), advice);
    else
        error_hint(err, "mend that; or give --no-ignore, and --exclude for what must stay here");
    return ERR_REFUSED;
}

/* Leaves a NUL after `out`. *status is -1 if git did not start. */
static int ask_git(const char *dir, const char *const *words, struct buf *out, int *status,
                   struct error *err)
{
    const char *argv[2 * COUNT_OF(HOOK_VARIABLES) + 6 + MAX_WORDS] = {"env"};
    size_t count = 1;
    for (size_t i = 0; i < COUNT_OF(HOOK_VARIABLES); i++) {
        if (getenv(HOOK_VARIABLES[i])) {
            argv[count++] = "-u";
            argv[count++] = HOOK_VARIABLES[i];
        }
    }
    bool needs_env = count > 1;
    /* Reading the index would otherwise run whatever program an inner repository's config names. */
    const char *start[] = {"git", "-c", "core.fsmonitor=", "-C", dir};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        argv[count++] = start[i];
    while (*words)
        argv[count++] = *words++;

    struct buf said = {0};
    *status = -1;
    int rc = process_capture(argv + !needs_env, out, &said, status, err);
    if (rc)
        buf_puts(&said, err->message);
    if (!buf_text(out))
        rc = error_set(err, ERR_NOMEM, "cannot ask git about %s", dir);
    else if (rc || *status)
        rc = refuse(dir, &said, err);
    buf_free(&said);
    return rc;
}

/* ---- Finding one ---- */

static bool look_in(const char *dir, const char *name, struct stat *st)
{
    char path[PATH_MAX_BYTES];
    return snprintf(path, sizeof path, "%s/%s", dir, name) < (int)sizeof path && !stat(path, st);
}

bool git_is_work_tree(const char *dir)
{
    struct stat st;
    /* A .git that is shut to us counts, so that git gets to complain. */
    return look_in(dir, ".git", &st) &&
           (S_ISREG(st.st_mode) || !look_in(dir, ".git/.", &st) || look_in(dir, ".git/HEAD", &st));
}

bool git_find_work_tree(char *dir)
{
    struct stat start, st;
    if (stat(dir, &start))
        return false;
    /* git's own search also ends at a mount point. */
    for (; *dir && !stat(dir, &st) && st.st_dev == start.st_dev; dir[path_dir_len(dir)] = '\0')
        if (git_is_work_tree(dir))
            return true;
    return false;
}

bool git_link_is_broken(const char *dir)
{
    struct buf answer = {0};
    struct error ignored;
    int status;
    char *link = path_join(dir, ".git");
    bool broken = link &&
                  ask_git("/", (const char *[]){"rev-parse", "--resolve-git-dir", link, NULL},
                          &answer, &status, &ignored) &&
                  status == GIT_DIED;
    free(link);
    buf_free(&answer);
    return broken;
}

/* ---- Its settings and files ---- */

static char *make_absolute(const char *dir, const char *path)
{
    return *path == '/' ? strdup(path) : path_join(dir, path);
}

/* A key without a value is true. */
static bool is_true(const char *value)
{
    return !value || !strcasecmp(value, "true") || !strcasecmp(value, "yes") ||
           !strcasecmp(value, "on") || strtol(value, NULL, 10);
}

static int locate_global_ignore(const char *top, const char *configured, struct git_repository *out,
                                struct error *err)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (configured && *configured)
        out->global_ignore = make_absolute(top, configured);
    else if (!configured && config && *config)
        out->global_ignore = text_format("%s/git/ignore", config);
    else if (!configured && home && !access(home, X_OK))
        out->global_ignore = text_format("%s/.config/git/ignore", home);
    else
        return 0;
    return out->global_ignore ? 0 : error_set(err, ERR_NOMEM, "cannot ask git about %s", top);
}

static int read_settings(const char *dir, const char *top, struct git_repository *out,
                         struct error *err)
{
    static const char *const words[] = {
        "config", "-z", "--path", "--get-regexp", "^core\\.(excludesfile|ignorecase)$", NULL};
    struct buf answer = {0};
    int status;
    int rc = ask_git(dir, words, &answer, &status, err);
    bool none_set = status == 1, git_not_needed = !top && status < 0;
    if (rc == ERR_REFUSED && (none_set || git_not_needed))
        rc = 0;

    const char *configured = NULL;
    for (size_t at = 0; !rc && at < answer.len; at += strlen((char *)answer.data + at) + 1) {
        const char *setting = (char *)answer.data + at, *value = strchr(setting, '\n');
        value = value ? value + 1 : NULL;
        if (text_starts_with(setting, "core.ignorecase"))
            out->folds_case = is_true(value);
        else
            configured = value;
    }
    if (!rc)
        rc = locate_global_ignore(top ? top : dir, configured, out, err);
    buf_free(&answer);
    return rc;
}

static int locate_own_files(const char *top, struct git_repository *out, struct error *err)
{
    static const char *const words[] = {"rev-parse",  "--git-path", "info/exclude",
                                        "--git-path", "index",      NULL};
    struct buf answer = {0};
    struct stat st;
    int rc = 0, status;
    if (look_in(top, ".git", &st) && S_ISDIR(st.st_mode))
        buf_puts(&answer, ".git/info/exclude\n.git/index\n");
    else /* a linked work tree, or a submodule */
        rc = ask_git(top, words, &answer, &status, err);
    char *rest = rc ? NULL : buf_text(&answer);
    const char *exclude = rest ? text_next_line(&rest) : NULL;
    const char *index = exclude ? text_next_line(&rest) : NULL;
    if (index) {
        out->exclude = make_absolute(top, exclude);
        out->index = make_absolute(top, index);
    }
    if (!rc && (!out->exclude || !out->index))
        rc = error_set(err, ERR_NOMEM, "cannot ask git about %s", top);
    buf_free(&answer);
    return rc;
}

int git_repository_open(const char *dir, const char *top, struct git_repository *out,
                        struct error *err)
{
    int rc = read_settings(dir, top, out, err);
    return rc || !top ? rc : locate_own_files(top, out, err);
}

int git_repository_list(const char *dir, struct git_repository *repository, struct error *err)
{
    int status;
    return ask_git(dir, (const char *[]){"ls-files", "-z", "-t", "--stage", NULL},
                   &repository->files, &status, err);
}

int git_repository_each_file(const struct git_repository *repository,
                             int (*take)(void *context, const struct git_file *file,
                                         struct error *err),
                             void *context, struct error *err)
{
    const struct buf *files = &repository->files;
    int rc = 0;
    for (size_t at = 0; !rc && at < files->len; at += strlen((char *)files->data + at) + 1) {
        /* "H 100644 OBJECT 0\tPATH" */
        const char *line = (char *)files->data + at, *tab = strchr(line, '\t');
        if (tab)
            rc = take(
                context,
                &(struct git_file){tab + 1, text_starts_with(line + 1, " 160000 "), *line == 'S'},
                err);
    }
    return rc;
}

void git_repository_free(struct git_repository *repository)
{
    free(repository->global_ignore);
    free(repository->exclude);
    free(repository->index);
    buf_free(&repository->files);
    *repository = (struct git_repository){0};
}
