/* Connects libarchive's readers to our byte streams and errors. */
#pragma once

#include "source/serial/byte_stream.h"

#include <archive.h>

/* It must not move once it is open. */
struct bridge {
    struct archive *archive;
    const char *name;
    struct error failure; /* of our own reading, which libarchive would word less well */

    struct byte_stream *in;
    uint64_t fed_bytes;   /* from the byte stream */
    uint64_t nonzero_end; /* all that was fed from here on is zeros */
};

/* Enables formats and filters, as archive_read_support_format_7zip does. */
typedef int bridge_setup(struct archive *archive);

/* It borrows `in`, which must be an input's if the format `seeks`. Free `archive` after a failure
 * too. */
int bridge_open(struct bridge *bridge, struct byte_stream *in, bridge_setup *setup, bool seeks,
                struct error *err);
/* libarchive's read callback. */
la_ssize_t bridge_feed(struct archive *archive, void *bridge, const void **out);

/* Words the failure of the last libarchive call, and returns its code. */
int bridge_error(const struct bridge *bridge, struct error *err);
