/* The lock for file systems where flock cannot be trusted: see lock.h.
 *
 * Renaming a folder onto another that is not empty fails, which picks one winner. Removing
 * the owner's file by its unique name breaks that lock and can never break a later one. */
#pragma once

#include "base/error.h"

#define LOCK_FOLDER_SUFFIX ".d"

struct lock_folder;

/* The lock is the folder `path` + LOCK_FOLDER_SUFFIX. */
int lock_folder_new(const char *path, long silence_ms, struct lock_folder **out, struct error *err);
/* One attempt. An owner that is dead, or silent over attempts that span `silence_ms`, loses it. */
int lock_folder_try(struct lock_folder *lock, bool *won, struct error *err);
long lock_folder_rival_silence_ms(const struct lock_folder *lock);
bool lock_folder_still_ours(const struct lock_folder *lock);
/* Gives it up, if it was won. */
void lock_folder_free(struct lock_folder *lock);
