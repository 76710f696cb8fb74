/* One job at a time has a destination, so that none resumes from another's checkpoint or rotates it
 * away. The tasks of one Slurm job share the claim.
 *
 * It is a hidden folder in the destination, or beside a pack, with a lock and a note of who holds
 * that. A holder that is proven to have ended is relieved at once, and any other as lock.h says. */
#pragma once

#include "stage/out/out_place.h"
#include "stage/publish/lock.h"

struct out_claim;

/* `signal_ms` tells when a signal last came, if any has. A holder that has had one, or whose
 * command has ended, is waited for; any other is ERR_CONFLICT. */
int out_claim_take(const struct out_place *place, const struct lock_wait *wait,
                   uint64_t (*signal_ms)(int *signal), struct out_claim **out, struct error *err);
/* Tells those who come that it will soon be free. Both take NULL. */
void out_claim_announce_end(struct out_claim *claim);
void out_claim_release(struct out_claim *claim);

/* The claim's folder, and the tree path of a folder in it that only the user of `key` in this run
 * of the job writes in. */
struct own_path out_claim_folder(const struct out_place *place);
struct own_path out_claim_hideout(const struct out_place *place, const char *key);
