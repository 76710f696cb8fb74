/* Moves content from a catalog or a stream to a sink, on an OpenMP team.
 *
 * Each thread in turn takes a batch of about 1 MiB from a lane, and then loads, checks and delivers
 * it alone. A stream is one lane, decoded by whichever thread is taking from it, so its bytes are
 * still in that core's cache when they are written. A catalog has a lane for each thread, far
 * apart, because creating files in one folder serialises on its lock. */
#pragma once

#include "source/indexed/catalog.h"
#include "source/serial/member_stream.h"
#include "source/transfer/sink.h"

/* The wanted members of a finished table. */
int transfer_catalog(struct catalog *catalog, const struct member_table *table, struct sink *sink,
                     struct error *err);

/* Adds each member to the table, and moves the wanted ones, hard links apart. Under the sink's
 * `keep_going`, damage ends the stream without an error, and sets `*cut`. */
int transfer_stream(struct member_stream *stream, struct member_table *table, struct sink *sink,
                    bool *cut, struct error *err);

/* Reads the same stream again, for the files that stand in for members that were not wanted. */
int transfer_stand_ins(struct member_stream *stream, struct member_table *table, struct sink *sink,
                       struct error *err);

/* The hard links of a finished table, for a sink with `tar_layout`. */
int transfer_links(const struct member_table *table, struct sink *sink, struct error *err);
