#include "os/memory.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_LIMIT_BYTES (1 << 20)

/* What the two versions of control groups call things. */
struct dialect {
    const char *mount, *limit_file;
    const char *held[2]; /* lines of memory.stat: process memory, and tmpfs files */
};

static const struct dialect VERSION_1 = {
    "/memory", "memory.limit_in_bytes", {"total_rss ", "total_shmem "}};
static const struct dialect VERSION_2 = {"", "memory.max", {"anon ", "shmem "}};

static char *read_text(const char *dir, const char *name, struct buf *file)
{
    struct error ignored;
    char *path = text_format("%s/%s", dir, name);
    bool read = path && !io_read_file(AT_FDCWD, path, TEXT_LIMIT_BYTES, file, &ignored);
    free(path);
    return read ? buf_text(file) : NULL;
}

/* The number after `key` on the first line that starts so; else `otherwise`. */
static uint64_t read_number(const char *dir, const char *name, const char *key, uint64_t otherwise)
{
    struct buf file = {0};
    uint64_t number = otherwise;
    char *rest = read_text(dir, name, &file);
    for (char *line; rest && (line = text_next_line(&rest));) {
        if (!text_starts_with(line, key))
            continue;
        char *start = line + strlen(key), *end;
        uint64_t value = strtoull(start, &end, 10);
        if (end > start)
            number = value;
        break;
    }
    buf_free(&file);
    return number;
}

static uint64_t left_in_group(const char *dir, const struct dialect *dialect)
{
    uint64_t left = read_number(dir, dialect->limit_file, "", UINT64_MAX);
    for (size_t i = 0; left != UINT64_MAX && i < COUNT_OF(dialect->held); i++) {
        uint64_t held = read_number(dir, "memory.stat", dialect->held[i], 0);
        left -= MIN_OF(left, held);
    }
    return left;
}

/* Slurm sets its limits on the job and the step, above the group of the task itself. */
static uint64_t left_in_groups(const char *cgroup_dir, char *group, const struct dialect *dialect)
{
    uint64_t least = UINT64_MAX;
    for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
        *cut = '\0';
        char *dir = text_format("%s%s%s", cgroup_dir, dialect->mount, group);
        uint64_t left = dir ? left_in_group(dir, dialect) : UINT64_MAX;
        least = MIN_OF(least, left);
        free(dir);
    }
    return least;
}

uint64_t memory_available_bytes_in(const char *proc_dir, const char *cgroup_dir)
{
    uint64_t kib = read_number(proc_dir, "meminfo", "MemAvailable:", UINT64_MAX);
    uint64_t least = kib > UINT64_MAX / 1024 ? UINT64_MAX : kib * 1024;

    struct buf file = {0};
    char *rest = read_text(proc_dir, "self/cgroup", &file);
    for (char *line; rest && (line = text_next_line(&rest));) {
        char *controllers = strchr(line, ':');
        uint64_t left = UINT64_MAX;
        if (controllers && text_starts_with(controllers, "::"))
            left = left_in_groups(cgroup_dir, controllers + strlen("::"), &VERSION_2);
        else if (controllers && text_starts_with(controllers, ":memory:"))
            left = left_in_groups(cgroup_dir, controllers + strlen(":memory:"), &VERSION_1);
        least = MIN_OF(least, left);
    }
    buf_free(&file);
    return least;
}

uint64_t memory_available_bytes(void)
{
#ifdef PLATFORM_LINUX
    return memory_available_bytes_in("/proc", "/sys/fs/cgroup");
#else
    return UINT64_MAX;
#endif
}
