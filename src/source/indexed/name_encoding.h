/* The names that a zip or a RAR 4 holds in a code page, without saying which. */
#pragma once

#include "archive/read_settings.h"
#include "base/buf.h"

#include <iconv.h>

/* Zero-initialise it, then set the first. For one thread. */
struct name_decoder {
    const struct read_settings *settings;
    iconv_t converter; /* NULL until --name-encoding is first needed */
    bool has_warned;
    struct buf text;
};

/* ERR_USAGE unless we can read that encoding. It may be NULL. */
int name_encoding_check(const char *encoding, struct error *err);

/* Gives the name with slashes between its folders, and in UTF-8 unless it comes from Unix and no
 * encoding was chosen. `is_utf8` is what the archive says. `*out` lasts until the next call. */
int name_decode(struct name_decoder *decoder, const char *name, bool is_utf8, bool from_windows,
                const char **out, struct error *err);
void name_decoder_free(struct name_decoder *decoder);
