/* Sends one file in spans, which any number of threads and streams may carry at once. */
#pragma once

#include "sync/engine/run.h"

struct large_file;

/* Whether it pays, and is possible, to send only what the destination lacks. */
bool large_file_can_compare(const struct run *run);

int large_file_new(struct run *run, struct row *row, struct large_file **out, struct error *err);
/* Hands out the next span, and returns whether more remain. For one thread at a time. */
bool large_file_deal(struct large_file *large, uint64_t *offset);
/* Each span that was dealt must be sent. The thread that ends the last one puts the file in
 * place and frees `large`. An error that ends the sync goes to run->fatal. */
void large_file_send_span(struct large_file *large, uint64_t offset);
/* For a file whose spans were not all dealt. Its partial file stays, for the next run. */
void large_file_free(struct large_file *large);
