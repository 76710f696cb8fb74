/* Connects libarchive's readers to our flows, inputs and errors. */
#ifndef HPC_LIBARCHIVE_H
#define HPC_LIBARCHIVE_H

#include "source/serial/byte_stream.h"

#include <archive.h>

/* Zero-initialise it. It must not move once it is open. */
struct bridge {
    struct archive *archive;
    const char *name;
    struct error failure; /* of our own reading, which libarchive would word less well */

    struct flow *flow;
    uint64_t fed_bytes;   /* from the flow */
    uint64_t nonzero_end; /* all that was fed from here on is zeros */

    const struct input *input; /* in place of a flow, for formats that seek */
    const struct context *context;
    uint64_t offset;
    uint8_t *buffer;
};

/* Makes `archive`, on which the caller then enables a format. */
int bridge_init(struct bridge *bridge, const char *name, struct error *err);
/* These borrow their arguments. */
int bridge_open_flow(struct bridge *bridge, struct flow *flow, struct error *err);
int bridge_open_input(struct bridge *bridge, const struct context *context,
                      const struct input *input, struct error *err);
void bridge_free(struct bridge *bridge);

/* Words the failure of the last libarchive call, and returns its code. */
int bridge_error(const struct bridge *bridge, struct error *err);

#endif
