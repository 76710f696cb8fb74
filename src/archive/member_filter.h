/* Which members count: --include, --exclude and macOS litter. */
#ifndef HPC_MEMBER_FILTER_H
#define HPC_MEMBER_FILTER_H

#include "source/source.h"

struct filter {
    struct selection *includes, *excludes; /* NULL without patterns */
    bool keep_mac_files;
};

enum filter_verdict {
    FILTER_TAKEN,
    FILTER_NOT_INCLUDED,
    FILTER_EXCLUDED,
    FILTER_LITTER,
};

/* Free it after a failure too. */
int filter_init(struct filter *filter, const struct source_options *options,
                struct progress *progress, struct error *err);
void filter_free(struct filter *filter);

/* Patterns are tried on `path`, and on `path` without its first component, so that they may start
 * at the archive's top folder or inside it. */
int filter_test(const struct filter *filter, const char *path, bool is_dir,
                enum filter_verdict *verdict, struct error *err);

#endif
