/* One staged copy in a store, and the lock that guards it:
 *
 *     ID/data/        the members
 *     ID/.hpcstage    the receipt, which is touched at each use
 *     ID/lease.*      who is using it
 *     ID/output.*     where what they write in it belongs
 *     ID.lock
 *
 * ID is the source's name, and its fingerprint plus the copy's number. It is the same on every
 * node. */
#pragma once

#include "os/node/own_path.h"
#include "stage/publish/name_list.h"
#include "stage/publish/publish.h"
#include "stage/scratch/lease.h"

struct staged_copy {
    const char *store, *id;
    struct own_path dir, receipt_path;
    struct destination destination;
    struct lock *lock; /* NULL while another process has it */
};

/* It has only letters, digits, '-' and '_'. */
struct own_path staged_copy_id(const struct staged_source *staged);
/* The copies that `store` holds any trace of, least recently used first. */
int staged_copy_list(const char *store, struct name_list *ids, struct error *err);

/* `store` and `id` must outlive it. */
void staged_copy_open(struct staged_copy *copy, const char *store, const char *id);
int staged_copy_lock(struct staged_copy *copy, const struct lock_wait *wait, struct error *err);
void staged_copy_close(struct staged_copy *copy);

/* The room that removing it gives back; nothing if it is unfinished. */
struct source_size staged_copy_size(const struct staged_copy *copy);
/* Both need the lock. The first leaves the copy's folder, which tells others that it is coming. */
int staged_copy_empty(struct staged_copy *copy, struct error *err);
int staged_copy_remove(struct staged_copy *copy, struct error *err);
