/* An archive in several files: parts that were cut from one, or the volumes of a zip, RAR or tar.
 */
#pragma once

#include "archive/input.h"
#include "archive/read_settings.h"
#include "base/arena.h"

/* Zero-initialise it, and free it after a failure too. */
struct split_parts {
    struct input_part *parts;
    size_t count, cap;
    uint64_t bytes;
    uint64_t versions; /* the sum of their file_version */
    const char *whole; /* the path without its counter */
    /* The path that a further part would have, or NULL. Without parts it is set where the name is
     * like that of a first one. */
    const char *next;
    struct arena strings;
};

/* Finds all the parts from any one of them. `count` stays 0 if `path` is no part.
 * A gap is ERR_DAMAGED. */
int split_parts_find(const char *path, const struct source_options *options,
                     struct split_parts *out, struct error *err);
/* ERR_CONFLICT if one has been written to since. `name` is for messages. */
int split_parts_check_unchanged(const struct split_parts *parts, const char *name,
                                struct error *err);
void split_parts_free(struct split_parts *parts);
