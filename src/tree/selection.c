/* Building a selection from flags and paths, and judging paths by it. */
#include "tree/selection_private.h"

#include "base/io.h"
#include "base/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What a scope remembers of the folders above. */
enum {
    IN_NAMED = 1,        /* one was named, or no path was */
    IN_REQUIRED = 2,     /* one met a requirement, or there is none */
    IN_WHOLE = 4,        /* one was named although ignored: all below it is taken */
    IN_IGNORED = 8,      /* one is ignored, and was entered to reach a named path */
    IN_GIT_IGNORED = 16, /* git ignores one, and it was entered to reach tracked files */
};

enum ruling {
    RULING_NONE,
    RULING_TAKE,
    RULING_DROP,
    RULING_TRACKED_ONLY
};

const char selection_tracked_origin[] = "tracked by git", selection_named_origin[] = "named";

struct selection *selection_alloc(void)
{
    struct selection *selection = calloc(1, sizeof *selection);
    if (!selection)
        return NULL;
    selection->includes = (struct rules){GLOB_GIT, "--include"};
    selection->excludes = (struct rules){GLOB_GIT, "--exclude"};
    selection->exclude_files = (struct rules){GLOB_RSYNC, "--exclude-from"};
    selection->required = (struct rules){GLOB_GIT, "--include"};
    selection->hpcignore = (struct rules){GLOB_GIT, ".hpcignore"};
    selection->rsyncignore = (struct rules){GLOB_RSYNC, ".rsyncignore"};
    selection->root_fd = -1;
    pthread_mutex_init(&selection->lock, NULL);
    return selection;
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    for (struct gitignore *file = selection->owned; file; file = file->next_owned)
        rules_free(&file->rules);
    rules_free(&selection->includes);
    rules_free(&selection->excludes);
    rules_free(&selection->exclude_files);
    rules_free(&selection->required);
    rules_free(&selection->hpcignore);
    rules_free(&selection->rsyncignore);
    strmap_free(&selection->named);
    strmap_free(&selection->tracked);
    strmap_free(&selection->folders);
    buf_free(&selection->tracked_order);
    arena_free(&selection->strings);
    io_close(&selection->root_fd);
    pthread_mutex_destroy(&selection->lock);
    free(selection);
}

struct gitignore *selection_new_gitignore(struct selection *selection, const char *origin)
{
    struct gitignore *file = arena_alloc(&selection->strings, sizeof *file);
    origin = arena_strdup(&selection->strings, origin);
    if (!file || !origin)
        return NULL;
    *file = (struct gitignore){.rules = {GLOB_GIT, origin}, .next_owned = selection->owned};
    selection->owned = file;
    return file;
}

/* ---- Flags and paths ---- */

static int add_flag(struct selection *selection, struct rules *rules, const char *pattern,
                    struct error *err)
{
    size_t before = rules->count;
    int rc = rules_add_line(rules, pattern, 0, selection->progress, err);
    if (!rc && rules->count == before)
        return error_set(err, ERR_USAGE, "%s '%s' is an empty pattern", rules->origin, pattern);
    return rc;
}

int selection_exclude(struct selection *selection, const char *pattern, struct error *err)
{
    return add_flag(selection, &selection->excludes, pattern, err);
}

int selection_include(struct selection *selection, const char *pattern, struct error *err)
{
    return add_flag(selection, &selection->includes, pattern, err);
}

int selection_require(struct selection *selection, const char *pattern, struct error *err)
{
    return add_flag(selection, &selection->required, pattern, err);
}

static unsigned marks_of(const struct strmap *map, const char *path)
{
    const struct strmap_item *item = map->count ? strmap_find(map, path, strlen(path)) : NULL;
    return item ? (unsigned)item->number : 0;
}

/* Marks `path`, and each folder above it as on the way. */
static int mark(struct strmap *map, const char *path, unsigned marks, struct error *err)
{
    for (size_t len = strlen(path); len; marks = MARK_ON_THE_WAY) {
        struct strmap_item *item = strmap_add(map, path, len);
        if (!item)
            return error_set(err, ERR_NOMEM, "cannot select %s", path);
        bool seen = item->number;
        item->number |= marks;
        if (seen)
            break;
        len = path_dir_len(item->key);
    }
    return 0;
}

int selection_name(struct selection *selection, const char *path, struct error *err)
{
    if (!*path) /* the root */
        return strmap_add(&selection->named, "", 0) ? 0
                                                    : error_set(err, ERR_NOMEM, "cannot select .");
    const char *fault = path_fault(path);
    if (fault)
        return error_set(err, ERR_REFUSED, "cannot select %s: the path %s", path, fault);
    return mark(&selection->named, path, MARK_LISTED, err);
}

