/* Building a selection from flags and paths, and judging paths by it. */
#include "tree/ignore/selection_private.h"

#include "base/path.h"
#include "os/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What a scope remembers of the folders above. */
enum {
    IN_NAMED = 1,        /* one was named, or no path was */
    IN_REQUIRED = 2,     /* one met a requirement, or there is none */
    IN_WHOLE = 4,        /* one was named, and no ignore file has a say below it */
    IN_IGNORED = 8,      /* one is ignored, and was entered to reach a path that is asked for */
    IN_GIT_IGNORED = 16, /* git ignores one, and it was entered to reach tracked files */
    IN_EXCLUDED = 32,    /* a flag or .hpcignore ignores one, so .hpcignore reaches no further */
    IN_FOLDED = 64,      /* the nearest repository has core.ignoreCase */
    /* These two are about the nearest folder alone. */
    IN_CHOSEN = 128, /* --include or .hpcignore takes it */
    IN_ENVIRONMENT = 256,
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
    selection->includes = (struct rules){GLOB_GIT, "--include", .mends = true};
    selection->excludes = (struct rules){GLOB_GIT, "--exclude", .mends = true};
    selection->exclude_files = (struct rules){GLOB_RSYNC, "--exclude-from"};
    selection->required = (struct rules){GLOB_GIT, "--include", .mends = true};
    selection->hpcignore = (struct rules){GLOB_GIT, ".hpcignore", .mends = true};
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
    strmap_free(&selection->followed);
    strmap_free(&selection->tracked);
    strmap_free(&selection->folders);
    free(selection->tracked_order);
    arena_free(&selection->strings);
    io_close(&selection->root_fd);
    pthread_mutex_destroy(&selection->lock);
    free(selection);
}

struct gitignore *selection_add_gitignore(struct selection *selection, struct folder_rules *folder,
                                          const char *dir, const char *origin)
{
    pthread_mutex_lock(&selection->lock);
    origin = arena_strdup(&selection->strings, origin);
    struct gitignore *file = origin ? arena_alloc(&selection->strings, sizeof *file) : NULL;
    if (file) {
        *file = (struct gitignore){.rules = {GLOB_GIT, origin, folder->folds_case},
                                   .above = folder->strongest,
                                   .skip_len = *dir ? strlen(dir) + 1 : 0,
                                   .next_owned = selection->owned};
        selection->owned = folder->strongest = file;
        folder->weakest = folder->weakest ? folder->weakest : file;
    }
    pthread_mutex_unlock(&selection->lock);
    return file;
}

