/* Where a selection may not be what its owner meant: it takes what git ignores, or it leaves out
 * source code. */
#include "tree/ignore/selection_private.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* ---- What .rsyncignore selects and git ignores ---- */

/* A rule such as `+ *` takes whatever is there, and so says nothing about .env. It is
 * told by putting an impossible name in the place of what git ignores. */
static bool takes_any_name(const struct rules *rules, const struct rule *rule, const char *path,
                           size_t ignored_len, bool is_dir)
{
    size_t start = ignored_len;
    while (start && path[start - 1] != '/')
        start--;
    char other[PATH_MAX_BYTES + 4];
    snprintf(other, sizeof other, "%.*s\1%s", (int)start, path, path[ignored_len] ? "/\1" : "");
    struct rules one = *rules;
    one.items += rule - rules->items;
    one.count = 1;
    return rules_match(&one, other, is_dir);
}

static bool is_singled_out(const struct selection *selection, const char *path, bool is_dir,
                           struct git_objection *objection)
{
    const struct strmap_item *named = strmap_find(&selection->named, path, strlen(path));
    const struct rule *included = rules_match(&selection->includes, path, is_dir);
    if ((named && (named->number & MARK_LISTED)) || (included && !included->takes))
        return true;
    const struct rules *layers[] = {&selection->exclude_files, &selection->hpcignore,
                                    &selection->rsyncignore};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        const struct rule *rule = rules_match(layers[i], path, is_dir);
        if (rule && rule->takes &&
            !takes_any_name(layers[i], rule, path, objection->path_len, is_dir))
            return true;
    }
    return false;
}

/* Takes one more name into account. Returns whether all at and below it may go. */
static bool hear_git(const struct selection *selection, struct selection_scope scope,
                     const char *path, bool is_dir, struct git_objection *objection)
{
    if (!objection->path_len) {
        if (!strcmp(path_base(path), ".git"))
            return true;
        objection->reason = selection->root_ignored;
        const struct rule *rule =
            selection_match_gitignores(scope.gitignore, path, is_dir, &objection->reason);
        if (!selection->root_ignored.origin && (!rule || rule->takes))
            return false;
        objection->path_len = strlen(path);
    }
    return is_singled_out(selection, path, is_dir, objection);
}

static int hear_git_on_folders(struct selection *selection, const char *path,
                               struct git_objection *objection, struct error *err)
{
    char dir[PATH_MAX_BYTES];
    struct selection_scope scope = selection_root_scope(selection);
    bool settled = false;
    objection->path_len = 0;
    for (const char *end = path; !settled && (end = strchr(end, '/')); end++) {
        snprintf(dir, sizeof dir, "%.*s", (int)(end - path), path);
        settled = hear_git(selection, scope, dir, true, objection);
        if (!settled && !objection->path_len && selection_enter(selection, &scope, dir, err))
            return err->code;
    }
    objection->folder.scope = scope;
    objection->folder.path_len = objection->path_len;
    objection->folder.reason = objection->reason;
    objection->folder.settled = settled;
    return 0;
}

int selection_git_objects(struct selection *selection, const char *path,
                          struct git_objection *objection, struct error *err)
{
    objection->path_len = 0;
    if (!selection || !selection->reads_git || selection->uses_git)
        return 0;
    const char *last = objection->folder.path;
    size_t dir_len = path_dir_len(path);
    if ((!last || path_dir_len(last) != dir_len || strncmp(last, path, dir_len)) &&
        hear_git_on_folders(selection, path, objection, err))
        return err->code;
    objection->folder.path = path;
    objection->path_len = objection->folder.path_len;
    objection->reason = objection->folder.reason;
    if (objection->folder.settled ||
        hear_git(selection, objection->folder.scope, path, false, objection) ||
        (objection->path_len && selection_is_tracked(selection, path)))
        objection->path_len = 0;