bool selection_leads_to_named(const struct selection *selection, const char *path)
{
    return selection && marks_of(&selection->named, path);
}

int selection_track(struct selection *selection, const char *path, unsigned marks,
                    struct error *err)
{
    if (path_fault(path))
        return 0; /* no walk can meet it */
    if (!(marks_of(&selection->tracked, path) & MARK_LISTED))
        buf_put(&selection->tracked_order, path, strlen(path) + 1);
    if (selection->tracked_order.failed)
        return error_set(err, ERR_NOMEM, "cannot select %s", path);
    return mark(&selection->tracked, path, MARK_LISTED | marks, err);
}

int selection_exempt(struct selection *selection, const char *path, struct error *err)
{
    return selection_track(selection, path, 0, err);
}

bool selection_is_tracked(const struct selection *selection, const char *path)
{
    return selection && (marks_of(&selection->tracked, path) & MARK_TRACKED);
}

/* ---- Judging ---- */

static enum ruling consult(const struct rules *rules, const char *path, bool is_dir,
                           struct selection_reason *reason)
{
    const struct rule *rule = rules_match(rules, path, is_dir);
    if (!rule)
        return RULING_NONE;
    *reason = (struct selection_reason){rules->origin, rule->text, rule->line};
    return rule->takes ? RULING_TAKE : RULING_DROP;
}

static enum ruling consult_gitignores(const struct gitignore *file, const char *path, bool is_dir,
                                      struct selection_reason *reason)
{
    enum ruling ruling = RULING_NONE;
    for (; file && !ruling; file = file->above) {
        char longer[PATH_MAX_BYTES];
        if (file->prefix)
            snprintf(longer, sizeof longer, "%s/%s", file->prefix, path);
        ruling =
            consult(&file->rules, file->prefix ? longer : path + file->skip_len, is_dir, reason);
    }
    return ruling;
}

/* In a list of patterns to take, a match takes and a negated match says nothing. */
static bool is_listed(const struct rules *rules, const char *path, bool is_dir,
                      struct selection_reason *reason)
{
    struct selection_reason found;
    if (consult(rules, path, is_dir, &found) != RULING_DROP)
        return false;
    *reason = found;
    return true;
}

static enum ruling rescue_if_tracked(const struct selection *selection, const char *path,
                                     bool is_dir, struct selection_reason *reason)
{
    if (!(marks_of(&selection->tracked, path) & (is_dir ? MARK_ON_THE_WAY : MARK_LISTED)))
        return RULING_DROP;
    if (is_dir)
        return RULING_TRACKED_ONLY;
    *reason = (struct selection_reason){selection_tracked_origin};
    return RULING_TAKE;
}

/* The ignore files and the flags, strongest first. */
static enum ruling judge(const struct selection *selection, const struct selection_scope *scope,
                         const char *path, bool is_dir, struct selection_reason *reason)
{
    struct selection_reason inherited = *reason;
    enum ruling ruling =
        is_listed(&selection->includes, path, is_dir, reason) ? RULING_TAKE : RULING_NONE;
    const struct rules *layers[] = {&selection->excludes, &selection->exclude_files,
                                    &selection->hpcignore, &selection->rsyncignore};
    for (size_t i = 0; i < COUNT_OF(layers) && !ruling; i++)
        ruling = consult(layers[i], path, is_dir, reason);

    if (ruling != RULING_DROP && (scope->flags & IN_GIT_IGNORED)) {
        *reason = inherited;
        return rescue_if_tracked(selection, path, is_dir, reason);
    }
    if (ruling || !selection->uses_git)
        return ruling ? ruling : RULING_TAKE;
    if (!strcmp(path_base(path), ".git")) {
        *reason = (struct selection_reason){"built in", ".git"};
        return RULING_DROP;
    }
    if (consult_gitignores(scope->gitignore, path, is_dir, reason) == RULING_DROP)
        return rescue_if_tracked(selection, path, is_dir, reason);
    return RULING_TAKE;
}

struct selection_scope selection_root_scope(const struct selection *selection)
{
    if (!selection)
        return (struct selection_scope){0};
    bool all_named = !selection->named.count || strmap_find(&selection->named, "", 0);
    return (struct selection_scope){
        .gitignore = selection->top,
        .flags = (all_named ? IN_NAMED : 0) | (selection->required.count ? 0 : IN_REQUIRED),
    };
}

