/* Connects libarchive's readers to our byte streams, inputs and errors. */
#ifndef HPC_BRIDGE_H
#define HPC_BRIDGE_H

#include "source/serial/byte_stream.h"

#include <archive.h>

/* Zero-initialise it. It must not move once it is open. */
struct bridge {
    struct archive *archive;
    const char *name;
    struct error failure; /* of our own reading, which libarchive would word less well */

    struct byte_stream *in;
    uint64_t fed_bytes;   /* from the byte stream */
    uint64_t nonzero_end; /* all that was fed from here on is zeros */

    const struct input *input; /* in place of a byte stream, for formats that seek */
    const struct read_settings *settings;
    uint64_t offset;
    uint8_t *buffer;
};

/* Makes `archive`, on which the caller then enables a format. */
int bridge_init(struct bridge *bridge, const char *name, struct error *err);
/* These borrow their arguments. */
int bridge_open_bytes(struct bridge *bridge, struct byte_stream *in, struct error *err);
int bridge_open_input(struct bridge *bridge, const struct read_settings *settings,
                      const struct input *input, struct error *err);
void bridge_free(struct bridge *bridge);

/* Words the failure of the last libarchive call, and returns its code. */
int bridge_error(const struct bridge *bridge, struct error *err);

#endif
