/* The one walker: lists a tree on many threads, even when it is a single huge folder. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "tree/entry.h"
#include "tree/ignore/selection.h"

/* A link that the walk has met. */
struct walk_link {
    const char *path;
    int dir_fd;   /* its folder */
    size_t depth; /* of that folder, below the root or the last link that was followed */
    char target[TREE_TARGET_MAX_BYTES]; /* may be rewritten */
    bool follow;                        /* set it to list what the link points to in its place */
};

struct walk_options {
    struct selection *selection; /* NULL takes all. Named links to folders are followed. */
    int threads;                 /* 0: as many as suit the file system */
    bool follow_links;           /* a dangling link is then listed as a link, a loop as a fault */
    bool names_only;             /* fill in only path, type and target, which saves a stat a file */
    bool note_ignored;           /* list in `skipped` where the selection cut the walk off */
    bool follow_named_files;     /* named links to files are followed too */
    const atomic_bool *cancel;   /* may be NULL */
    /* May be NULL. Any thread asks it about a link that would be listed. It returns 0 or an errno.
     */
    int (*judge_link)(void *judge_state, struct walk_link *link);
    void *judge_state;
    /* May be NULL. Any thread asks it about a regular file. It may spare the stat by setting the
     * size and the mtime and returning true; the file then has nothing more. */
    bool (*recall_file)(void *recall_state, struct tree_entry *entry);
    void *recall_state;
};

enum skip_cause {
    SKIP_IGNORED,
    SKIP_TEMPORARY, /* an unfinished file of the tree writer */
    SKIP_FAULT,     /* it could not be read: the listing is incomplete here */
    /* These two come with `note_ignored`, and are about what a folder holds. */
    SKIP_ENVIRONMENT, /* see selection_in_environment */
    SKIP_ONLY_CACHES, /* see folder_clues_only_caches; the folder itself is listed */
};

struct tree_skip {
    const char *path;
    enum skip_cause cause;
    int sys; /* errno of a fault */
    bool is_dir;
};

/* Both arrays are sorted by path_compare. The root itself is not among the entries. An entry
 * that vanishes during the walk is left out without a trace. */
struct tree_list {
    struct tree_entry root;
    struct tree_entry *entries;
    size_t count;
    struct tree_skip *skipped;
    size_t skipped_count, fault_count;
    struct arena strings;
};

/* Fails only if the root or an ignore file cannot be read, or memory runs out: callers must look
 * at `fault_count`. `root` may be a link. */
int tree_walk(const char *root, const struct walk_options *options, struct tree_list *out,
              struct error *err);
void tree_list_free(struct tree_list *list);

const struct tree_entry *tree_list_find(const struct tree_list *list, const char *path);
/* Words a fault. Returns its code. */
int tree_skip_error(const char *root, const struct tree_skip *skip, struct error *err);
/* For callers that need all or nothing: the first fault as an error, or 0. */
int tree_list_complete(const char *root, const struct tree_list *list, struct error *err);
