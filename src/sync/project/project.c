#include "sync/project/project.h"

#include "base/path.h"
#include "base/text.h"
#include "cli/report.h"
#include "os/io.h"
#include "sync/plan/record.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int project_current_dir(char **out, struct error *err)
{
    *out = realpath(".", NULL);
    return *out ? 0 : error_sys(err, errno, "cannot find the current folder");
}

static bool is_home_or_top(const char *dir)
{
    const char *home = getenv("HOME");
    struct stat dir_stat;
    return !dir[0] || !dir[1] ||
           (home && !stat(dir, &dir_stat) && io_is_same_file(home, &dir_stat));
}

static int holds_marker(const char *dir, bool *found, struct error *err)
{
    static const char *const markers[] = {PROJECT_FILE_NAME, ".git"};
    *found = false;
    for (size_t i = 0; i < COUNT_OF(markers) && !*found; i++) {
        char *path = path_join(dir, markers[i]);
        if (!path)
            return error_set(err, ERR_NOMEM, "cannot find the project");
        struct stat st;
        *found = !lstat(path, &st);
        int rc = *found || errno == ENOENT || errno == EACCES
                     ? 0
                     : error_sys(err, errno, "cannot examine %s", path);
        free(path);
        if (rc)
            return rc;
    }
    return 0;
}

static int find_root(struct project *project, struct error *err)
{
    if (is_home_or_top(project->cwd)) {
        error_record(err, ERR_REFUSED, 0, "%s is not taken for a project unless you say so",
                     project->cwd);
        return error_hint(err, "change to the project's folder, or name it with -C");
    }
    char *dir = project->root = strdup(project->cwd);
    if (!dir)
        return error_set(err, ERR_NOMEM, "cannot find the project");
    for (; !is_home_or_top(dir); dir[path_dir_len(dir)] = '\0') {
        bool found;
        if (holds_marker(dir, &found, err))
            return err->code;
        project->declared = found;
        if (found)
            return 0;
    }
    memcpy(dir, project->cwd, strlen(project->cwd) + 1);
    return 0;
}

static int take_root(struct project *project, const char *dir, struct error *err)
{
    struct stat st;
    project->declared = true;
    project->root = realpath(dir, NULL);
    if (!project->root || stat(project->root, &st))
        return error_sys(err, errno, "cannot open %s", dir);
    return S_ISDIR(st.st_mode) ? 0 : error_sys(err, ENOTDIR, "cannot open %s", dir);
}

bool project_is_absent(const struct sync_args *args)
{
    char cwd[PATH_MAX];
    return !args->root && getcwd(cwd, sizeof cwd) && is_home_or_top(cwd);
}

int project_open(const struct sync_args *args, struct project *out, struct error *err)
{
    int rc = project_current_dir(&out->cwd, err);
    if (!rc)
        rc = args->root ? take_root(out, args->root, err) : find_root(out, err);
    if (rc)
        return rc;
    out->path_base = args->root ? out->root : out->cwd;
    struct project_file file = {0};
    rc = project_file_load(out->root, &file, err);
    out->file = file;
    return rc;
}

void project_close(struct project *project)
{
    free(project->root);
    free(project->cwd);
    project_file_free(&project->file);
    *project = (struct project){0};
}

bool project_is_known(const struct project *project)
{
    return project->declared || record_has_whole_sync(project->root, NULL);
}

int project_check_known(const struct project *project, struct error *err)
{
    if (project_is_known(project))
        return 0;
    error_record(err, ERR_REFUSED, 0,
                 "did not upload %s, which is no project and was never synced as a whole",
                 project->root);
    return error_hint(err, "make it one with hpcsync init HOST:DIR, or name the project with -C");
}

const char *project_subfolder(const struct project *project)
{
    const char *below = project->path_base + strlen(project->root);
    return below + (*below == '/');
}

unsigned project_persist_s(const struct sync_args *args)
{
    struct project project = {0};
    struct error ignored;
    unsigned persist_s =
        project_open(args, &project, &ignored) ? PERSIST_DEFAULT_S : project.file.persist_s;
    project_close(&project);
    return persist_s;
}

