/* The size and the mtime that an extraction gave each file. Listing the tree with a stat for each
 * would tell no more, and cost a tenth as much as making it.
 *
 * Nothing is taken on trust by this: a copy is judged by ctimes when it is next asked for, and a
 * size that was noted wrongly would only keep it from being reused. */
#pragma once

#include "archive/member_rows.h"
#include "tree/entry.h"

#include <pthread.h>

/* Initialise the lock, and zero the rest. */
struct written_files {
    pthread_mutex_t lock; /* guards the rest while files are noted */
    struct written_file *files;
    size_t count, cap;
    bool unsure;     /* about some, and so of no use */
    uint32_t *slots; /* by hash: a file's number + 1 */
    size_t slot_count;
};

/* Any thread may call it, once the wanted `rows` are in `dir`. */
void written_files_note(struct written_files *written, const struct member_rows *rows,
                        const char *dir);
/* Call it after the last note. If it returns true, written_files_recall can serve a walk as its
 * `recall_file`. */
bool written_files_index(struct written_files *written);
bool written_files_recall(void *written, struct tree_entry *entry);
void written_files_free(struct written_files *written);
