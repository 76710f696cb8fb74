/* Numbered blocks in one file in the node's scratch, which any of the user's processes may fill.
 * A block must have the same bytes whoever fills it. Any thread may call these, in a forked child
 * too, and none of them fails: a block that is not there is read from where it came. */
#pragma once

#include "base/buf.h"
#include "os/node/shared_file.h"

struct block_file;

struct block_file_plan {
    uint64_t key; /* the same for the same blocks at the same offsets */
    size_t count;
    uint64_t part_bytes[SHARED_FILE_PARTS];
    const uint64_t *idle_device; /* NULL, or one on which the file would gain nothing */
};

/* Gives the next block its offset. */
uint64_t block_file_plan_add(struct block_file_plan *plan, size_t bytes);

/* Joins the file of this plan, or makes it at the first site that has room. Otherwise it returns
 * NULL, and appends to `reason` what is wrong with the best site, if there is any. */
struct block_file *block_file_open(const struct block_file_plan *plan, struct buf *reason);
void block_file_close(struct block_file *file); /* takes NULL */

enum block_claim {
    BLOCK_READY,
    BLOCK_CLAIMED, /* the caller must put it or give it up */
    BLOCK_ABSENT,  /* another is filling it and `wait` is false, or there is no more room */
};

enum block_claim block_file_claim(struct block_file *file, size_t number, bool wait);
void block_file_give_up(struct block_file *file, size_t number);
/* Returns whether the block is ready. */
bool block_file_put(struct block_file *file, size_t number, uint64_t offset, const void *data,
                    size_t bytes);

/* From a block that is ready. */
bool block_file_read(const struct block_file *file, size_t number, uint64_t offset, void *out,
                     size_t bytes);

/* Whether the room has run out since it was opened. */
bool block_file_is_full(const struct block_file *file);
