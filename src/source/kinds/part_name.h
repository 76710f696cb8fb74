/* Counters in a file's name, which may number the parts of an archive: data.tar.aa, xab,
 * data.007.tar.gz, data_part3.zip, data.z01. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PART_COUNTER_LIMIT 12
#define PART_PATH_BYTES 4096

/* One reading of a path, and the siblings that it gives. */
struct part_name {
    char text[PART_PATH_BYTES + 2 * PART_COUNTER_LIMIT]; /* the path with `counter` in it */
    char counter[2 * PART_COUNTER_LIMIT];
    char low, high; /* of its digits */
    const char *path;
    size_t start, end; /* of the counter in `path` */
    bool is_marked;    /* it follows a dot, a dash, an underscore or "part" */
};

/* Gives the readings of `path` that lie within its first `len` bytes, from the right. Start with
 * `*turn` at 0. */
bool part_name_read(const char *path, size_t len, size_t *turn, struct part_name *out);

void part_name_increment(struct part_name *name);
/* Moves to the first part. If there is none, it is left at the name that one would have. */
bool part_name_rewind(struct part_name *name);
/* The path without its counter and the mark before it. */
void part_name_whole(const struct part_name *name, char out[PART_PATH_BYTES]);

/* Whether it is a regular file. */
bool part_exists(const char *path);
