/* Samples one at a time, on the caller's thread and in host memory, beside the ring or in a forked
 * child that has none. */
#pragma once

#include "load/dataset/dataset.h"

struct sample_space;

struct sample_loader {
    const struct dataset *dataset;
    struct layout layout; /* of one sample on the host */
    /* Kept from call to call. A call takes it out, so that there is no lock for a fork to catch. */
    _Atomic(struct sample_space *) spare;
};

/* Before the data set's layout is placed. A zeroed loader may be freed too. */
int sample_loader_init(struct sample_loader *loader, const struct dataset *dataset,
                       struct error *err);
void sample_loader_free(struct sample_loader *loader);

/* Which of the subset's samples, and what its random numbers follow from. */
struct sample_choice {
    uint64_t i, seed, epoch;
    uint64_t repeat; /* see order_repeat */
};

/* Writes each column of a sample to its buffer, unless that is NULL. Any thread may call it. */
int sample_loader_load(struct sample_loader *loader, struct sample_choice choice,
                       void *const *buffers, struct error *err);

/* The class of each sample of the subset: its folder's, or what a field of single whole numbers
 * holds: the only one, or "label". ERR_USAGE if there is neither. */
int sample_loader_labels(const struct dataset *dataset, int64_t *labels, struct error *err);
