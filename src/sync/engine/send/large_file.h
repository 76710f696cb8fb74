/* Sends one file in pieces, which any number of threads and streams may carry at once. */
#ifndef HPC_LARGE_FILE_H
#define HPC_LARGE_FILE_H

#include "sync/engine/run.h"

struct large;

/* Whether it pays, and is possible, to send only what the destination lacks. */
bool large_can_compare(const struct run *run);

int large_new(struct run *run, struct row *row, struct large **out, struct error *err);
/* Hands out the next piece, and returns whether more remain. For one thread at a time. */
bool large_deal(struct large *large, uint64_t *offset);
/* Each piece that was dealt must be sent. The thread that ends the last one puts the file in
 * place and frees `large`. An error that ends the sync goes to run->fatal. */
void large_send_piece(struct large *large, uint64_t offset);
/* For a file whose pieces were not all dealt. Its partial file stays, for the next run. */
void large_free(struct large *large);

#endif
