/* A zip's central directory, zip64 included. We read it ourselves because libarchive's reader
 * serves one thread only, and changes or loses names depending on the locale. */
#pragma once

#include "archive/input_window.h"
#include "archive/member.h"
#include "base/arena.h"

#define ZIP_METHOD_STORED 0

struct zip_entry {
    const char *path; /* as stored, unless a further field has it in UTF-8 */
    uint64_t offset;  /* of its local header */
    uint64_t packed_bytes, size;
    int64_t stamp; /* see zip_entry_mtime_s */
    uint32_t crc;
    uint32_t name_hash; /* of the name as stored, which the local header must repeat */
    uint16_t method, mode;
    uint8_t type; /* enum member_type */
    bool encrypted, is_dos_time, is_utf8, from_windows;
};

/* The entries are in the order of their offsets, and do not overlap. */
struct zip_directory {
    struct zip_entry *entries;
    size_t count, cap;
    struct arena strings;
    /* mktime is slow, and most members share their hour. */
    uint32_t hour;
    int64_t hour_s;
};

bool zip_directory_exists(const struct input *input);
/* The number that the directory gives its own volume, which is 0 unless the zip is spanned. */
uint64_t zip_directory_last_volume(const struct input *input);
/* A spanned zip's volumes are the input's parts. Zero-initialise `out`, and free it after a failure
 * too. */
int zip_directory_load(const struct input *input, struct zip_directory *out, struct error *err);
void zip_directory_free(struct zip_directory *directory);

int64_t zip_entry_mtime_s(struct zip_directory *directory, const struct zip_entry *entry);

/* Checks the entry's local header, and gives the offset of its packed bytes. */
int zip_entry_locate(const struct zip_entry *entry, const struct input *input,
                     struct input_window *window, uint64_t *out, struct error *err);
