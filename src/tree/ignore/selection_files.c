/* Reading a selection's ignore files, and what git says of the repositories in and around it. */
#include "tree/ignore/selection_private.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "tree/ignore/git_repository.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int out_of_memory(const char *path, struct error *err)
{
    return error_set(err, ERR_NOMEM, "cannot read the rules of %s", path);
}

/* ---- The files that the rules came from ---- */

/* 0 if nothing is there. */
static uint64_t stamp_source(const struct selection *selection, const char *path)
{
    struct stat st;
    if (fstatat(selection->root_fd, path, &st, 0))
        return 0;
    struct timespec ctime = platform_ctime(&st);
    uint64_t facts[] = {st.st_ino, (uint64_t)st.st_size, (uint64_t)ctime.tv_sec,
                        (uint64_t)ctime.tv_nsec};
    return hash64(facts, sizeof facts);
}

/* Call it before reading, so that no change falls between the two. */
static int note_source(struct selection *selection, const char *path, struct error *err)
{
    uint64_t stamp = stamp_source(selection, path);
    pthread_mutex_lock(&selection->lock);
    const char *copy = arena_strdup(&selection->strings, path);
    struct rule_source *source = copy ? arena_alloc(&selection->strings, sizeof *source) : NULL;
    if (source) {
        *source = (struct rule_source){copy, stamp, selection->sources};
        selection->sources = source;
    }
    pthread_mutex_unlock(&selection->lock);
    return source ? 0 : out_of_memory(path, err);
}

bool selection_sources_changed(struct selection *selection)
{
    bool changed = false;
    pthread_mutex_lock(&selection->lock);
    for (struct rule_source *source = selection->sources; source; source = source->next) {
        uint64_t stamp = stamp_source(selection, source->path);
        changed |= stamp != source->stamp;
        source->stamp = stamp;
    }
    pthread_mutex_unlock(&selection->lock);
    return changed;
}

/* ---- One file ---- */

/* Reads a file that may well be absent. What is not a regular file counts as absent. A link is
 * followed, although git follows none to a .gitignore: whoever made it meant its rules to hold. */
static int read_optional(int dir_fd, const char *path, struct buf *out, bool *found,
                         struct error *err)
{
    struct stat st;
    int rc = 0, fd = io_open_at(dir_fd, path, O_RDONLY | O_NONBLOCK);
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
    int rc = note_source(selection, rules->origin, err);
    if (!rc)
        rc = read_optional(selection->root_fd, rules->origin, &file, found, err);
    if (!rc && *found)
        rc = rules_add_file(rules, &file, selection->progress, err);
    buf_free(&file);
    return rc;
}

/* Where the files being read apply. */
struct rule_place {
    struct folder_rules *folder;
    const char *dir;    /* its tree path */
    const char *prefix; /* what leads from the file's own folder to the root; else "" */
    bool quiet;         /* their doubtful rules have had a warning already */
};

/* Makes the file, if it exists, the strongest of the folder. */
static int read_git_rules(struct selection *selection, struct rule_place place, const char *path,
                          struct error *err)
{
    struct buf text = {0};
    bool found;
    int rc = read_optional(selection->root_fd, path, &text, &found, err);
    if (!rc && found) {
        struct gitignore *file = selection_add_gitignore(selection, place.folder, place.dir, path);
        if (file)
            file->prefix = *place.prefix ? place.prefix : NULL;
        rc = file ? rules_add_file(&file->rules, &text, place.quiet ? NULL : selection->progress,
                                   err)
                  : out_of_memory(path, err);
    }
    buf_free(&text);
    return rc;
}

static int read_noted_git_rules(struct selection *selection, struct rule_place place,
                                const char *path, struct error *err)
{
    int rc = note_source(selection, path, err);
    return rc ? rc : read_git_rules(selection, place, path, err);
}

