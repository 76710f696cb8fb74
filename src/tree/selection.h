/* Which paths of a tree count: ignore files, flags and named paths, layered. From weakest to
 * strongest: .rsyncignore or else git's rules; .hpcignore; flags; a named path.
 *
 * Build one on a single thread; after that any number may query it. A NULL selection takes all. */
#ifndef TREE_SELECTION_H
#define TREE_SELECTION_H

#include "base/buf.h"
#include "base/cursor.h"
#include "base/progress.h"

#define SELECTION_TRASH_NAME ".hpctrash"

struct selection;

enum selection_files {
    SELECTION_NO_FILES,           /* flags and named paths only */
    SELECTION_DATASET,            /* the root's .hpcignore */
    SELECTION_PROJECT,            /* every ignore file; the root's trash folder is never selected */
    SELECTION_PROJECT_UNFILTERED, /* --no-ignore: a project, but no ignore file applies */
};

/* Reads the ignore files of `root`, which may be NULL with SELECTION_NO_FILES. Nested .gitignore
 * files are read as folders are entered. Doubtful rules get a warning through `progress`, which
 * must outlive the selection. */
int selection_new(const char *root, enum selection_files files, struct progress *progress,
                  struct selection **out, struct error *err);
void selection_free(struct selection *selection);

/* Flags. Patterns are in git's language, and the file in rsync's. */
int selection_exclude(struct selection *selection, const char *pattern, struct error *err);
int selection_exclude_from(struct selection *selection, const char *file, struct error *err);
/* Takes matching paths whatever ignore files and excludes say, unless their folder is ignored. */
int selection_include(struct selection *selection, const char *pattern, struct error *err);
/* Narrows the selection to paths that match such a pattern or lie in a folder that does. */
int selection_require(struct selection *selection, const char *pattern, struct error *err);

/* Narrows the selection to the named tree paths. One that is itself ignored is taken whole. */
int selection_name(struct selection *selection, const char *path, struct error *err);
/* Whether `path` was named, or is a folder on the way to a named path. */
bool selection_leads_to_named(const struct selection *selection, const char *path);

/* Whether git tracks this file of a project. */
bool selection_is_tracked(const struct selection *selection, const char *path);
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
    uint8_t flags;
};

/* The scope for the root's entries. */
struct selection_scope selection_root_scope(const struct selection *selection);
/* Judges an entry of the folder whose scope is `*scope`, and makes *scope the entry's own. */
enum verdict selection_step(const struct selection *selection, struct selection_scope *scope,
                            const char *path, bool is_dir, struct selection_reason *reason);
/* Completes the scope of a folder below the root before its entries are judged. */
int selection_enter(struct selection *selection, struct selection_scope *scope, const char *dir,
                    struct error *err);

/* Carries the rules to the far end of a sync, where they select the same paths without reading
 * any file. Encode after the local walk, which finds the nested .gitignore files. Of the tracked
 * files, only those that git's rules would ignore take up room. */
int selection_encode(struct selection *selection, struct buf *out, struct error *err);
int selection_decode(struct cursor *in, struct selection **out, struct error *err);

#endif
