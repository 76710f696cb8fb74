/* How the commands describe an archive and their work on it. */
#pragma once

#include "archive/pack/pack_reader.h"
#include "cli/json.h"

struct summary_text {
    char text[64];
};

/* 32 hex digits, as xxhsum prints a 128-bit hash. */
struct summary_text summary_identity(struct hash128 identity);

/* Says how much macOS metadata was left out, if any was. */
void summary_mac_files(struct report *report, uint64_t count);

/* Starts a JSON object, and leaves it open. `pack` is NULL for other kinds of archive. */
void summary_json(struct json *json, const char *path, const char *kind,
                  const struct pack_totals *totals, const struct pack_info *pack);
