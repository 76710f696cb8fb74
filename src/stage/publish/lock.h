/* A lock between processes that no killed or stopped holder leaves stuck, on any file system.
 *
 * On a local one it is flock on a file. Lustre may refuse flock, or (mounted with localflock) grant
 * it to every node at once, so on all others it is a folder that is renamed into
 * place and holds one file, whose name says who owns it. The mtime of either file beats. */
#pragma once

#include "base/progress.h"

#include <sys/types.h>

/* A waiter breaks the lock after this long without a beat. */
#define LOCK_SILENCE_MS 60000

struct lock;

struct lock_wait {
    const atomic_bool *cancel;
    struct progress *progress;
    const char *what; /* for the notice that we are waiting */
};

/* Takes the lock at `path`, and uses other names that start so. Without `wait`, *out is NULL if
 * another process has it. */
int lock_take(const char *path, const struct lock_wait *wait, struct lock **out, struct error *err);

/* Whether a process of `user` holds the lock, or was killed while holding it. */
bool lock_has_trace(const char *path, uid_t user);

/* Fails if this process was stopped for so long that another broke the lock. Ask before each
 * step that removes or replaces something. */
int lock_confirm(const struct lock *lock, struct error *err);
/* Whether that is what failed. The work can then start again. */
bool lock_was_lost(const struct error *err);

/* Both take NULL. The second leaves the lock's file, so taking it again needs no free inode. */
void lock_release(struct lock *lock);
void lock_release_and_keep(struct lock *lock);
