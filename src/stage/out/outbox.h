/* A folder that holds the chosen results still while they travel. It has a second name for each, so
 * the command may rotate or replace them meanwhile; and a copy of those that it writes in place. */
#pragma once

#include "stage/out/out_table.h"
#include "sync/endpoint/listing.h"

/* Fills `box`, which must not exist, with the pending files that have this fate, and lists them
 * with their folders. One that has changed since it was looked at is `missed`, and waits. */
int outbox_fill(const char *box, struct out_table *table, enum out_fate fate, struct listing *out,
                struct error *err);
