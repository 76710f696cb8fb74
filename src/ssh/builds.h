/* The static builds of a program that we carry for clusters, one for each kind of machine. */
#pragma once

#include "base/buf.h"

struct build {
    char system[144]; /* what `uname -sm` prints where it runs */
    struct buf contents;
    uint64_t hash;
};

struct builds {
    struct build items[6];
    size_t count;
};

/* Takes the file that the environment's `variable` names. Without that it looks for `name`, and
 * for NAME-x86_64 and its like: beside the running program, then in the package's libexec folder
 * relative to that, then in the configured one. ERR_UNSUPPORTED if there is none. */
int builds_find(const char *name, const char *variable, struct builds *out, struct error *err);
void builds_free(struct builds *builds);
