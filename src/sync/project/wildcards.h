/* Expands *, ?, [...] and ** in a tree path as a shell at that end would, without running one. */
#pragma once

#include "base/strmap.h"
#include "sync/endpoint/endpoint.h"

bool wildcards_in(const char *word);
/* A name that starts with a dot is matched only by a part of the pattern that does. */
bool wildcards_match(const char *pattern, const char *path);

/* Opens one endpoint at its root. The `named` paths may lead through links. */
struct endpoint_opener {
    int (*open)(void *context, const char *const *named, size_t named_count, struct endpoint **out,
                struct error *err);
    void *context;
};

/* Adds the tree paths that `pattern` stands for, which may be none. As much of it as exists under
 * that very name is no pattern. */
int wildcards_expand(struct endpoint_opener opener, const char *pattern, struct strmap *matches,
                     struct error *err);
