/* What every reader of one source shares, and the wording of its commonest failure. */
#ifndef HPC_READ_SETTINGS_H
#define HPC_READ_SETTINGS_H

#include "source/members/member_filter.h"

struct context {
    const char *name; /* of the source, for messages */
    const struct source_options *options;
    struct progress *progress;
    struct filter filter;
};

/* ERR_CANCELLED once the caller has asked us to stop. */
int context_check(const struct context *context, struct error *err);

/* "NAME is damaged: ...", with the remedy. */
void archive_record_damage(struct error *err, const char *name, const char *format, ...)
    PRINTF_LIKE(3);
#define archive_damaged(err, ...) (archive_record_damage(err, __VA_ARGS__), (int)ERR_DAMAGED)

/* Runs `job` for each number below `count`, on up to `threads` OpenMP threads. */
void parallel_for(size_t count, void (*job)(void *state, size_t number), void *state, int threads);

#endif
