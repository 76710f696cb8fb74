/* Complete or absent: a source is built and checked under a hidden name, then renamed into place,
 * and only then gets its receipt. */
#pragma once

#include "base/buf.h"
#include "stage/publish/lock.h"
#include "stage/publish/manifest.h"
#include "stage/publish/staged_source.h"

/* The tag of work that is done in the very folder that it is for. */
#define PUBLISH_OWN_TAG 0x57a6e000

struct destination {
    const char *root;   /* a folder that exists; the hidden work is done in it */
    const char *folder; /* the tree path that gets the members. It may be "", and may be missing */
    const char *receipts; /* the tree path of the receipts */
    uint32_t tag;         /* marks the hidden names, which only the holder of the lock uses */
};

/* The tag of work that is done beside the entry `name`, and for it. */
uint32_t publish_tag(const char *name);

/* Takes the destination's lock, which lies in its root, as lock_take does, and sweeps. `*lock` is
 * to be released after a failure too. */
int publish_take_over(const struct destination *destination, const struct lock_wait *wait,
                      struct lock **lock, struct error *err);
/* Whether a process of `user` has taken over there and not let go, be it alive or killed. */
bool publish_was_taken_over(const struct destination *destination, uid_t user);
/* Whether hidden work lies there. This lists the root. */
bool publish_has_leftovers(const struct destination *destination);

/* Sets staged->reused, and with it `result` and `path`, if the members are all there and
 * untouched. `findings` are those of manifest_check. */
int publish_find(const struct destination *destination, struct staged_source *staged,
                 unsigned *findings, struct error *err);

/* These three need the destination's lock. The first removes what killed processes left. */
int publish_sweep(const struct destination *destination, struct error *err);
/* Sets the `result` and `path` of `staged`. free_space_ran_out tells a lack of room, which is
 * ERR_IO unless it was the job's memory that ran out on the way. */
int publish(const struct destination *destination, const struct lock *lock,
            struct staged_source *staged, struct error *err);
/* Removes the folder. It is hidden first, so that a kill leaves no half tree under its name. */
int publish_withdraw(const struct destination *destination, struct error *err);

/* Removes `root`/`name` and all below it. */
int publish_remove(const char *root, const char *name, struct error *err);
/* Writes one of our own files as `root`/`name`, in one step. It needs the lock too. */
int publish_note(const struct destination *destination, const char *name, const struct buf *note,
                 struct error *err);
