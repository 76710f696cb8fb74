/* The commands that touch no remote: init, ls and check-ignore. */
#include "base/path.h"
#include "base/text.h"
#include "cli/json.h"
#include "sync/engine/advice.h"
#include "sync/engine/withheld.h"
#include "sync/project/project.h"
#include "tree/walk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Runs `action` in the project. It may set *status where it has reported a failure itself. */
static int in_project(struct cli_args *cli,
                      int (*action)(const struct sync_args *args, const struct project *project,
                                    int *status, struct error *err))
{
    const struct sync_args *args = (const struct sync_args *)cli;
    struct project project = {0};
    struct error err;
    int status = EXIT_DONE;
    if (project_open(args, &project, &err) || action(args, &project, &status, &err))
        status = report_error(cli->report, &err);
    project_close(&project);
    return status;
}

static int record_remote(const struct sync_args *args, const struct project *project,
                         const char *name, const char *place, struct error *err)
{
    if (project_file_store(&project->file, project->root, name, place, err))
        return err->code;
    const struct named_remote *old = project_file_find(&project->file, name);
    if (old && strcmp(old->place, place))
        report_say(args->cli.report, NOTICE_INFO, "%s was %s", name, old->place);
    report_say(args->cli.report, NOTICE_INFO, "%s is %s in %s/%s; next: hpcsync push %s", name,
               place, project->root, PROJECT_FILE_NAME, name);
    if (!args->cli.json)
        return 0;
    struct json json = {0};
    json_open(&json, NULL, JSON_OBJECT);
    json_text(&json, "name", name);
    json_text(&json, "remote", place);
    json_text(&json, "local", project->root);
    json_print(&json, args->cli.report);
    return 0;
}

static int init(const struct sync_args *args, const struct project *project, int *status,
                struct error *err)
{
    (void)status;
    const char *word = args->cli.operands.items[0];
    if (*word && !remote_has_host(word) && !remote_is_folder(word)) {
        error_record(err, ERR_USAGE, 0, "'%s' names no folder", word);
        return error_hint(err, "try: hpcsync init %s:~/%s", word, path_base(project->root));
    }
    struct remote remote = {0};
    int rc = remote_parse(word, project->cwd, &remote, err);
    char *place = rc ? NULL : remote_format(&remote, remote.dir);
    if (place)
        rc = record_remote(args, project, args->name ? args->name : remote_name(&remote), place,
                           err);
    else if (!rc)
        rc = error_set(err, ERR_NOMEM, "cannot record %s", word);
    free(place);
    remote_free(&remote);
    return rc;
}

int command_init(struct cli_args *cli)
{
    return in_project(cli, init);
}

static void print_files(const struct sync_args *args, const struct tree_list *list)
{
    struct json json = {0};
    if (args->cli.json)
        json_open(&json, NULL, JSON_ARRAY);
    for (size_t i = 0; i < list->count; i++) {
        const struct tree_entry *entry = &list->entries[i];
        if (entry->type != ENTRY_FILE && entry->type != ENTRY_SYMLINK)
            continue;
        if (args->cli.json)
            json_text(&json, NULL, entry->path);
        else
            report_result(args->cli.report, entry->path, args->nul ? '\0' : '\n');
    }
    if (args->cli.json)
        json_print(&json, args->cli.report);
}

static int report_gaps(const struct sync_args *args, const char *root, const struct tree_list *list,
                       struct path_list named)
{
    int status = EXIT_DONE;
    struct error why;
    for (size_t i = 0; i < list->skipped_count; i++)
        if (list->skipped[i].cause == SKIP_FAULT && tree_skip_error(root, &list->skipped[i], &why))
            status = report_error(args->cli.report, &why);
    for (size_t i = 0; i < named.count; i++)
        if (!tree_list_find(list, named.items[i]) &&
            error_sys(&why, ENOENT, "cannot find %s in %s", named.items[i], root))
            status = report_error(args->cli.report, &why);
    return status;
}

/* Without a remote, nothing tells whether the file has been sent before. */
static int warn_if_held(const struct sync_args *args, struct selection *selection,
                        struct git_hold *hold, const char *path, struct error *err)
{
    bool held;
    if (git_hold_check(hold, selection, path, &held, err))
        return err->code;
    if (held && hold->is_news)
        report_say(args->cli.report, NOTICE_WARNING, "unless it was sent before, %s; %s",
                   hold->why.message, hold->why.hint);
    return 0;
}

