/* Whether data fits on a file system: bytes, inodes, and on a tmpfs the job's memory. */
#ifndef HPC_FREE_SPACE_H
#define HPC_FREE_SPACE_H

#include "os/platform.h"
#include "source/source.h"

struct room {
    struct fs_info fs;
    uint64_t memory_bytes; /* what the job may still take; UINT64_MAX on a disk */
};

enum shortage {
    SHORT_OF_NOTHING,
    SHORT_OF_BYTES,
    SHORT_OF_INODES,
    SHORT_OF_MEMORY,
};

static inline bool room_is_local(const struct fs_info *fs)
{
    return fs->kind == FS_DISK || fs->kind == FS_MEMORY;
}

int room_measure(const char *dir, struct room *out, struct error *err);

/* Whether the error says that data did not fit. */
bool room_ran_out(const struct error *err);

enum shortage room_judge(const struct room *room, const struct source_size *need);
/* What the data takes of a job's memory when it lies on a tmpfs. */
uint64_t room_memory_cost(const struct source_size *size);

struct room_text {
    char text[160];
};

/* "needs 3.1 GB, and 2.0 GB is free", or if it fits "2.0 GB free". */
struct room_text room_describe(const struct room *room, const struct source_size *need);

/* Where a source does not tell its size, a tmpfs could fill the job's memory and get it killed.
 * The guard watches `dir` and sets `*cancel` first. *out is NULL where there is no such danger. */
struct room_guard;

int room_guard_start(const char *dir, const struct room *room, const struct source_size *need,
                     atomic_bool *cancel, struct room_guard **out, struct error *err);
/* Frees the guard, which may be NULL. Returns whether it stepped in. */
bool room_guard_stop(struct room_guard *guard);

#endif
