#include "stage/publish/free_space.h"

#include "base/text.h"
#include "os/io.h"
#include "os/memory.h"
#include "os/thread.h"
#include "stage/publish/slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#define KERNEL_BYTES_PER_INODE 1024 /* a tmpfs inode and its dentry, which the job pays for */
#define MEMORY_RESERVE_SHARE 10     /* a tenth is left for the extraction and the job itself */
#define GUARD_PAUSE_MS 10

static int open_folder(const char *dir, int *fd, struct error *err)
{
    *fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *fd < 0 ? error_sys(err, errno, "cannot open %s", dir) : 0;
}

int free_space_measure(const char *dir, struct free_space *out, struct error *err)
{
    int fd;
    int rc = open_folder(dir, &fd, err);
    if (!rc && platform_fs_info_for_writing(fd, &out->fs))
        rc = error_sys(err, errno, "cannot tell the free space of %s", dir);
    io_close(&fd);
    if (rc)
        return rc;

    out->memory_bytes = UINT64_MAX;
    if (out->fs.kind == FS_MEMORY) {
        uint64_t granted = slurm_memory_bytes(), available = memory_available_bytes();
        uint64_t bytes = MIN_OF(granted, available);
        out->memory_bytes = bytes - bytes / MEMORY_RESERVE_SHARE;
    }
    return 0;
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

struct memory_guard {
    int fd;
    struct free_space start;
    atomic_bool *cancel;
    pthread_t thread;
    pthread_mutex_t lock; /* guards the two flags */
    pthread_cond_t wake;
    bool stop, stepped_in;
};

static bool memory_is_spent(const struct memory_guard *guard)
{
    const struct fs_info *before = &guard->start.fs;
    struct fs_info now;
    if (platform_fs_info(guard->fd, &now))
        return false;
    struct source_size taken = {
        .bytes = before->free_bytes - MIN_OF(before->free_bytes, now.free_bytes),
        .inodes = before->free_inodes - MIN_OF(before->free_inodes, now.free_inodes),
    };
    return free_space_memory_cost(&taken) > guard->start.memory_bytes;
}

static void *watch(void *context)
{
    struct memory_guard *guard = context;
    pthread_mutex_lock(&guard->lock);
    while (!(guard->stepped_in = memory_is_spent(guard)) && !guard->stop)
        thread_wait_ms(&guard->wake, &guard->lock, GUARD_PAUSE_MS);
    if (guard->stepped_in)
        *guard->cancel = true;
    pthread_mutex_unlock(&guard->lock);
    return NULL;
}

int memory_guard_start(const char *dir, const struct free_space *space,
                       const struct source_size *need, atomic_bool *cancel,
                       struct memory_guard **out, struct error *err)
{
    *out = NULL;
    if (need->exact || space->memory_bytes >= space->fs.free_bytes)
        return 0;

    struct memory_guard *guard = malloc(sizeof *guard);
    if (!guard)
        return error_set(err, ERR_NOMEM, "cannot watch %s", dir);
    *guard = (struct memory_guard){.start = *space,
                                   .cancel = cancel,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .wake = PTHREAD_COND_INITIALIZER};
    int rc = open_folder(dir, &guard->fd, err);
    if (!rc)
        rc = thread_start(&guard->thread, watch, guard, err);
    if (rc) {
        io_close(&guard->fd);
        free(guard);
        return rc;
    }
    *out = guard;
    return 0;
}

bool memory_guard_stop(struct memory_guard *guard)
{
    if (!guard)
        return false;
    pthread_mutex_lock(&guard->lock);
    guard->stop = true;
    pthread_cond_signal(&guard->wake);
    pthread_mutex_unlock(&guard->lock);
    pthread_join(guard->thread, NULL);

    bool stepped_in = guard->stepped_in;
    io_close(&guard->fd);
    free(guard);
    return stepped_in;
}
