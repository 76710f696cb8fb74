/* Many checkpoints name the folder that they were written to, and few programs mind. Lightning
 * does, by the real path: under another it would leave last.ckpt as it is, so each job would resume
 * from there. */
#pragma once

#include "stage/out/out_slot.h"

/* ERR_REFUSED if the newest checkpoint in `table` was written in this slot of another store. */
int out_lightning_check(const struct out_table *table, const struct out_slot *slot,
                        struct error *err);
