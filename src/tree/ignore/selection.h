/* Which paths of a tree count: ignore files, flags and named paths, layered. From weakest to
 * strongest: .rsyncignore or else git's rules; caches and environments; .hpcignore; flags; a named
 * path.
 *
 * Build one on a single thread; after that any number may query it. A NULL selection takes all. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/progress.h"
#include "tree/ignore/folder_clues.h"

#define SELECTION_TRASH_NAME ".hpctrash"
#define SELECTION_JOBS_NAME ".hpcjobs"

struct selection;

enum selection_files {
    SELECTION_NO_FILES, /* flags and named paths only */
    SELECTION_DATASET,  /* the root's .hpcignore */
    SELECTION_PROJECT,  /* every ignore file; the root's trash and jobs are never selected */
    SELECTION_PROJECT_UNFILTERED, /* --no-ignore: a project, but no ignore file applies */
};

/* Reads the ignore files of `root`, which may be NULL with SELECTION_NO_FILES. Nested .gitignore
 * files and inner repositories are read as folders are entered. If git fails, so does that.
 * Doubtful rules get a warning through `progress`, which must outlive the selection. */
int selection_new(const char *root, enum selection_files files, struct progress *progress,
                  struct selection **out, struct error *err);
void selection_free(struct selection *selection);
/* Whether a file that gave the rules has changed since it was read, or since the last call. Nested
 * .gitignore files are not looked at. */
bool selection_sources_changed(struct selection *selection);

/* Flags. Patterns are in git's language, and the file in rsync's. */
int selection_exclude(struct selection *selection, const char *pattern, struct error *err);
int selection_exclude_from(struct selection *selection, const char *file, struct error *err);
/* Takes matching paths whatever ignore files and excludes say. In an ignored folder, it does so
 * only if the pattern spells out the way there. */
int selection_include(struct selection *selection, const char *pattern, struct error *err);
/* Narrows the selection to paths that match such a pattern or lie in a folder that does. */
int selection_require(struct selection *selection, const char *pattern, struct error *err);

/* Narrows the selection to the named tree paths. One that is itself ignored is taken whole: only
 * the flags leave out anything below it. */
int selection_name(struct selection *selection, const char *path, struct error *err);
/* Takes every named path whole, other than the root. */
void selection_take_named_whole(struct selection *selection);
/* Whether a folder above `path`, other than the root, was named. */
bool selection_lies_in_named(const struct selection *selection, const char *path);
/* Has a link at `path` followed as a named one is, without narrowing the selection. */
int selection_follow(struct selection *selection, const char *path, struct error *err);
/* Whether `path` was named, is a folder on the way to a named path, or is to be followed. */
bool selection_leads_to_named(const struct selection *selection, const char *path);

/* Whether git tracks this file of a project. An inner repository counts once it was entered. */
bool selection_is_tracked(struct selection *selection, const char *path);
/* The next of them, or NULL. Start with *position at 0. */
const char *selection_next_tracked(struct selection *selection, size_t *position);
/* Whether git keeps the path out of the work tree without its being deleted: it lies outside a
 * sparse checkout, or in a submodule that is not initialised. */
bool selection_is_not_checked_out(struct selection *selection, const char *path);
/* Exempts a file from git's ignore rules, as if git tracked it. selection_is_tracked stays false.
 */
int selection_exempt(struct selection *selection, const char *path, struct error *err);

enum verdict {
    VERDICT_IGNORED,
    VERDICT_SELECTED,
    VERDICT_ON_THE_WAY, /* a folder that is entered only for selected paths that may lie below */
};

/* What decided. The texts live as long as the selection. */
struct selection_reason {
    const char *origin; /* "sub/.gitignore", "--exclude", "tracked by git"; NULL if nothing did */
    const char *rule;   /* as written; may be NULL */
    unsigned line;      /* 0 outside a file */
};

/* The origin for a path that is ignored, and taken whole because it was named. */
extern const char selection_named_origin[];

/* Judges any tree path, its folders included. `reason` may be NULL. */
int selection_test(struct selection *selection, const char *path, bool is_dir,
                   enum verdict *verdict, struct selection_reason *reason, struct error *err);

/* The same, one level at a time, for walkers. A scope is what a folder passes to its entries. */
struct selection_scope {
    const struct gitignore *gitignore;
    uint16_t flags;
};

/* The scope for the root's entries. */
struct selection_scope selection_root_scope(const struct selection *selection);
/* Judges an entry of the folder whose scope is `*scope`, and makes *scope the entry's own. */
enum verdict selection_step(struct selection *selection, struct selection_scope *scope,
                            const char *path, bool is_dir, struct selection_reason *reason);
/* Completes the scope of a folder below the root before its entries are judged. */
int selection_enter(struct selection *selection, struct selection_scope *scope, const char *dir,
                    struct error *err);
/* The same for a walker that has read the folder's names, and or-ed their folder_clue. That spares
 * a look for each telling name, and lets the far end know an environment. */
int selection_enter_listed(struct selection *selection, struct selection_scope *scope,
                           const char *dir, unsigned clues, struct error *err);
/* Whether the folder last entered is a virtual or conda environment that is left out. It is then
 * listed only for the sake of tracked files in it. */
bool selection_in_environment(struct selection_scope scope);

/* Where .rsyncignore decides, git's rules can still object. Zero-initialise it, and pass the same
 * one for files in path order. */
struct git_objection {
    size_t path_len; /* of the file or folder that git ignores; 0 if there is no objection */
    struct selection_reason reason;
    bool outranks; /* a broad '+' rule matches, so a line that settles it has to stand above that */

    struct {
        const char *path; /* the last one asked about, which must still be valid */
        struct selection_scope scope;
        size_t path_len;
        struct selection_reason reason;
        bool settled;
    } folder;
};

/* Whether git ignores a selected file that no flag, PATH or rule of ours singles out. */
int selection_git_objects(struct selection *selection, const char *path,
                          struct git_objection *objection, struct error *err);

/* For a path that a walk left out: whether it is source code that a rule meant for something else
 * has probably caught, as `data/` catches the package src/data. Always false at the far end. */
bool selection_hides_source(struct selection *selection, const char *path, bool is_dir,
                            struct selection_reason *reason);

/* Whether only git's or rsync's rules leave the file out. *top_len is then the length of the
 * outermost folder that they ignore, or of the path. */
bool selection_leaves_unsettled(struct selection *selection, const char *path, size_t *top_len);

/* Carries the rules to the far end of a sync, where they select the same paths without reading
 * any file. Encode after the local walk, which finds the nested .gitignore files. Of the tracked
 * files, only those that git's rules would ignore take up room. */
int selection_encode(struct selection *selection, struct buf *out, struct error *err);
int selection_decode(struct cursor *in, struct selection **out, struct error *err);
