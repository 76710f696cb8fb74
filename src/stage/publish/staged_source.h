/* One SOURCE of a command line, on its way to becoming a folder that a job can read. */
#ifndef HPC_STAGED_SOURCE_H
#define HPC_STAGED_SOURCE_H

#include "source/source.h"

/* What the data sets of one command share. */
struct staging {
    struct source_options options; /* its `cancel` is the one below */
    atomic_bool *cancel;
    struct progress *progress;
    bool restage, force;
    char *folder; /* where the command was started, which gets its output; NULL if that has gone */
    /* A source has many possible copies, since one may be spoiled while it has to stay. This is the
     * first to try. With `in_step` it is the only one, for all nodes must move on together. */
    unsigned first_copy;
    bool in_step;
};

/* Set the first two members and zero the rest. */
struct dataset {
    const struct staging *staging;
    const char *operand;

    /* From dataset_identify. */
    struct source *source; /* NULL while it rests */
    char *name;
    struct hash128 fingerprint; /* random unless `repeatable` */
    bool repeatable;            /* it can be read again, and its copy reused */
    bool tells_size;

    /* From dataset_measure. */
    struct source_size size;
    bool measured;

    unsigned copies_passed; /* from the staging's `first_copy` on */

    /* Once it is staged. */
    char *path;
    struct source_result result;
    bool reused;
};

/* Opens the source, unless it is open, and refuses one that has changed while it rested. */
int dataset_identify(struct dataset *dataset, struct error *err);
/* The same for a list, of which only the first few stay open. */
int dataset_identify_all(struct dataset *datasets, size_t count, struct error *err);
int dataset_measure(struct dataset *dataset, struct error *err);
/* Closes the source until it is next needed, if it can be opened again. */
void dataset_rest(struct dataset *dataset);
/* Sets `path` from `result`, given the folder that holds the members. */
int dataset_locate(struct dataset *dataset, const char *dir, struct error *err);
/* Makes sure that the error names the source, and returns its code. */
int dataset_blame(const struct dataset *dataset, struct error *err);
void dataset_close(struct dataset *dataset);

#endif
