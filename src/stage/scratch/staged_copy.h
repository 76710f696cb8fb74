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
#ifndef HPC_COPY_H
#define HPC_COPY_H

#include "stage/publish/name_list.h"
#include "stage/publish/publish.h"
#include "stage/scratch/lease.h"

struct copy {
    const char *store;
    char *id, *dir, *receipt_path, *lock_path;
    struct destination destination;
    struct lock *lock; /* NULL while another process has it */
};

/* To free; NULL without memory. It has only letters, digits, '-' and '_'. */
char *copy_id(const struct dataset *dataset);
/* The copies that `store` holds any trace of, least recently used first. */
int copy_list(const char *store, struct names *ids, struct error *err);

/* `copy` is to be closed after a failure too. */
int copy_open(struct copy *copy, const char *store, const char *id, struct error *err);
int copy_lock(struct copy *copy, const struct lock_wait *wait, struct error *err);
void copy_close(struct copy *copy);

/* The room that removing it gives back; nothing if it is unfinished. */
struct source_size copy_size(const struct copy *copy);
/* Both need the lock. The first leaves the copy's folder, which tells others that it is coming. */
int copy_empty(struct copy *copy, struct error *err);
int copy_remove(struct copy *copy, struct error *err);

#endif
