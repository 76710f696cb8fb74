/* The inside of a selection, shared by the files that judge, read and carry one. */
#ifndef TREE_SELECTION_PRIVATE_H
#define TREE_SELECTION_PRIVATE_H

#include "base/strmap.h"
#include "tree/rules.h"
#include "tree/selection.h"

#include <pthread.h>

/* The rules of one file in git's language. Deeper files outrank the ones above. */
struct gitignore {
    struct rules rules;
    const struct gitignore *above; /* set when its folder is first entered */
    bool linked;
    size_t skip_len;    /* of a tree path, to make it relative to the file */
    const char *prefix; /* for a file above the root: what leads from it to the root, or NULL */
    struct gitignore *next_owned;
};

/* Bits in the value of a path in `named` or `tracked`. */
enum {
    MARK_LISTED = 1,     /* the path itself was named, or is exempt from git's rules */
    MARK_ON_THE_WAY = 2, /* a listed path lies below it */
    MARK_TRACKED = 4,
};

struct selection {
    bool is_project, uses_git;
    struct rules includes, excludes, exclude_files, required, hpcignore, rsyncignore;
    struct strmap named, tracked;
    struct buf tracked_order;    /* the listed paths of `tracked`, each ended by a NUL */
    const struct gitignore *top; /* the chain that holds for the root's entries */
    int root_fd;                 /* -1 at the far end, where no file is read */
    struct progress *progress;

    pthread_mutex_t lock;  /* guards all below */
    struct strmap folders; /* the struct gitignore of each folder seen, or NULL */
    struct gitignore *owned;
    struct arena strings;
};

/* The reason given for a file that only tracking saves. */
extern const char selection_tracked_origin[];

struct selection *selection_alloc(void);
struct gitignore *selection_new_gitignore(struct selection *selection, const char *origin);
int selection_track(struct selection *selection, const char *path, unsigned marks,
                    struct error *err);
/* Reads the .gitignore of `dir`. *out is NULL if there is none. */
int selection_read_gitignore(struct selection *selection, const char *dir, struct gitignore **out,
                             struct error *err);
/* The scope for the entries of the folder that is the first `len` bytes of `path`. *open is false
 * if that folder is ignored. */
int selection_descend(struct selection *selection, const char *path, size_t len,
                      struct selection_scope *scope, bool *open, struct selection_reason *reason,
                      struct error *err);

#endif
