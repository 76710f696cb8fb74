/* Whether data fits on a file system: bytes, inodes, and on a tmpfs the job's memory. */
#pragma once

#include "os/platform.h"
#include "os/ticker.h"

struct source_size {
    bool exact;     /* else a lower bound, which may be 0: the source does not tell */
    uint64_t bytes; /* each file rounded up to whole blocks */
    uint64_t inodes;
};

struct free_space {
    struct fs_info fs;
    uint64_t memory_bytes; /* what the job may still take; UINT64_MAX on a disk */
};

enum shortage {
    SHORT_OF_NOTHING,
    SHORT_OF_BYTES,
    SHORT_OF_INODES,
    SHORT_OF_MEMORY,
};

static inline bool free_space_is_local(const struct fs_info *fs)
{
    return fs->kind == FS_DISK || fs->kind == FS_MEMORY;
}

int free_space_measure(const char *dir, struct free_space *out, struct error *err);
/* Its two halves. The second may ask Slurm, and returns the memory that it leaves to the job: 0 on
 * a disk. */
int free_space_measure_fs(const char *dir, struct free_space *out, struct error *err);
uint64_t free_space_count_memory(struct free_space *space);

/* Whether the error says that data did not fit. */
bool free_space_ran_out(const struct error *err);

enum shortage free_space_judge(const struct free_space *space, const struct source_size *need);
/* What the data takes of a job's memory when it lies on a tmpfs. */
uint64_t free_space_memory_cost(const struct source_size *size);

struct free_space_text {
    char text[160];
};

/* "needs 3.1 GB, and 2.0 GB is free", or if it fits "2.0 GB free". */
struct free_space_text free_space_describe(const struct free_space *space,
                                           const struct source_size *need);

/* Where a source does not tell its size, a tmpfs could fill the job's memory and get it killed.
 * The guard watches `dir` and sets `*cancel` first. Zero-initialise it. */
struct memory_guard {
    struct ticker ticker; /* it runs only where there is such a danger */
    int fd;
    const struct free_space *start;
    atomic_bool *cancel;
    bool stepped_in;
};

int memory_guard_start(struct memory_guard *guard, const char *dir, const struct free_space *space,
                       const struct source_size *need, atomic_bool *cancel, struct error *err);
/* Returns whether it stepped in. */
bool memory_guard_stop(struct memory_guard *guard);
