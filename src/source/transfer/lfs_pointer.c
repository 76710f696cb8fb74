#include "source/transfer/lfs_pointer.h"

#include <string.h>

/* As Git LFS's docs/spec.md has them. */
#define FIRST_LINE "version https://git-lfs.github.com/spec/v1"
#define POINTER_LIMIT_BYTES 1024

bool lfs_pointer_is(const uint8_t *data, size_t bytes)
{
    return bytes > strlen(FIRST_LINE) && bytes < POINTER_LIMIT_BYTES &&
           !memcmp(data, FIRST_LINE, strlen(FIRST_LINE));
}

int lfs_pointer_check(struct lfs_guard *guard, const struct member_chunk *chunk, struct error *err)
{
    const struct read_settings *settings = guard->settings;
    if (chunk->offset || !lfs_pointer_is(chunk->data, chunk->bytes) ||
        settings->options->keep_lfs_pointers)
        return 0;
    const char *path = member_row_source_path(chunk->row);
    if (guard->from_pack) {
        if (!atomic_exchange(&guard->warned, true))
            progress_notice(settings->progress, NOTICE_WARNING,
                            "%s holds Git LFS pointers in place of data, such as %s",
                            settings->name, path);
        return 0;
    }
    error_record(err, ERR_REFUSED, 0, "%s is a Git LFS pointer, not the data that it stands for",
                 path);
    error_hint(err,
               LFS_POINTER_REMEDY "; if you do not need it, add --exclude or --keep-lfs-pointers");
    return ERR_REFUSED;
}
