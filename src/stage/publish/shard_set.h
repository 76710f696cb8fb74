/* Several sources that are staged as one: a staged_source with `shards`. They are extracted in
 * parallel, each into a folder of its own, and folded into one tree in the order given. */
#pragma once

#include "base/cursor.h"
#include "stage/publish/staged_source.h"

/* As staged_source_open, staged_source_measure and staged_source_extract, which call them. */
int shard_set_open(struct staged_source *set, struct error *err);
int shard_set_measure(struct staged_source *set, struct error *err);
int shard_set_extract(struct staged_source *set, const char *dir, const char *shown,
                      struct written_files *written, struct error *err);

/* Each shard's own `result`, for a receipt. Taking them returns false if they do not fit. */
void shard_set_put_results(const struct staged_source *set, struct buf *out);
bool shard_set_take_results(struct staged_source *set, struct cursor in);
