#include "sync/project/operands.h"

#include "base/path.h"
#include "sync/project/host_aliases.h"
#include "sync/project/wildcards.h"

#include <stdlib.h>
#include <string.h>

static bool is_host_alias(const struct sync_args *args, const char *word)
{
    struct strmap aliases = {0};
    host_aliases_read(args->ssh_config, &aliases);
    bool found = strmap_find(&aliases, word, strlen(word));
    strmap_free(&aliases);
    return found;
}

/* As a REMOTE, the word would start from the current folder, even with -C. */
static bool leads_into_project(const struct project *project, const char *word)
{
    struct project from_here = *project;
    struct arena memory = {0};
    struct error ignored;
    const char *path;
    from_here.path_base = project->cwd;
    bool inside = !project_path(&from_here, word, &memory, &path, &ignored);
    arena_free(&memory);
    return inside;
}

static bool exists_as_path(const struct project *project, const char *word)
{
    struct stat st;
    char *full = path_join(project->path_base, word);
    bool exists = full && !lstat(full, &st);
    free(full);
    return exists;
}

/* Whether git tracks the name, or an ignore rule is written for it, as `results/` or `*.pt` is. */
static bool is_known_name(const struct project *project, const char *word)
{
    for (size_t i = 0; i < project->file.output_count; i++)
        if (path_within(project->file.outputs[i], word))
            return true;
    struct selection *selection = NULL;
    struct arena memory = {0};
    struct selection_reason reason = {0};
    enum verdict verdict;
    struct error ignored;
    const char *path;
    bool known = !project_path(project, word, &memory, &path, &ignored) &&
                 !selection_new(project->root, SELECTION_PROJECT, NULL, &selection, &ignored) &&
                 !selection_test(selection, path, true, &verdict, &reason, &ignored) &&
                 (selection_is_tracked(selection, path) ||
                  (reason.rule && reason.rule[strspn(reason.rule, "!+- /*")]));
    selection_free(selection);
    arena_free(&memory);
    return known;
}

bool operands_names_remote(const struct sync_args *args, const char *word)
{
    struct project project = {0};
    struct error ignored;
    bool in_project = !project_open(args, &project, &ignored), is_remote;
    if (in_project && project_file_find(&project.file, word))
        is_remote = true;
    else if (remote_is_folder(word))
        is_remote = !in_project || !leads_into_project(&project, word);
    else if (in_project && exists_as_path(&project, word))
        is_remote = false;
    else
        is_remote = remote_has_host(word) ||
                    (!strchr(word, '/') && (strchr(word, '@') || is_host_alias(args, word)));
    project_close(&project);
    return is_remote;
}

static bool is_path(const struct sync_args *args, const struct project *project, const char *word)
{
    bool has_remotes = project->file.remotes;
    if (!*word || *word == '/' || *word == '~' || remote_has_host(word) ||
        project_file_find(&project->file, word))
        return false;
    if (remote_is_folder(word))
        return has_remotes && leads_into_project(project, word);
    if (strchr(word, '/') || wildcards_in(word))
        return true;
    /* A folder of scripts is often named after its cluster. */
    if (exists_as_path(project, word))
        return has_remotes || !is_host_alias(args, word);
    return has_remotes && !strchr(word, '@') && !is_host_alias(args, word) &&
           is_known_name(project, word);
}

int operands_take_remote(const struct sync_args *args, const struct project *project,
                         struct cli_list *operands, const char **remote, struct error *err)
{
    *remote = NULL;
    if (!operands->count)
        return 0;
    const char *word = operands->items[0];
    if (remote_has_host(word) && project->file.remotes && exists_as_path(project, word)) {
        error_record(err, ERR_USAGE, 0, "%s lies in the project, but reads as HOST:DIR", word);
        return error_hint(err, "write ./%s for the PATH, or put ./ after the colon for the host",
                          word);
    }
    if (!is_path(args, project, word)) {
        *remote = word;
        *operands = (struct cli_list){operands->items + 1, operands->count - 1};
        return 0;
    }
    if (project->file.remotes)
        return 0;
    error_record(err, ERR_USAGE, 0, "'%s' is a path, and no REMOTE comes before it", word);
    return error_hint(err, "put HOST:DIR first, or record it with hpcsync init; a local folder "
                           "starts with /, ./ or ../");
}
