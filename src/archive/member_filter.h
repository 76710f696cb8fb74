/* Which members count: --include, --exclude and macOS metadata. */
#pragma once

#include "base/progress.h"

struct source_options;

struct member_filter {
    struct selection *includes, *excludes; /* NULL without patterns */
    bool keep_mac_files;
};

enum member_filter_verdict {
    FILTER_TAKEN,
    FILTER_NOT_INCLUDED,
    FILTER_EXCLUDED,
    FILTER_MAC_FILE,
};

/* Free it after a failure too. */
int member_filter_init(struct member_filter *filter, const struct source_options *options,
                       struct progress *progress, struct error *err);
void member_filter_free(struct member_filter *filter);

/* Patterns are tried on `path`, and on `path` without its first component, so that they may start
 * at the archive's top folder or inside it. */
int member_filter_test(const struct member_filter *filter, const char *path, bool is_dir,
                       enum member_filter_verdict *verdict, struct error *err);
