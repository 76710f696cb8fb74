/* The caller's options, whichever release it was compiled against, checked and with defaults. */
#pragma once

#include "base/error.h"

#include <hpcload.h>

/* Strings and lists are still the caller's, so this must not outlive hpcload_open, nor be moved. */
struct loader_options {
    /* `paths` holds a lone `path` too, `fields` is the array below, and the ranks, `batch_size`
     * and `device` are settled. */
    struct hpcload_options all;
    /* Each has its `image`. Those past `field_count` are the defaults, for fields that are found.
     */
    struct hpcload_field_options fields[HPCLOAD_MAX_FIELDS];
    struct hpcload_image_options images[HPCLOAD_MAX_FIELDS], image;
    struct hpcload_image_options views[HPCLOAD_MAX_FIELDS]; /* that those point to */
    size_t view_count;
};

int options_read(const struct hpcload_options *given, struct loader_options *out,
                 struct error *err);
