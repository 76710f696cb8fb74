/* Output: the files that programs have added to a staged copy, or changed in it. This finds them
 * and brings them to safety; output_notes.h decides whose they are. */
#pragma once

#include "stage/scratch/staged_copy.h"

struct output_files;

/* Needs the copy's lock, for as long as the result lives. *out is NULL if the copy is as staged. */
int output_files_find(const struct staged_copy *copy, int cpus, struct output_files **out,
                      struct error *err);
void output_files_free(struct output_files *files);

struct output_delivery {
    const char *folder; /* gets a new folder with the files */
    uint64_t job;       /* for that one's name; may be 0 */
    int64_t since_ns;   /* what was last written before then is someone else's */
    bool shared;        /* the copy is in use, so the files stay in it too */
    bool last;          /* nobody else will come: take all, and leave only what was staged */
};

/* Whether the delivery would take anything. */
bool output_files_wait(const struct output_files *files, const struct output_delivery *delivery);
/* Replaces nothing, and says where the files went. One that fails stays, and the rest still go. */
int output_files_deliver(struct output_files *files, const struct output_delivery *delivery,
                         struct progress *progress, struct error *err);
