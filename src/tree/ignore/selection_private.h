/* The inside of a selection, shared by the files that judge, read and carry one. */
#pragma once

#include "base/strmap.h"
#include "tree/ignore/rules.h"
#include "tree/ignore/selection.h"

#include <pthread.h>

/* The rules of one file in git's language. Deeper files outrank the ones above. */
struct gitignore {
    struct rules rules;
    const struct gitignore *above;
    size_t skip_len;    /* of a tree path, to make it relative to the file */
    const char *prefix; /* for a file above the root: what leads from it to the root, or NULL */
    struct gitignore *next_owned;
};

/* What one folder adds: its .gitignore, and for a repository that one's other ignore files. */
struct folder_rules {
    struct gitignore *strongest, *weakest;
    bool linked; /* `weakest` leads on to the files above, since the folder was first entered */
    bool is_environment, is_repository;
    bool folds_case; /* the repository's core.ignoreCase */
};

/* A file that bears on the rules, whether or not it exists. */
struct rule_source {
    const char *path;
    uint64_t stamp;
    struct rule_source *next;
};

/* Bits in the value of a path in `named` or `tracked`. */
enum {
    MARK_LISTED = 1,     /* the path itself was named, or is exempt from git's rules */
    MARK_ON_THE_WAY = 2, /* a listed path lies below it */
    MARK_TRACKED = 4,
    MARK_SPARSE = 8, /* git's skip-worktree bit */
    MARK_SUBMODULE = 16,
};

struct selection {
    bool is_project;
    bool reads_git; /* git's ignore files are read, if only to object */
    bool uses_git;  /* they decide */
    struct rules includes, excludes, exclude_files, required, hpcignore, rsyncignore;
    struct strmap named, followed;
    bool named_are_whole;
    struct folder_rules top;              /* for the root's entries */
    struct selection_reason root_ignored; /* the rule, if git ignores the root or a folder above */
    const char *root;                     /* absolute */
    int root_fd;                          /* -1 at the far end, where no file is read */
    struct progress *progress;
    atomic_uint source_looks; /* spent by selection_hides_source */

    pthread_mutex_t lock; /* guards all below */
    struct strmap tracked;
    const char **tracked_order; /* the listed keys of `tracked` */
    size_t tracked_count, tracked_cap;
    unsigned tracked_marks; /* all that occur */
    bool tracked_folded;    /* paths are in `tracked` in lower case too */
    struct strmap folders;  /* the struct folder_rules of each folder seen, or NULL */
    bool has_environment;
    struct gitignore *owned;
    struct rule_source *sources;
    struct arena strings;
};

/* The reason given for a file that only tracking saves. */
extern const char selection_tracked_origin[];

struct selection *selection_alloc(void);
/* Makes an empty file the strongest of `folder`, which is the tree path `dir`. */
struct gitignore *selection_add_gitignore(struct selection *selection, struct folder_rules *folder,
                                          const char *dir, const char *origin);
/* Keeps a copy of what `dir` adds, and returns it in *out: NULL if it adds nothing. */
int selection_keep_folder(struct selection *selection, const char *dir,
                          const struct folder_rules *folder, struct folder_rules **out,
                          struct error *err);
/* Call it with the lock held. */
int selection_track(struct selection *selection, const char *path, unsigned marks, bool folds_case,
                    struct error *err);
unsigned selection_tracked_marks(struct selection *selection, const char *path);
/* The rule that decides among `file` and those above it, or NULL. */
const struct rule *selection_match_gitignores(const struct gitignore *file, const char *path,
                                              bool is_dir, struct selection_reason *reason);
/* Reads what `dir` adds. Set out->folds_case to that of the repository around it. */
int selection_read_folder(struct selection *selection, const char *dir, unsigned clues,
                          struct folder_rules *out, struct error *err);
/* The scope for the entries of the folder that is the first `len` bytes of `path`. *open is false
 * if that folder is ignored. */
int selection_descend(struct selection *selection, const char *path, size_t len,
                      struct selection_scope *scope, bool *open, struct selection_reason *reason,
                      struct error *err);
