#include "source/indexed/file_version.h"

#include "base/hash.h"

enum {
    KERNEL_TICK_MS = 10
};

uint64_t file_version(const struct tree_entry *file)
{
    uint64_t state[] = {file->size, (uint64_t)file->mtime_s, file->mtime_ns};
    return hash64(state, sizeof state);
}

uint64_t file_version_of_stat(const struct stat *st)
{
    struct tree_entry file;
    tree_entry_from_stat(&file, st);
    return file_version(&file);
}

long file_version_unsettled_ms(const struct tree_entry *file, struct timespec now)
{
    if (file->mtime_s > now.tv_sec || file->mtime_s < now.tv_sec - 1)
        return 0;
    long age_ms =
        (long)(now.tv_sec - file->mtime_s) * 1000 + (now.tv_nsec - (long)file->mtime_ns) / 1000000;
    long tick_ms = KERNEL_TICK_MS + (file->mtime_ns ? 0 : 1000);
    return age_ms >= 0 && age_ms < tick_ms ? tick_ms - age_ms : 0;
}

int file_version_conflict(const char *dir, const char *path, struct error *err)
{
    error_record(err, ERR_CONFLICT, 0, "%s%s%s changed while it was being read", dir ? dir : "",
                 dir ? "/" : "", path);
    error_hint(err, "try again once nothing writes to it");
    return ERR_CONFLICT;
}