int selection_exclude_from(struct selection *selection, const char *file, struct error *err)
{
    struct rules *rules = &selection->exclude_files;
    struct buf text = {0};
    /* All such files make one list, as in rsync. Its warnings name the file being read. */
    const char *origin = rules->origin;
    bool first = !rules->count;
    char *real = realpath(file, NULL);
    int noted = real ? note_source(selection, real, err) : 0;
    free(real);
    if (noted)
        return noted;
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

/* ---- One repository ---- */

struct tracking {
    struct selection *selection;
    const char *dir;
    bool folds_case;
};

static int track_file(void *context, const struct git_file *file, struct error *err)
{
    const struct tracking *tracking = context;
    char *joined = *tracking->dir ? path_join(tracking->dir, file->path) : NULL;
    if (*tracking->dir && !joined)
        return out_of_memory(tracking->dir, err);
    unsigned marks =
        (file->is_submodule ? MARK_SUBMODULE : MARK_TRACKED) | (file->is_sparse ? MARK_SPARSE : 0);
    int rc = selection_track(tracking->selection, joined ? joined : file->path, marks,
                             tracking->folds_case, err);
    free(joined);
    return rc;
}

static int take_repository(struct selection *selection, const struct git_repository *repository,
                           struct rule_place place, struct error *err)
{
    place.folder->is_repository = repository->index != NULL;
    place.folder->folds_case = repository->folds_case;
    struct tracking tracking = {selection, place.dir, repository->folds_case};
    pthread_mutex_lock(&selection->lock);
    int rc = git_repository_each_file(repository, track_file, &tracking, err);
    pthread_mutex_unlock(&selection->lock);
    if (rc || !selection->reads_git)
        return rc;

    struct rule_place global = place;
    global.quiet = *place.dir;
    if (repository->global_ignore)
        rc = read_noted_git_rules(selection, global, repository->global_ignore, err);
    if (!rc && repository->exclude)
        rc = read_noted_git_rules(selection, place, repository->exclude, err);
    return rc;
}

/* `top` is the work tree's own folder, or NULL to read only the user's settings. */
static int read_repository(struct selection *selection, const char *top, struct rule_place place,
                           struct error *err)
{
    struct git_repository repository = {0};
    char *dir = path_join(selection->root, place.dir);
    int rc = dir ? git_repository_open(dir, top, &repository, err) : out_of_memory(place.dir, err);
    if (!rc && repository.index)
        rc = note_source(selection, repository.index, err);
    if (!rc && repository.index)
        rc = git_repository_list(dir, &repository, err);
    if (!rc)
        rc = take_repository(selection, &repository, place, err);
    /* To git, a folder whose .git leads nowhere, such as a copied submodule, is a plain one. */
    if (rc == ERR_REFUSED && *place.dir && git_link_is_broken(dir))
        rc = 0;
    if (rc == ERR_REFUSED && !selection->reads_git) {
        progress_notice(selection->progress, NOTICE_WARNING, "%s", err->message);
        rc = 0;
    }
    git_repository_free(&repository);
    free(dir);
    return rc;
}

/* ---- A folder below the root ---- */

int selection_read_folder(struct selection *selection, const char *dir, unsigned clues,
                          struct folder_rules *out, struct error *err)
{
    if (clues & CLUE_UNLISTED)
        clues = folder_clues_probe(selection->root_fd, dir);
    out->is_environment = clues & CLUE_ENVIRONMENT;
    struct rule_place place = {out, dir, ""};
    int rc = 0;
    if (clues & CLUE_GIT) {
        char *top = path_join(selection->root, dir);
        if (!top)
            return out_of_memory(dir, err);
        rc = git_is_work_tree(top) ? read_repository(selection, top, place, err) : 0;
        free(top);
    }
    if (!rc && (clues & CLUE_GITIGNORE) && selection->reads_git) {
        char *path = path_join(dir, ".gitignore");
        rc = path ? read_git_rules(selection, place, path, err) : out_of_memory(dir, err);
        free(path);
    }
    return rc;
}

/* ---- The root ---- */

/* Finds the rule, if any, that ignores the root or a folder above it. `prefix` leads there from the
 * top of the work tree. Each file's own prefix is an end of that text. */
static void find_rule_against_root(struct selection *selection, const char *prefix)
{
    for (const char *end = prefix; *end && !selection->root_ignored.origin;) {
        end += 1 + strcspn(end + 1, "/");
        const struct rule *rule = NULL;
        for (const struct gitignore *file = selection->top.strongest; file && !rule;
             file = file->above) {
            char path[PATH_MAX_BYTES];
            if (file->prefix >= end)
                continue;
            snprintf(path, sizeof path, "%.*s", (int)(end - file->prefix), file->prefix);
            rule = rules_match(&file->rules, path, true);
            if (rule && !rule->takes)
                selection->root_ignored =
                    (struct selection_reason){file->rules.origin, rule->text, rule->line};
        }
    }
}

/* A root that is ignored and has nothing tracked merely lies in someone's repository, such as one
 * for a home folder that ignores everything. Its rules hold but for those that leave nothing. */
static void drop_sweeping_rules(struct selection *selection)
{
    selection->root_ignored = (struct selection_reason){0};
    for (struct gitignore *file = selection->owned; file; file = file->next_owned) {
        char any_name[PATH_MAX_BYTES];
        snprintf(any_name, sizeof any_name, "%s/\1", file->prefix);
        size_t kept = 0;
        for (size_t i = 0; i < file->rules.count; i++) {
            struct rules one = file->rules;
            one.items += i;
            one.count = 1;
            if (one.items->takes || !rules_match(&one, any_name, true))
                file->rules.items[kept++] = *one.items;
        }
        file->rules.count = kept;
    }
}

/* Each .gitignore from the top of the work tree down to above the root. */
static int read_outer_rules(struct selection *selection, struct rule_place place, struct error *err)
{
    const char *root = selection->root, *whole_prefix = place.prefix;
    int rc = 0;
    while (!rc && *place.prefix) {
        char *path = text_format("%.*s.gitignore", (int)(place.prefix - root), root);
        rc = path ? read_noted_git_rules(selection, place, path, err) : out_of_memory(root, err);
        free(path);
        place.prefix += strcspn(place.prefix, "/");
        place.prefix += *place.prefix == '/';
    }
    find_rule_against_root(selection, whole_prefix);
    if (selection->root_ignored.origin && !selection->tracked_count)
        drop_sweeping_rules(selection);
    return rc;
}

static int read_project(struct selection *selection, const char *root, struct error *err)
{
    char *top = realpath(root, NULL);
    if (!top)
        return error_sys(err, errno, "cannot open %s", root);
    selection->root = arena_strdup(&selection->strings, top);
    bool in_work_tree = git_find_work_tree(top);
    struct rule_place place = {&selection->top, "", ""};
    int rc = selection->root ? 0 : out_of_memory(root, err);
    if (!rc && in_work_tree) {
        place.prefix = selection->root + strlen(top);
        place.prefix += *place.prefix == '/';
    }
    if (!rc)
        rc = note_source(selection, ".git/HEAD", err);
    if (!rc)
        rc = read_repository(selection, in_work_tree ? top : NULL, place, err);
    free(top);
    if (!rc && selection->reads_git)
        rc = read_outer_rules(selection, place, err);
    place.prefix = "";
    if (!rc && selection->reads_git)
        rc = read_noted_git_rules(selection, place, ".gitignore", err);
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
        selection->reads_git = true;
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
