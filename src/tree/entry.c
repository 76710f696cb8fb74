#include "tree/entry.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/platform.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool tree_is_temp_name(const char *name)
{
    if (name[0] != '.' || !text_starts_with(name, TREE_TEMP_PREFIX))
        return false;
    name += text_starts_with(name, TREE_PARTIAL_PREFIX) ? strlen(TREE_PARTIAL_PREFIX)
                                                        : strlen(TREE_TEMP_PREFIX);
    return strspn(name, "0123456789abcdef") >= 16;
}

struct tree_lock_name tree_lock_name_for(const char *name)
{
    struct tree_lock_name lock;
    snprintf(lock.name, sizeof lock.name, TREE_TEMP_PREFIX "%016" PRIx64,
             hash64(name, strlen(name)));
    return lock;
}

enum entry_type tree_type_of_mode(mode_t mode)
{
    return S_ISREG(mode)   ? ENTRY_FILE
           : S_ISDIR(mode) ? ENTRY_DIR
           : S_ISLNK(mode) ? ENTRY_SYMLINK
                           : ENTRY_OTHER;
}

void tree_entry_from_stat(struct tree_entry *entry, const struct stat *st)
{
    struct timespec mtime = platform_mtime(st), ctime = platform_ctime(st);
    entry->type = tree_type_of_mode(st->st_mode);
    entry->size = entry->type == ENTRY_FILE ? (uint64_t)st->st_size : 0;
    entry->mtime_s = mtime.tv_sec;
    entry->mtime_ns = (uint32_t)mtime.tv_nsec;
    entry->ctime_ns = (int64_t)((uint64_t)ctime.tv_sec * 1000000000 + (uint64_t)ctime.tv_nsec);
    entry->device = (uint64_t)st->st_dev;
    entry->inode = st->st_ino;
    entry->mode = st->st_mode & 07777;
    entry->hard_linked = entry->type == ENTRY_FILE && st->st_nlink > 1;
}

bool tree_entry_unchanged(const struct tree_entry *a, const struct tree_entry *b)
{
    if (a->type != b->type)
        return false;
    if (a->type == ENTRY_NONE || a->type == ENTRY_DIR)
        return true;
    /* The device is left out: it differs between the login nodes of one cluster. */
    return a->inode == b->inode && a->ctime_ns == b->ctime_ns && tree_entry_alike(a, b);
}

/* A rename sets the ctime, and on some FUSE mounts the inode too. */
bool tree_entry_alike(const struct tree_entry *a, const struct tree_entry *b)
{
    return a->type == b->type && a->size == b->size && a->mtime_s == b->mtime_s &&
           a->mtime_ns == b->mtime_ns;
}