int project_default_remote(const struct project *project, const char **name, struct error *err)
{
    const struct named_remote *last = project->file.remotes;
    *name = last && !last->next ? last->name : project->file.default_name;
    if (*name)
        return 0;
    if (!last || !last->next) {
        error_record(err, ERR_USAGE, 0, "no REMOTE is given, and %s records none", project->root);
        return error_hint(err, "give one, or record it with hpcsync init HOST:DIR");
    }
    error_record(err, ERR_USAGE, 0, "no REMOTE is given, and " PROJECT_FILE_NAME " has %s, %s%s",
                 last->next->name, last->name, last->next->next ? " and more" : "");
    return error_hint(err, "give one, or add a line such as `default = %s`", last->next->name);
}

int project_remote(const struct project *project, const char *word, struct remote *out,
                   bool *guessed, struct error *err)
{
    *guessed = false;
    if (!*word || remote_has_host(word) || remote_is_folder(word))
        return remote_parse(word, project->cwd, out, err);
    const struct named_remote *named = project_file_find(&project->file, word);
    if (named)
        return remote_parse(named->place, project->root, out, err);
    if (strchr(word, '/') || word[0] == '~') {
        error_record(err, ERR_USAGE, 0, "'%s' is neither a remote's name nor a host", word);
        return error_hint(err, "a local folder starts with /, ./ or ../");
    }
    *guessed = true;
    char *place = text_format("%s:~/%s", word, path_base(project->root));
    int rc = place ? remote_parse(place, "", out, err)
                   : error_set(err, ERR_NOMEM, "cannot use %s", word);
    free(place);
    return rc;
}

/* The part of the absolute `path` that follows the root, by whatever name it reaches the root. */
static const char *after_root(const char *root, char *path)
{
    if (path_within(path + 1, root + 1))
        return path + strlen(root) + (root[1] && path[strlen(root)]);
    struct stat root_stat;
    if (stat(root, &root_stat))
        return NULL;
    for (char *end = path; *end;) {
        end += 1 + strcspn(end + 1, "/");
        char cut = *end;
        *end = '\0';
        bool same = io_is_same_file(path, &root_stat);
        *end = cut;
        if (same)
            return end + (cut != '\0');
    }
    return NULL;
}

int project_path(const struct project *project, const char *typed, struct arena *memory,
                 const char **out, struct error *err)
{
    if (!*typed)
        return error_set(err, ERR_REFUSED, "an empty path names no file");
    char *full = text_format("/%s/%s", typed[0] == '/' ? "" : project->path_base, typed);
    if (!full)
        return error_set(err, ERR_NOMEM, "cannot use %s", typed);
    path_flatten(full + 1);
    const char *inside = after_root(project->root, full);
    *out = inside ? arena_strdup(memory, inside) : NULL;
    bool outside = !inside;
    free(full);
    if (outside) {
        error_record(err, ERR_REFUSED, 0, "%s lies outside the project %s", typed, project->root);
        error_hint(err, "hpcsync copy takes files from anywhere");
        return ERR_REFUSED;
    }
    return *out ? 0 : error_set(err, ERR_NOMEM, "cannot use %s", typed);
}

int project_paths(const struct project *project, struct cli_list typed, struct arena *memory,
                  struct path_list *out, struct error *err)
{
    const char **paths = arena_alloc(memory, (typed.count + 1) * sizeof *paths);
    if (!paths)
        return error_set(err, ERR_NOMEM, "cannot use the paths");
    *out = (struct path_list){paths};
    for (size_t i = 0; i < typed.count; i++) {
        int rc = project_path(project, typed.items[i], memory, &paths[out->count], err);
        if (rc)
            return rc;
        if (*paths[out->count])
            out->count++;
        else
            out->root = true;
    }
    return 0;
}

static int apply_flags(const struct sync_args *args, struct selection *selection, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < args->exclude.count; i++)
        rc = selection_exclude(selection, args->exclude.items[i], err);
    for (size_t i = 0; !rc && i < args->exclude_from.count; i++)
        rc = selection_exclude_from(selection, args->exclude_from.items[i], err);
    for (size_t i = 0; !rc && i < args->include.count; i++)
        rc = selection_include(selection, args->include.items[i], err);
    return rc;
}

