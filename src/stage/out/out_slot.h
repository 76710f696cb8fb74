/* The folder on a node in which one run has its {out}:
 *
 *     STORE/out.HASH.N/job/results/    {out}; all else in job/ is the command's too
 *     STORE/out.HASH.N/note            where they belong, and which of them may be half written
 *     STORE/out.HASH.N.lock
 *
 * HASH is that of the destination, so the path is the same on every node and after a requeue. N is
 * 0 unless other tasks there have the same destination. The rest is out_delivery.h's. A slot with a
 * note is removed only once its results have been delivered. */
#pragma once

#include "stage/out/out_choice.h"
#include "stage/out/out_place.h"
#include "stage/publish/name_list.h"

#define OUT_SLOT_PREFIX "out."

struct out_slot {
    struct own_path store, name, dir, results;
    struct lock *lock; /* NULL while another process has it */
};

struct own_path out_slot_name(const struct out_place *place, unsigned number);
/* Those of `store`; with a `place`, only the ones for it. */
int out_slot_list(const char *store, const struct out_place *place, struct name_list *names,
                  struct error *err);

void out_slot_locate(struct out_slot *slot, const char *store, const char *name);
/* Does not wait. */
int out_slot_lock(struct out_slot *slot, struct error *err);
void out_slot_close(struct out_slot *slot);

/* Makes it, with an empty {out}. */
int out_slot_make(const struct out_slot *slot, struct error *err);
/* Moves what the command wrote beside {out}, such as {out}.zip, into `folder` in {out}. */
int out_slot_gather_strays(const struct out_slot *slot, const char *folder, bool *any,
                           struct error *err);
/* Gives up the room that was kept for the last delivery, in case the command filled the disk. */
void out_slot_free_reserve(const struct out_slot *slot);
int out_slot_remove(const struct out_slot *slot, struct error *err);

struct out_note {
    struct out_place place;
    struct own_path label;
    int64_t looked_ns; /* by the wall clock: nothing is known of what was written later */
    uint64_t identity; /* see out_place_identity */
    struct strmap doubted;
};

/* In place of the note's `doubted`, it takes the table's files with OUT_SET_ASIDE. */
int out_slot_write_note(const struct out_slot *slot, const struct out_note *note,
                        const struct out_table *table, struct error *err);
/* err->sys is ENOENT if there is none. `note->doubted` is to be freed after a failure too. */
int out_slot_read_note(const struct out_slot *slot, struct out_note *note, struct error *err);
/* Returns 0, ERR_DAMAGED, ERR_TOO_NEW or ERR_NOMEM. */
int out_note_decode(const void *data, size_t bytes, struct out_note *note);