int selection_keep_folder(struct selection *selection, const char *dir,
                          const struct folder_rules *folder, struct folder_rules **out,
                          struct error *err)
{
    bool adds = folder->strongest || folder->is_environment || folder->is_repository;
    pthread_mutex_lock(&selection->lock);
    *out = adds ? arena_alloc(&selection->strings, sizeof **out) : NULL;
    struct strmap_item *item = strmap_add(&selection->folders, dir, strlen(dir));
    if (item && *out) {
        **out = *folder;
        item->value = *out;
        selection->has_environment |= folder->is_environment;
    }
    pthread_mutex_unlock(&selection->lock);
    return item && (*out || !adds) ? 0
                                   : error_set(err, ERR_NOMEM, "cannot keep the rules of %s", dir);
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

void selection_take_named_whole(struct selection *selection)
{
    selection->named_are_whole = true;
}

bool selection_lies_in_named(const struct selection *selection, const char *path)
{
    if (!selection || !selection->named.count)
        return false;
    for (const char *end = path; (end = strchr(end, '/')); end++) {
        const struct strmap_item *item = strmap_find(&selection->named, path, (size_t)(end - path));
        if (!item || (item->number & MARK_LISTED))
            return item;
    }
    return false;
}

int selection_follow(struct selection *selection, const char *path, struct error *err)
{
    return strmap_add(&selection->followed, path, strlen(path))
               ? 0
               : error_set(err, ERR_NOMEM, "cannot select %s", path);
}

bool selection_leads_to_named(const struct selection *selection, const char *path)
{
    return selection && (marks_of(&selection->named, path) ||
                         strmap_find(&selection->followed, path, strlen(path)));
}

/* ---- What git tracks ---- */

int selection_track(struct selection *selection, const char *path, unsigned marks, bool folds_case,
                    struct error *err)
{
    if (path_fault(path))
        return 0; /* no walk can meet it */
    const char **order = array_grow(selection->tracked_order, &selection->tracked_cap,
                                    selection->tracked_count + 1, sizeof *order);
    if (order)
        selection->tracked_order = order;
    const char *copy = order ? arena_strdup(&selection->strings, path) : NULL;
    if (!copy)
        return error_set(err, ERR_NOMEM, "cannot select %s", path);
    order[selection->tracked_count++] = copy;
    marks |= marks & MARK_SUBMODULE ? MARK_ON_THE_WAY : MARK_LISTED;
    selection->tracked_marks |= marks;
    int rc = mark(&selection->tracked, path, marks, err);
    if (rc || !folds_case)
        return rc;
    char folded[PATH_MAX_BYTES];
    rules_fold_case(folded, path);
    selection->tracked_folded = true;
    return mark(&selection->tracked, folded, marks, err);
}

int selection_exempt(struct selection *selection, const char *path, struct error *err)
{
    pthread_mutex_lock(&selection->lock);
    int rc = selection_track(selection, path, 0, selection->tracked_folded, err);
    pthread_mutex_unlock(&selection->lock);
    return rc;
}

unsigned selection_tracked_marks(struct selection *selection, const char *path)
{
    char folded[PATH_MAX_BYTES];
    pthread_mutex_lock(&selection->lock);
    unsigned marks = marks_of(&selection->tracked, path);
    if (!marks && selection->tracked_folded && strlen(path) < sizeof folded) {
        rules_fold_case(folded, path);
        marks = marks_of(&selection->tracked, folded);
    }
    pthread_mutex_unlock(&selection->lock);
    return marks;
}

bool selection_is_tracked(struct selection *selection, const char *path)
{
    return selection && (selection_tracked_marks(selection, path) & MARK_TRACKED);
}

const char *selection_next_tracked(struct selection *selection, size_t *position)
{
    for (;;) {
        pthread_mutex_lock(&selection->lock);
        const char *path =
            *position < selection->tracked_count ? selection->tracked_order[(*position)++] : NULL;
        pthread_mutex_unlock(&selection->lock);
        if (!path || selection_is_tracked(selection, path))
            return path;
    }
}

static bool is_absent_submodule(const struct selection *selection, const char *path, size_t len)
{
    const struct strmap_item *item = strmap_find(&selection->tracked, path, len);
    if (!item || !(item->number & MARK_SUBMODULE))
        return false;
    item = strmap_find(&selection->folders, path, len);
    const struct folder_rules *folder = item ? item->value : NULL;
    return !folder || !folder->is_repository;
}

bool selection_is_not_checked_out(struct selection *selection, const char *path)
{
    if (!selection)
        return false;
    pthread_mutex_lock(&selection->lock);
    unsigned occur = selection->tracked_marks;
    bool absent = (occur & MARK_SPARSE) && (marks_of(&selection->tracked, path) & MARK_SPARSE);
    for (const char *end = path; (occur & MARK_SUBMODULE) && !absent && (end = strchr(end, '/'));
         end++)
        absent = is_absent_submodule(selection, path, (size_t)(end - path));
    pthread_mutex_unlock(&selection->lock);
    return absent;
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

const struct rule *selection_match_gitignores(const struct gitignore *file, const char *path,
                                              bool is_dir, struct selection_reason *reason)
{
    for (; file; file = file->above) {
        char longer[PATH_MAX_BYTES];
        if (file->prefix)
            snprintf(longer, sizeof longer, "%s/%s", file->prefix, path);
        const struct rule *rule =
            rules_match(&file->rules, file->prefix ? longer : path + file->skip_len, is_dir);
        if (rule) {
            *reason = (struct selection_reason){file->rules.origin, rule->text, rule->line};
            return rule;
        }
    }
    return NULL;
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

static bool is_chosen(const struct selection *selection, const char *path, bool is_dir)
{
    struct selection_reason unused;
    return is_listed(&selection->includes, path, is_dir, &unused) ||
           consult(&selection->hpcignore, path, is_dir, &unused) == RULING_TAKE;
}

/* A cache is left out even where git tracks it, and of a folder that travels whole. */
static bool is_unwanted_cache(const struct selection *selection, const char *path, bool is_dir,
                              struct selection_reason *reason)
{
    const char *pattern = selection->is_project ? cache_pattern(path_base(path), is_dir) : NULL;
    if (!pattern || marks_of(&selection->named, path) || is_chosen(selection, path, is_dir))
        return false;
    if (reason)
        *reason = (struct selection_reason){"built in", pattern};
    return true;
}

static enum ruling rescue_if_tracked(struct selection *selection, const char *path, bool is_dir,
                                     struct selection_reason *reason)
{
    if (!(selection_tracked_marks(selection, path) & (is_dir ? MARK_ON_THE_WAY : MARK_LISTED)))
        return RULING_DROP;
    if (is_dir)
        return RULING_TRACKED_ONLY;
    *reason = (struct selection_reason){selection_tracked_origin};
    return RULING_TAKE;
}

static enum ruling consult_flags(const struct selection *selection, const char *path, bool is_dir,
                                 struct selection_reason *reason)
{
    if (is_listed(&selection->includes, path, is_dir, reason))
        return RULING_TAKE;
    enum ruling ruling = consult(&selection->excludes, path, is_dir, reason);
    return ruling ? ruling : consult(&selection->exclude_files, path, is_dir, reason);
}

/* The ignore files, strongest first, unless a flag has `taken` the path. */
static enum ruling judge(struct selection *selection, const struct selection_scope *scope,
                         const char *path, bool is_dir, const struct selection_reason *taken,
                         struct selection_reason *reason)
{
    if (scope->flags & (IN_WHOLE | IN_IGNORED))
        return scope->flags & IN_WHOLE ? RULING_TAKE : RULING_DROP;
    struct selection_reason inherited = *reason;
    enum ruling ruling = taken ? RULING_TAKE : RULING_NONE;
    if (taken)
        *reason = *taken;
    const struct rules *layers[] = {&selection->hpcignore, &selection->rsyncignore};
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
    const struct rule *rule = selection_match_gitignores(scope->gitignore, path, is_dir, reason);
    return rule && !rule->takes ? rescue_if_tracked(selection, path, is_dir, reason) : RULING_TAKE;
}

/* --include and a '!' in .hpcignore reach into an ignored folder if they spell out the way. */
static enum rules_aim aim_of_exceptions(const struct selection *selection, unsigned flags,
                                        const char *path, bool is_dir)
{
    enum rules_aim included = rules_aim_at(&selection->includes, false, path, is_dir);
    enum rules_aim brought_back =
        flags & IN_EXCLUDED ? AIM_NONE : rules_aim_at(&selection->hpcignore, true, path, is_dir);
    return MAX_OF(included, brought_back);
}

static enum verdict drop(const struct selection *selection, struct selection_scope *scope,
                         const char *path, bool is_dir, bool by_flag)
{
    if (!is_dir)
        return VERDICT_IGNORED;
    const struct rule *rule = rules_match(&selection->hpcignore, path, true);
    bool excluded = by_flag || (rule && !rule->takes);
    scope->flags = (scope->flags & ~IN_WHOLE) | IN_IGNORED | (excluded ? IN_EXCLUDED : 0);
    return aim_of_exceptions(selection, scope->flags, path, true) == AIM_BELOW ? VERDICT_ON_THE_WAY
                                                                               : VERDICT_IGNORED;
}

struct selection_scope selection_root_scope(const struct selection *selection)
{
    if (!selection)
        return (struct selection_scope){0};
    bool all_named = !selection->named.count || strmap_find(&selection->named, "", 0);
    return (struct selection_scope){
        .gitignore = selection->top.strongest,
        .flags = (all_named ? IN_NAMED : 0) | (selection->required.count ? 0 : IN_REQUIRED) |
                 (selection->top.folds_case ? IN_FOLDED : 0) |
                 (selection->uses_git && selection->root_ignored.origin ? IN_GIT_IGNORED : 0),
    };
}

enum verdict selection_step(struct selection *selection, struct selection_scope *scope,
                            const char *path, bool is_dir, struct selection_reason *reason)
{
    if (!selection)
        return VERDICT_SELECTED;
    if (is_unwanted_cache(selection, path, is_dir, reason))
        return VERDICT_IGNORED;
    scope->flags &= ~(IN_CHOSEN | IN_ENVIRONMENT);
    if (is_dir && is_chosen(selection, path, true))
        scope->flags |= IN_CHOSEN;
    struct selection_reason unused = {0};
    reason = reason ? reason : &unused;
    bool is_trash = !strcmp(path, SELECTION_TRASH_NAME);
    if (selection->is_project && (is_trash || !strcmp(path, SELECTION_JOBS_NAME))) {
        *reason = (struct selection_reason){"built in", is_trash ? "/" SELECTION_TRASH_NAME
                                                                 : "/" SELECTION_JOBS_NAME};
        return VERDICT_IGNORED;
    }

    unsigned named = marks_of(&selection->named, path);
    if (!named && !(scope->flags & IN_NAMED)) {
        *reason = (struct selection_reason){"not among the named paths"};
        return VERDICT_IGNORED;
    }
    if ((scope->flags & (IN_IGNORED | IN_GIT_IGNORED)) &&
        aim_of_exceptions(selection, scope->flags, path, is_dir) == AIM_HERE)
        scope->flags &= ~(IN_IGNORED | IN_GIT_IGNORED | IN_EXCLUDED);
    struct selection_reason flag;
    enum ruling flagged = consult_flags(selection, path, is_dir, &flag);
    if (flagged == RULING_DROP) {
        *reason = flag;
        if (!named)
            return drop(selection, scope, path, is_dir, true);
        scope->flags &= ~IN_NAMED;
    }
    enum ruling ruling =
        judge(selection, scope, path, is_dir, flagged == RULING_TAKE ? &flag : NULL, reason);
    if (named & MARK_LISTED) {
        scope->flags |= IN_NAMED;
        if (ruling != RULING_TAKE || selection->named_are_whole) {
            scope->flags |= IN_WHOLE;
            *reason = (struct selection_reason){selection_named_origin};
            return VERDICT_SELECTED;
        }
    }
    if (ruling == RULING_DROP && !named)
        return drop(selection, scope, path, is_dir, false);
    if (ruling != RULING_TAKE)
        scope->flags |= ruling == RULING_DROP ? IN_IGNORED : IN_GIT_IGNORED;
    if (!(scope->flags & IN_REQUIRED) && is_listed(&selection->required, path, is_dir, reason))
        scope->flags |= IN_REQUIRED;

    if (ruling == RULING_TAKE && (scope->flags & IN_NAMED) && (scope->flags & IN_REQUIRED))
        return VERDICT_SELECTED;
    return is_dir ? VERDICT_ON_THE_WAY : VERDICT_IGNORED;
}

/* ---- Entering folders ---- */

static int find_folder(struct selection *selection, const char *dir, unsigned clues,
                       bool folds_case, struct folder_rules **out, struct error *err)
{
    pthread_mutex_lock(&selection->lock);
    struct strmap_item *item = strmap_find(&selection->folders, dir, strlen(dir));
    *out = item ? item->value : NULL;
    pthread_mutex_unlock(&selection->lock);
    if (item || selection->root_fd < 0)
        return 0;
    struct folder_rules folder = {.folds_case = folds_case};
    int rc = selection_read_folder(selection, dir, clues, &folder, err);
    return rc ? rc : selection_keep_folder(selection, dir, &folder, out, err);
}

static void adopt_rules(struct selection *selection, struct selection_scope *scope,
                        struct folder_rules *folder)
{
    if (folder->is_repository)
        scope->flags = (scope->flags & ~IN_FOLDED) | (folder->folds_case ? IN_FOLDED : 0);
    if (!folder->strongest)
        return;
    /* The rules around an inner repository stay, as the weakest: it knows nothing of the secrets
     * and the output that this project keeps in it. */
    pthread_mutex_lock(&selection->lock);
    if (!folder->linked)
        folder->weakest->above = scope->gitignore;
    folder->linked = true;
    pthread_mutex_unlock(&selection->lock);
    scope->gitignore = folder->strongest;
}

int selection_enter_listed(struct selection *selection, struct selection_scope *scope,
                           const char *dir, unsigned clues, struct error *err)
{
    if (!selection || !selection->is_project)
        return 0;
    bool ruled = !(scope->flags & (IN_WHOLE | IN_IGNORED | IN_GIT_IGNORED));
    if (!ruled && !(selection_tracked_marks(selection, dir) & MARK_SUBMODULE))
        return 0;
    struct folder_rules *folder;
    int rc = find_folder(selection, dir, clues, scope->flags & IN_FOLDED, &folder, err);
    if (rc)
        return rc;
    if (folder)
        adopt_rules(selection, scope, folder);
    bool is_environment = (clues & CLUE_ENVIRONMENT) || (folder && folder->is_environment);
    if (ruled && is_environment && !(scope->flags & IN_CHOSEN) && !marks_of(&selection->named, dir))
        scope->flags |= IN_ENVIRONMENT | IN_GIT_IGNORED;
    return 0;
}

int selection_enter(struct selection *selection, struct selection_scope *scope, const char *dir,
                    struct error *err)
{
    return selection_enter_listed(selection, scope, dir, CLUE_UNLISTED, err);
}

bool selection_in_environment(struct selection_scope scope)
{
    return scope.flags & IN_ENVIRONMENT;
}

static void blame_environment(struct selection_reason *reason)
{
    if (reason)
        *reason = (struct selection_reason){"built in", "a virtual or conda environment"};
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
    if (reason && (scope->flags & IN_GIT_IGNORED))
        *reason = selection->root_ignored;
    for (size_t i = 0; len && i <= len && *open; i++) {
        if (i == len || path[i] == '/') {
            dir[i] = '\0';
            *open = selection_step(selection, scope, dir, true, reason) != VERDICT_IGNORED;
            int rc = *open ? selection_enter(selection, scope, dir, err) : 0;
            if (rc)
                return rc;
            if (*open && selection_in_environment(*scope))
                blame_environment(reason);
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
    if (rc)
        return rc;
    *verdict = open ? selection_step(selection, &scope, path, is_dir, reason) : VERDICT_IGNORED;
    /* If the folder cannot be entered, that is for whoever asks about its entries to hear. */
    struct error unheard;
    if (is_dir && *verdict == VERDICT_SELECTED &&
        !selection_enter(selection, &scope, path, &unheard) && selection_in_environment(scope)) {
        *verdict = VERDICT_ON_THE_WAY;
        blame_environment(reason);
    }
    return 0;
}