const char *project_exact_pattern(const char *path, struct arena *memory)
{
    char *pattern = arena_alloc(memory, 2 * strlen(path) + 2), *to = pattern;
    if (!pattern)
        return NULL;
    for (*to++ = '/'; *path; *to++ = *path++)
        if (strchr("*?[{#\\ ", *path))
            *to++ = '\\';
    *to = '\0';
    return pattern;
}

static int exclude_outputs(const struct project_file *file, struct selection *selection,
                           struct error *err)
{
    struct arena memory = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < file->output_count; i++) {
        const char *pattern = project_exact_pattern(file->outputs[i], &memory);
        rc = pattern ? selection_exclude(selection, pattern, err)
                     : error_set(err, ERR_NOMEM, "cannot leave out %s", file->outputs[i]);
    }
    arena_free(&memory);
    return rc;
}

void project_say_tracked_outputs(const struct project *project, struct selection *selection,
                                 struct report *report)
{
    for (size_t i = 0; i < project->file.output_count; i++) {
        const char *output = project->file.outputs[i], *first = NULL;
        size_t count = 0, position = 0;
        for (const char *path; (path = selection_next_tracked(selection, &position));) {
            const char *name = path_base(path);
            if (path_within(path, output) && strcmp(path, output) && *name != '.' &&
                !text_starts_with(name, "README") && !count++)
                first = path;
        }
        if (first)
            report_say(report, NOTICE_WARNING,
                       "not pushed: %s that git tracks in %s/, such as %s, because `outputs` "
                       "lists that folder (name a file to send it)",
                       text_count_of(count, "file").text, output, first);
    }
}

int project_name_outputs(const struct sync_args *args, const struct project *project,
                         struct arena *memory, struct path_list *named, struct error *err)
{
    const struct project_file *file = &project->file;
    if (!file->output_count || (named->count && !named->root))
        return 0;
    const char **items = arena_alloc(memory, (named->count + file->output_count) * sizeof *items);
    if (!items)
        return error_set(err, ERR_NOMEM, "cannot use the outputs");
    *named = (struct path_list){memcpy(items, named->items, named->count * sizeof *items),
                                named->count, true};
    struct selection *flags = NULL;
    int rc = selection_new(NULL, SELECTION_NO_FILES, NULL, &flags, err);
    if (!rc)
        rc = apply_flags(args, flags, err);
    for (size_t i = 0; !rc && i < file->output_count; i++) {
        enum verdict verdict;
        rc = selection_test(flags, file->outputs[i], true, &verdict, NULL, err);
        if (!rc && verdict == VERDICT_SELECTED) {
            items[named->count++] = file->outputs[i];
            named->implied++;
        }
    }
    selection_free(flags);
    return rc;
}

int project_selection(const struct sync_args *args, const struct project *project,
                      struct path_list named, bool for_pull, struct selection **out,
                      struct error *err)
{
    const char *root = project->root;
    enum selection_files files = !root             ? SELECTION_NO_FILES
                                 : args->no_ignore ? SELECTION_PROJECT_UNFILTERED
                                                   : SELECTION_PROJECT;
    struct selection *selection;
    if (selection_new(root, files, report_progress(args->cli.report), &selection, err))
        return err->code;
    /* A copy into a subfolder leaves a trash there, which no sync carries either. */
    int rc = selection_exclude(selection, SELECTION_TRASH_NAME "/", err);
    if (!rc)
        rc = selection_exclude(selection, SELECTION_JOBS_NAME "/", err);
    if (!rc && !for_pull)
        rc = exclude_outputs(&project->file, selection, err);
    if (!rc)
        rc = apply_flags(args, selection, err);
    for (size_t i = 0; !rc && i < named.count; i++)
        rc = selection_name(selection, named.items[i], err);
    if (!rc && named.root)
        rc = selection_name(selection, "", err);
    if (rc)
        selection_free(selection);
    else
        *out = selection;
    return rc;
}