    char ignored[PATH_MAX_BYTES];
    if (objection->path_len) {
        snprintf(ignored, sizeof ignored, "%.*s", (int)objection->path_len, path);
        objection->outranks = rules_match(&selection->rsyncignore, ignored, path[strlen(ignored)]);
    }
    return 0;
}

/* ---- Source code that a rule keeps back ---- */

/* An ignored folder may hold a million files, and a tree a million such folders. */
#define NAMES_PER_FOLDER 64
#define LOOKS_PER_TREE 2000

static bool is_source_name(const char *name)
{
    static const char *const suffixes[] = {".py", ".pyx", ".R", ".jl", ".c", ".cc", ".cpp", ".cu"};
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < COUNT_OF(suffixes); i++)
        if (!strcmp(suffix, suffixes[i]))
            return true;
    return false;
}

static bool is_package(struct selection *selection, int dir_fd, const char *name)
{
    char path[PATH_NAME_MAX_BYTES + sizeof "/__init__.py"];
    snprintf(path, sizeof path, "%s/__init__.py", name);
    return selection->source_looks++ < LOOKS_PER_TREE && !faccessat(dir_fd, path, F_OK, 0);
}

static bool holds_source(struct selection *selection, const char *path)
{
    if (selection->source_looks >= LOOKS_PER_TREE)
        return false;
    int fd = io_open_at(selection->root_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        io_close(&fd);
        return false;
    }
    bool found = is_package(selection, fd, ".");
    const struct dirent *item;
    for (int i = 0; !found && i < NAMES_PER_FOLDER && (item = readdir(dir)); i++) {
        if (*item->d_name != '.')
            found = item->d_type == DT_DIR ? is_package(selection, fd, item->d_name)
                                           : is_source_name(item->d_name);
    }
    closedir(dir);
    return found;
}

/* A rule in .hpcignore or a flag was written for us, and any other for git or rsync. */
static bool is_borrowed(const struct selection *selection, const struct selection_reason *reason)
{
    return reason->line && reason->origin != selection->hpcignore.origin &&
           reason->origin != selection->exclude_files.origin;
}

bool selection_leaves_unsettled(struct selection *selection, const char *path, size_t *top_len)
{
    char top[PATH_MAX_BYTES];
    bool unsettled = false;
    for (size_t len = strlen(path); len && len < sizeof top; len = path_dir_len(top)) {
        snprintf(top, sizeof top, "%.*s", (int)len, path);
        enum verdict verdict;
        struct selection_reason reason;
        struct error ignored;
        if (selection_test(selection, top, path[len], &verdict, &reason, &ignored) ||
            verdict == VERDICT_SELECTED)
            break;
        if (!is_borrowed(selection, &reason))
            return false;
        unsettled = true;
        *top_len = len;
    }
    return unsettled;
}

/* A rule that matches by name at any depth. One with a path in it was written for that folder. */
static bool is_broad(const struct selection *selection, const struct selection_reason *reason)
{
    if (!is_borrowed(selection, reason))
        return false;
    const char *rule = reason->rule + (text_starts_with(reason->rule, "**/") ? 3 : 0);
    const char *slash = strchr(rule, '/');
    return !slash || !slash[1];
}

bool selection_hides_source(struct selection *selection, const char *path, bool is_dir,
                            struct selection_reason *reason)
{
    if (!selection || !selection->reads_git ||
        (is_dir ? selection->source_looks >= LOOKS_PER_TREE : !is_source_name(path)))
        return false;
    enum verdict verdict;
    struct error ignored;
    if (selection_test(selection, path, is_dir, &verdict, reason, &ignored) ||
        !is_broad(selection, reason))
        return false;
    if (is_dir)
        return holds_source(selection, path);
    /* A file counts if its folder is what the rule ignores, and was entered for a tracked one. */
    char dir[PATH_MAX_BYTES];
    snprintf(dir, sizeof dir, "%.*s", (int)path_dir_len(path), path);
    struct selection_reason of_folder;
    return !selection_test(selection, dir, true, &verdict, &of_folder, &ignored) &&
           of_folder.rule == reason->rule;
}
