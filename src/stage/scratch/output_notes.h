/* Nothing that was written into a staged copy is removed with it.
 *
 * Beside each lease lies a note with the folder where its command was started. It outlasts the
 * lease, even a killed one's, until the output has gone there, and a copy with a note is not
 * removed. Who wrote a file cannot be told. So whoever leaves while others stay gets a copy of all
 * that was written since it came, and the last to leave takes everything. */
#pragma once

#include "stage/scratch/staged_copy.h"

/* All but output_notes_look_stuck need the copy's lock. */

int output_notes_add(const struct staged_copy *copy, const struct lease *lease,
                     const struct lease_name *name, const char *folder, struct error *err);

struct settlement {
    const struct staging *staging;  /* NULL only looks: any output then counts as stuck */
    const struct lease_name *ended; /* the caller's own lease, if it has just ended that */
    bool cleaning;                  /* it has just ended those that its job took with `extract` */
    bool shared;                    /* a lease is live, so only the caller's own notes are due */

    bool stuck;     /* output could not be delivered, which has been said. The copy must stay */
    bool own_stuck; /* and it was the caller's */
};

/* Delivers the output of the notes that are due, and removes them. */
int output_notes_settle(const struct staged_copy *copy, struct settlement *settlement,
                        struct error *err);
/* A quick guess at whether a settlement would be stuck. */
bool output_notes_look_stuck(const struct staged_copy *copy);
