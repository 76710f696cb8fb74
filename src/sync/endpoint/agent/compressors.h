/* Compresses messages as hard as the link has time for. The wires of one process share a compressor
 * for each CPU, and what is known of the link. Any thread may use them. */
#pragma once

#include "base/buf.h"

struct compressors;

/* The strong levels are given up once the process has used `cpu_budget_s` of CPU time, or a tenth
 * of what `ulimit -t` allows. */
int compressors_new(int cpus, uint64_t cpu_budget_s, struct compressors **out, struct error *err);
void compressors_free(struct compressors *compressors);

/* Fills the empty `out`, unless that would save next to nothing. */
bool compressors_pack(struct compressors *compressors, const struct buf *message, struct buf *out);

/* So many bytes are about to be written; or have reached the other end. */
void compressors_note_sent(struct compressors *compressors, size_t bytes);
void compressors_note_confirmed(struct compressors *compressors, size_t bytes);
