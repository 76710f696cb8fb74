/* Moves results between a node's {out} and their destination, with the sync engine. */
#pragma once

#include "stage/out/out_choice.h"
#include "stage/out/out_endpoint.h"
#include "stage/out/out_place.h"
#include "stage/publish/name_list.h"

/* Set the first group and zero the rest. It must not move once it is open. */
struct out_delivery {
    struct out_table *table;
    struct own_path dir; /* the destination, absolute */
    const char *shown;   /* what messages call it */
    const char *work;    /* a folder on the file system of {out}, for the records and the outbox */
    const char *record;  /* the name of the destination's record there */
    const char *label;   /* of this run, for its folders in the two above */
    struct own_path hideout; /* see out_endpoint_new */
    int cpus;
    struct progress *progress;

    struct endpoint *near;
    struct out_endpoint *far;
    struct selection *selection;
    bool unrevealed;       /* the record may have folders that never got their names */
    struct name_list torn; /* new checkpoint folders in which a file was cut short */
    uint64_t turns, files, bytes, conflicts, unfinished, replaced;
};

/* It is to be closed after a failure too. */
int out_delivery_open(struct out_delivery *delivery, struct error *err);
void out_delivery_close(struct out_delivery *delivery);

/* Copies the destination into the empty {out}, and enters that in the table as delivered. */
int out_delivery_fetch(struct out_delivery *delivery, struct error *err);
/* Fills the table from what an earlier process left in {out}, as far as it was not delivered. */
int out_delivery_resume(struct out_delivery *delivery, struct error *err);

/* Delivers what out_choice.h chooses. The first failure is returned, but the rest still goes. */
int out_delivery_run(struct out_delivery *delivery, const struct out_moment *moment,
                     struct error *err);
