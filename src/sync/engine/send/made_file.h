/* Sends a file that exists nowhere here, and is made on the way. It keeps a sync's promises: the
 * name appears when the file is whole, a cut transfer resumes, and what we did not put there is a
 * conflict. */
#pragma once

#include "sync/engine/engine.h"

typedef int made_file_output(void *context, uint64_t offset, const void *data, size_t bytes,
                             struct error *err);

struct made_file_forecast {
    uint64_t version;    /* changes whenever the contents may have */
    uint64_t most_bytes; /* roughly */
};

struct made_file {
    const char *name;
    const char *origin; /* what it is made from: only a file of the same origin is its older self */
    int (*forecast)(void *context, struct made_file_forecast *out, struct error *err);
    /* Gives all the bytes to `output`, from any number of threads. It is called at most once. */
    int (*make)(void *context, made_file_output *output, void *output_context, uint16_t *mode,
                struct error *err);
    void *context;
};

/* In the place of engine_run, for the far folder of `job`. The outcome has one row. */
int made_file_send(const struct sync_job *job, const struct made_file *file,
                   struct sync_outcome *outcome, struct error *err);
