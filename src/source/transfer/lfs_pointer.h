/* The few lines of text that stand in a file's place in a clone made without Git LFS. */
#pragma once

#include "archive/read_settings.h"
#include "source/transfer/sink.h"

#define LFS_POINTER_REMEDY "fetch the data with `git lfs pull` in its clone"

/* `data` is a whole file. */
bool lfs_pointer_is(const uint8_t *data, size_t bytes);

struct lfs_guard {
    const struct read_settings *settings;
    bool from_pack; /* whose maker has settled what it holds, so that a warning will do */
    atomic_bool warned;
};

/* ERR_REFUSED if the chunk is a pointer. Any thread may call it. */
int lfs_pointer_check(struct lfs_guard *guard, const struct member_chunk *chunk, struct error *err);
