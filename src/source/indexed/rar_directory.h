/* The members of a RAR 4 or RAR 5, from the headers of all its volumes.
 *
 * We read those ourselves because libarchive takes a RAR that is cut between members for whole,
 * gives encrypted and repeated files the wrong content, and changes names with the locale. */
#pragma once

#include "archive/input.h"
#include "archive/member.h"
#include "base/arena.h"
#include "source/indexed/blake2sp.h"

#define RAR_MAGIC "Rar!\x1A\x07"

/* A member has one in each volume that it touches. */
struct rar_extent {
    uint64_t offset, bytes;
};

struct rar_entry {
    struct member member; /* names are as stored; a symlink without a target has it as content */
    uint64_t packed_bytes;
    size_t first_extent, extent_count;
    const uint8_t *blake2; /* or NULL */
    uint32_t crc;
    uint8_t method;     /* 0 for stored */
    uint8_t window_log; /* of a RAR 5: its dictionary has 128 KiB << this */
    bool has_crc, is_utf8, from_windows;
    bool solid;              /* it needs what earlier members decoded to */
    bool is_old_version;     /* of a file that a later member has too */
    const char *unsupported; /* why we cannot read its content, as in "is encrypted"; or NULL */
};

struct rar_directory {
    int version; /* 4 or 5 */
    struct rar_entry *entries;
    size_t count, cap;
    struct rar_extent *extents;
    size_t extent_count, extent_cap;
    struct arena strings;
};

/* The input is the volumes end to end. Zero-initialise `out`, and free it after a failure too. */
int rar_directory_load(const struct input *input, struct rar_directory *out, struct error *err);
void rar_directory_free(struct rar_directory *directory);

/* Whether the input starts a volume other than the first. */
bool rar_is_later_volume(const struct input *input);
