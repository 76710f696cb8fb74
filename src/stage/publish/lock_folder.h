/* The lock for file systems where flock cannot be trusted: see lock.h.
 *
 * Renaming a folder onto another that is not empty fails, which picks one winner. Removing
 * the owner's file by its unique name breaks that claim and can never break a later one. */
#ifndef HPC_LOCK_FILE_H
#define HPC_LOCK_FILE_H

#include "base/error.h"

#define CLAIM_SUFFIX ".d"

struct claim;

/* The claim is the folder `path` + CLAIM_SUFFIX. */
int claim_new(const char *path, long silence_ms, struct claim **out, struct error *err);
/* One attempt. An owner that is dead, or silent over attempts that span `silence_ms`, loses it. */
int claim_try(struct claim *claim, bool *won, struct error *err);
long claim_rival_silence_ms(const struct claim *claim);
bool claim_still_ours(const struct claim *claim);
/* Gives it up, if it was won. */
void claim_free(struct claim *claim);

#endif
