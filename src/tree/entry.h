/* One file, folder or link of a tree, as the walker and the writer see it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* The names of unfinished files start with one of these and 16 hex digits. The walker never lists
 * them. A partial file is one that a later run can resume. */
#define TREE_TEMP_PREFIX ".hpctmp."
#define TREE_PARTIAL_PREFIX TREE_TEMP_PREFIX "part."

bool tree_is_temp_name(const char *name);
enum entry_type tree_type_of_mode(mode_t mode);

/* No file system replaces a name on condition that it is unchanged. So a finished file first takes
 * this temporary name, its lock, which follows from the name that it is to have and which only one
 * can hold. Its holder checks the old file, and gives the lock up by renaming it onto that. */
struct tree_lock_name {
    char name[sizeof TREE_TEMP_PREFIX + 16];
};

struct tree_lock_name tree_lock_name_for(const char *name);

#define TREE_TARGET_MAX_BYTES 4096 /* of a symlink, with its NUL */

enum entry_type {
    ENTRY_NONE, /* nothing is there */
    ENTRY_FILE,
    ENTRY_DIR,
    ENTRY_SYMLINK,
    ENTRY_OTHER, /* a device, FIFO or socket */
};

struct tree_entry {
    const char *path;   /* a tree path */
    const char *target; /* of a symlink; else NULL */
    uint64_t size;      /* of a file; else 0 */
    int64_t mtime_s;
    int64_t ctime_ns;
    uint64_t device, inode;
    uint32_t mtime_ns; /* the part below a second */
    uint16_t mode;     /* permission bits, 07777 */
    uint8_t type;      /* enum entry_type */
    bool hard_linked;  /* a file with more than one name */
};

/* Fills in everything but `path` and `target`. */
void tree_entry_from_stat(struct tree_entry *entry, const struct stat *st);

/* Whether two looks at one path saw the same thing, untouched in between. Folders always match
 * each other, since their times follow their contents. */
bool tree_entry_unchanged(const struct tree_entry *a, const struct tree_entry *b);
/* The same as far as a rename between the looks lets one tell. */
bool tree_entry_alike(const struct tree_entry *a, const struct tree_entry *b);