enum verdict selection_step(const struct selection *selection, struct selection_scope *scope,
                            const char *path, bool is_dir, struct selection_reason *reason)
{
    if (!selection || (scope->flags & IN_WHOLE))
        return VERDICT_SELECTED;
    struct selection_reason unused = {0};
    reason = reason ? reason : &unused;
    if (selection->is_project && !strcmp(path, SELECTION_TRASH_NAME)) {
        *reason = (struct selection_reason){"built in", "/" SELECTION_TRASH_NAME};
        return VERDICT_IGNORED;
    }

    unsigned named = marks_of(&selection->named, path);
    if (!named && !(scope->flags & IN_NAMED)) {
        *reason = (struct selection_reason){"not among the named paths"};
        return VERDICT_IGNORED;
    }
    enum ruling ruling =
        scope->flags & IN_IGNORED ? RULING_DROP : judge(selection, scope, path, is_dir, reason);
    if (named & MARK_LISTED) {
        scope->flags |= IN_NAMED;
        if (ruling != RULING_TAKE) {
            scope->flags |= IN_WHOLE;
            *reason = (struct selection_reason){selection_named_origin};
            return VERDICT_SELECTED;
        }
    }
    if (ruling == RULING_DROP && !named)
        return VERDICT_IGNORED;
    if (ruling != RULING_TAKE)
        scope->flags |= ruling == RULING_DROP ? IN_IGNORED : IN_GIT_IGNORED;
    if (!(scope->flags & IN_REQUIRED) && is_listed(&selection->required, path, is_dir, reason))
        scope->flags |= IN_REQUIRED;

    if (ruling == RULING_TAKE && (scope->flags & IN_NAMED) && (scope->flags & IN_REQUIRED))
        return VERDICT_SELECTED;
    return is_dir ? VERDICT_ON_THE_WAY : VERDICT_IGNORED;
}

static int find_gitignore(struct selection *selection, const char *dir, struct gitignore **out,
                          struct error *err)
{
    size_t len = strlen(dir);
    pthread_mutex_lock(&selection->lock);
    struct strmap_item *item = strmap_find(&selection->folders, dir, len);
    *out = item ? item->value : NULL;
    pthread_mutex_unlock(&selection->lock);
    if (item || selection->root_fd < 0)
        return 0;

    int rc = selection_read_gitignore(selection, dir, out, err);
    if (rc)
        return rc;
    pthread_mutex_lock(&selection->lock);
    item = strmap_add(&selection->folders, dir, len);
    if (item)
        item->value = *out;
    pthread_mutex_unlock(&selection->lock);
    return item ? 0 : error_set(err, ERR_NOMEM, "cannot read the rules of %s", dir);
}

int selection_enter(struct selection *selection, struct selection_scope *scope, const char *dir,
                    struct error *err)
{
    if (!selection || !selection->uses_git ||
        (scope->flags & (IN_WHOLE | IN_IGNORED | IN_GIT_IGNORED)))
        return 0;
    struct gitignore *file;
    int rc = find_gitignore(selection, dir, &file, err);
    if (rc || !file)
        return rc;
    pthread_mutex_lock(&selection->lock);
    if (!file->linked) {
        file->above = scope->gitignore;
        file->skip_len = strlen(dir) + 1;
        file->linked = true;
    }
    pthread_mutex_unlock(&selection->lock);
    scope->gitignore = file;
    return 0;
}

int selection_descend(struct selection *selection, const char *path, size_t len,
                      struct selection_scope *scope, bool *open, struct selection_reason *reason,
                      struct error *err)
{
    char dir[PATH_MAX_BYTES];
    if (len >= sizeof dir)
        return error_set(err, ERR_REFUSED, "cannot select %s: the path is too long", path);
    *scope = selection_root_scope(selection);
    *open = true;
    for (size_t i = 0; len && i <= len && *open; i++) {
        if (i == len || path[i] == '/') {
            dir[i] = '\0';
            *open = selection_step(selection, scope, dir, true, reason) != VERDICT_IGNORED;
            int rc = *open ? selection_enter(selection, scope, dir, err) : 0;
            if (rc)
                return rc;
        }
        dir[i] = path[i];
    }
    return 0;
}

int selection_test(struct selection *selection, const char *path, bool is_dir,
                   enum verdict *verdict, struct selection_reason *reason, struct error *err)
{
    if (reason)
        *reason = (struct selection_reason){0};
    *verdict = VERDICT_SELECTED;
    if (!selection || !*path)
        return 0;
    struct selection_scope scope;
    bool open;
    int rc = selection_descend(selection, path, path_dir_len(path), &scope, &open, reason, err);
    if (!rc)
        *verdict = open ? selection_step(selection, &scope, path, is_dir, reason) : VERDICT_IGNORED;
    return rc;
}
