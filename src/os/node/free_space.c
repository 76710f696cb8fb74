#include "os/node/free_space.h"

#include "base/buf.h"
#include "base/text.h"
#include "os/io.h"
#include "os/memory.h"
#include "os/node/slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define KERNEL_BYTES_PER_INODE 1024 /* a tmpfs inode and its dentry, which the job pays for */
#define MEMORY_RESERVE_SHARE 10     /* a tenth is left for the extraction and the job itself */
#define GUARD_PAUSE_MS 10

int free_space_measure_fs(const char *dir, struct free_space *out, struct error *err)
{
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = fd < 0 ? error_sys(err, errno, "cannot open %s", dir) : 0;
    if (!rc && platform_fs_info_for_writing(fd, &out->fs))
        rc = error_sys(err, errno, "cannot tell the free space of %s", dir);
    io_close(&fd);
    out->memory_bytes = UINT64_MAX;
    return rc;
}

uint64_t free_space_count_memory(struct free_space *space)
{
    if (space->fs.kind != FS_MEMORY)
        return 0;
    uint64_t granted = slurm_memory_bytes(), available = memory_available_bytes();
    uint64_t bytes = MIN_OF(granted, available);
    space->memory_bytes = bytes - bytes / MEMORY_RESERVE_SHARE;
    return bytes - space->memory_bytes;
}

int free_space_measure(const char *dir, struct free_space *out, struct error *err)
{
    int rc = free_space_measure_fs(dir, out, err);
    if (!rc)
        free_space_count_memory(out);
    return rc;
}

bool free_space_ran_out(const struct error *err)
{
    return err->sys == ENOSPC || err->sys == EDQUOT;
}

uint64_t free_space_memory_cost(const struct source_size *size)
{
    if (size->inodes > (UINT64_MAX - size->bytes) / KERNEL_BYTES_PER_INODE)
        return UINT64_MAX;
    return size->bytes + size->inodes * KERNEL_BYTES_PER_INODE;
}

enum shortage free_space_judge(const struct free_space *space, const struct source_size *need)
{
    if (free_space_memory_cost(need) > space->memory_bytes)
        return SHORT_OF_MEMORY;
    if (need->bytes > space->fs.free_bytes)
        return SHORT_OF_BYTES;
    return need->inodes > space->fs.free_inodes ? SHORT_OF_INODES : SHORT_OF_NOTHING;
}

struct free_space_text free_space_describe(const struct free_space *space,
                                           const struct source_size *need)
{
    struct free_space_text out;
    const char *at_least = need->exact ? "" : "at least ";
    switch (free_space_judge(space, need)) {
    case SHORT_OF_NOTHING:
        snprintf(out.text, sizeof out.text, "%s free%s",
                 text_size(MIN_OF(space->fs.free_bytes, space->memory_bytes)).text,
                 space->fs.kind == FS_MEMORY ? ", out of the job's memory" : "");
        break;
    case SHORT_OF_BYTES:
        snprintf(out.text, sizeof out.text, "the data needs %s%s, and %s is free", at_least,
                 text_size(need->bytes).text, text_size(space->fs.free_bytes).text);
        break;
    case SHORT_OF_INODES:
        snprintf(out.text, sizeof out.text, "the data needs %s%s inodes, and %s are free", at_least,
                 text_count(need->inodes).text, text_count(space->fs.free_inodes).text);
        break;
    case SHORT_OF_MEMORY:
        snprintf(out.text, sizeof out.text,
                 "the data needs %s%s of memory there, and the job can spare %s", at_least,
                 text_size(free_space_memory_cost(need)).text, text_size(space->memory_bytes).text);
        break;
    }
    return out;
}

static void check_memory(void *context)
{
    struct memory_guard *guard = context;
    const struct fs_info *before = &guard->start->fs;
    struct fs_info now;
    if (platform_fs_info(guard->fd, &now))
        return;
    struct source_size taken = {
        .bytes = before->free_bytes - MIN_OF(before->free_bytes, now.free_bytes),
        .inodes = before->free_inodes - MIN_OF(before->free_inodes, now.free_inodes),
    };
    if (free_space_memory_cost(&taken) > guard->start->memory_bytes)
        *guard->cancel = guard->stepped_in = true;
}

int memory_guard_start(struct memory_guard *guard, const char *dir, const struct free_space *space,
                       const struct source_size *need, atomic_bool *cancel, struct error *err)
{
    if (need->exact || space->memory_bytes >= space->fs.free_bytes)
        return 0;
    *guard = (struct memory_guard){.start = space, .cancel = cancel};
    if ((guard->fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_sys(err, errno, "cannot open %s", dir);
    return ticker_start(&guard->ticker, check_memory, guard, GUARD_PAUSE_MS, err);
}

bool memory_guard_stop(struct memory_guard *guard)
{
    ticker_stop(&guard->ticker);
    if (guard->start) {
        check_memory(guard);
        io_close(&guard->fd);
    }
    return guard->stepped_in;
}
