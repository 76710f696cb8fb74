#include "os/memory.h"

#include "base/text.h"
#include "os/cgroup.h"
#include "os/io.h"

#include <stdlib.h>
#include <string.h>

/* The number after `key` on the first line that starts so; else `otherwise`. */
static uint64_t read_number(const char *dir, const char *name, const char *key, uint64_t otherwise)
{
    char text[8192], *end;
    io_read_text(text, sizeof text, "%s/%s", dir, name);
    for (char *rest = text, *line; (line = text_next_line(&rest));) {
        if (text_starts_with(line, key)) {
            uint64_t number = strtoull(line + strlen(key), &end, 10);
            return end > line + strlen(key) ? number : otherwise;
        }
    }
    return otherwise;
}

/* The limit, less process memory and tmpfs files. */
static uint64_t left_in_group(const char *dir, bool unified)
{
    uint64_t most =
        read_number(dir, unified ? "memory.max" : "memory.limit_in_bytes", "", UINT64_MAX);
    if (most == UINT64_MAX)
        return most;
    uint64_t held = read_number(dir, "memory.stat", unified ? "anon " : "total_rss ", 0) +
                    read_number(dir, "memory.stat", unified ? "shmem " : "total_shmem ", 0);
    return most - MIN_OF(most, held);
}

uint64_t memory_available_bytes_in(const char *proc_dir, const char *cgroup_dir)
{
    uint64_t kib = read_number(proc_dir, "meminfo", "MemAvailable:", UINT64_MAX);
    uint64_t left = cgroup_least(proc_dir, cgroup_dir, "memory", left_in_group);
    return kib > left / 1024 ? left : kib * 1024;
}

uint64_t memory_available_bytes(void)
{
    return memory_available_bytes_in("/proc", "/sys/fs/cgroup");
}
