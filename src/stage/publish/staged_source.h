/* One SOURCE of a command line, on its way to becoming a folder that a job can read. */
#pragma once

#include "source/source.h"
#include "stage/publish/written_files.h"

/* Up to this many sources stay open, and are staged one after another. */
#define STAGED_SOURCES_FEW 8

/* What the sources of one command share. */
struct staging {
    struct source_options options; /* its `cancel` is the one below */
    atomic_bool *cancel;
    struct progress *progress;
    bool restage, force;
    char *folder; /* where the command was started, which gets its output; NULL if that has gone */
    struct source_size spare; /* the room that has to be left for what --out starts with */
    /* A source has many possible copies, since one may be altered while it has to stay. This is the
     * first to try. With `in_step` it is the only one, for all nodes must move on together. */
    unsigned first_copy;
    bool in_step;
};

/* Set the first two members, for a set of shards the next three too, and zero the rest. */
struct staged_source {
    const struct staging *staging;
    const char *operand;
    struct staged_source *shards; /* see shard_set.h; they are closed with it */
    size_t shard_count;
    bool later_wins; /* where two of them have a file of one name */
    bool is_shard;
    int jobs; /* its share of the threads, or 0 for all */

    /* From staged_source_open. */
    struct source *source; /* NULL while it is suspended */
    struct source_options options;
    uint64_t input_bytes;
    char *name;
    struct hash128 fingerprint; /* random unless `repeatable` */
    uint64_t origin;            /* see struct receipt */
    bool repeatable;            /* it can be read again, and its copy reused */
    bool tells_size;

    /* From staged_source_measure. */
    struct source_size size;
    bool measured;

    unsigned copies_passed; /* from the staging's `first_copy` on */

    /* Once it is staged. */
    char *path;
    struct source_result result;
    bool reused;
};

/* Opens the source, unless it is open, and refuses one that has changed since it was suspended. */
int staged_source_open(struct staged_source *staged, struct error *err);
/* The same for a list. Those of a long one are left suspended. */
int staged_source_open_all(struct staged_source *sources, size_t count, struct error *err);
int staged_source_measure(struct staged_source *staged, struct error *err);
/* As source_extract does, for a source that is open. It sets `result`, and adds to `written`. */
int staged_source_extract(struct staged_source *staged, const char *dir, const char *shown,
                          struct written_files *written, struct error *err);
/* Runs `job` for each source, and for more than a few in parallel. */
typedef int staged_source_job(void *context, struct staged_source *staged, struct error *err);
int staged_source_each(struct staged_source *sources, size_t count, staged_source_job *job,
                       void *context, struct error *err);
/* Closes the source until it is next needed, if it can be opened again. */
void staged_source_suspend(struct staged_source *staged);
/* Sets `path` from `result`, given the folder that holds the members. */
int staged_source_locate(struct staged_source *staged, const char *dir, struct error *err);
/* Puts the source before the error's message, and returns its code. */
int staged_source_name_in_error(const struct staged_source *staged, struct error *err);
void staged_source_close(struct staged_source *staged);