/* What a push would say of the selection. */
static int report_doubts(const struct sync_args *args, struct selection *selection,
                         const struct tree_list *list, struct error *err)
{
    struct progress *progress = report_progress(args->cli.report);
    for (const struct tree_skip *skip = list->skipped; skip < list->skipped + list->skipped_count;
         skip++) {
        struct selection_reason reason;
        if (skip->cause == SKIP_ENVIRONMENT)
            advice_on_environment(skip->path, SIDE_FAR, progress);
        else if (skip->cause == SKIP_IGNORED &&
                 selection_hides_source(selection, skip->path, skip->is_dir, &reason))
            advice_on_hidden_source(selection, skip->path, progress);
    }
    struct git_hold hold = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < list->count; i++)
        if (list->entries[i].type != ENTRY_DIR)
            rc = warn_if_held(args, selection, &hold, list->entries[i].path, err);
    git_hold_free(&hold);
    return rc;
}

static int list_files(const struct sync_args *args, const struct project *project, int *status,
                      struct error *err)
{
    struct arena memory = {0};
    struct path_list named;
    struct walk_options options = {.names_only = true, .note_ignored = true};
    struct tree_list list = {0};
    int rc = project_paths(project, args->cli.operands, &memory, &named, err);
    if (!rc)
        rc = project_selection(args, project, named, false, &options.selection, err);
    if (!rc)
        rc = tree_walk(project->root, &options, &list, err);
    if (!rc) {
        print_files(args, &list);
        rc = report_doubts(args, options.selection, &list, err);
        *status = report_gaps(args, project->root, &list, named);
        tree_list_free(&list);
    }
    selection_free(options.selection);
    arena_free(&memory);
    return rc;
}

int command_ls(struct cli_args *cli)
{
    return in_project(cli, list_files);
}

static void put_verdict_json(struct json *json, const char *path, bool ignored,
                             const struct selection_reason *reason)
{
    json_open(json, NULL, JSON_OBJECT);
    json_text(json, "path", path);
    json_bool(json, "ignored", ignored);
    if (reason->origin)
        json_text(json, "origin", reason->origin);
    if (reason->line)
        json_number(json, "line", reason->line);
    if (reason->rule)
        json_text(json, "rule", reason->rule);
    json_close(json);
}

static int print_verdict(struct report *report, const char *path, bool ignored,
                         const struct selection_reason *reason, struct error *err)
{
    struct buf line = {0};
    buf_printf(&line, "%s\t%s\t%s", ignored ? "ignored" : "selected", path,
               reason->origin ? reason->origin : "no rule");
    if (reason->line)
        buf_printf(&line, ":%u", reason->line);
    if (reason->rule)
        buf_printf(&line, ": %s", reason->rule);
    const char *text = buf_text(&line);
    if (text)
        report_result(report, text, '\n');
    int rc = text ? 0 : error_set(err, ERR_NOMEM, "cannot check %s", path);
    buf_free(&line);
    return rc;
}

/* A path that does not exist is a folder if it was typed with a slash at the end. */
static int check_one(const struct sync_args *args, const struct project *project,
                     struct selection *selection, const char *typed, struct json *json,
                     struct error *err)
{
    struct arena memory = {0};
    const char *path;
    int rc = project_path(project, typed, &memory, &path, err);
    char *full = rc ? NULL : path_join(project->root, path);
    if (!rc && !full)
        rc = error_set(err, ERR_NOMEM, "cannot check %s", typed);
    enum verdict verdict;
    struct selection_reason reason;
    if (!rc) {
        struct stat st;
        bool is_dir = lstat(full, &st) ? text_ends_with(typed, "/") : S_ISDIR(st.st_mode);
        rc = selection_test(selection, path, is_dir, &verdict, &reason, err);
        struct git_hold hold = {0};
        if (!rc && !is_dir && *path && verdict == VERDICT_SELECTED)
            rc = warn_if_held(args, selection, &hold, path, err);
        git_hold_free(&hold);
    }
    if (!rc && args->cli.json)
        put_verdict_json(json, typed, verdict != VERDICT_SELECTED, &reason);
    else if (!rc)
        rc = print_verdict(args->cli.report, typed, verdict != VERDICT_SELECTED, &reason, err);
    free(full);
    arena_free(&memory);
    return rc;
}

static int check_ignore(const struct sync_args *args, const struct project *project, int *status,
                        struct error *err)
{
    struct selection *selection;
    if (project_selection(args, project, (struct path_list){0}, false, &selection, err))
        return err->code;
    struct json json = {0};
    if (args->cli.json)
        json_open(&json, NULL, JSON_ARRAY);
    for (size_t i = 0; i < args->cli.operands.count; i++)
        if (check_one(args, project, selection, args->cli.operands.items[i], &json, err))
            *status = report_error(args->cli.report, err);
    selection_free(selection);
    if (args->cli.json)
        json_print(&json, args->cli.report);
    return 0;
}

int command_check_ignore(struct cli_args *cli)
{
    return in_project(cli, check_ignore);
}
