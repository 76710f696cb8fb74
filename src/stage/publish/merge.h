/* Moving a finished tree into a folder that exists. What is new there arrives whole, in one rename;
 * folders that exist are entered, and keep their own modes. */
#pragma once

#include "stage/publish/receipt.h"
#include "tree/walk.h"

/* A file that was written since `since_ns` is somebody's edit, and is set aside, not replaced. */
struct merge_edits {
    int64_t since_ns;
    const char *folder; /* the tree path that gets them */
    uint64_t count;
};

/* Moves the entries of `list` from `root`/`from` into `root`/`into`, which may be "". If one of
 * them could not be moved without removing a folder, going through a link or writing in a folder
 * that is shut to us, nothing is. */
int merge_tree(const char *root, const char *from, const char *into, const struct tree_list *list,
               struct merge_edits *edits, struct error *err);

/* After a merge: sets aside, with the edits, what an earlier version of the same source left in
 * `root`/`into` and no other source of `older` has. An earlier version has the same `origin`, and
 * shares a file with `list`: a name that is used again for quite other data displaces nothing. */
int merge_retire(const char *root, const char *into, const struct tree_list *list, uint64_t origin,
                 const struct receipts *older, struct merge_edits *edits, struct error *err);
