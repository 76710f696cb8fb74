/* Compresses messages as hard as the link has time for. The wires of one process share a compressor
 * for each CPU, and what is known of the link. Any thread may use them. */
#pragma once

#include "base/buf.h"
#include "sync/endpoint/agent/link_gauge.h"

struct compressors;

/* The strong levels are given up once the process has used a tenth of the CPU time that it may. On
 * a `login_node` the strongest are never used. */
int compressors_new(int cpus, bool login_node, struct compressors **out, struct error *err);
void compressors_free(struct compressors *compressors);

/* Fills the empty `out`, unless that would save next to nothing. */
bool compressors_pack(struct compressors *compressors, const struct buf *message, struct buf *out);

/* A thread begins or ends a read or a write of a wire. */
void compressors_note_waiting(struct compressors *compressors, bool begins);
/* So many bytes are about to be written; or have reached the other end. */
void compressors_note_sent(struct compressors *compressors, size_t bytes);
void compressors_note_confirmed(struct compressors *compressors, size_t bytes);
struct link_gauge compressors_gauge(struct compressors *compressors);
