/* Decompresses a RAR's members through libarchive, which is shown an archive made for the purpose:
 * one volume, with plain headers before the packed bytes of only the members that it needs. */
#pragma once

#include "source/indexed/rar_directory.h"
#include "source/serial/bridge.h"

#define RAR4_WINDOW_BYTES (4 << 20)

/* Zero-initialise it. It must not move. */
struct rar_unpacker {
    struct bridge bridge;
    size_t next, end;     /* the entries that libarchive has still to come to */
    const uint8_t *block; /* what it has decoded and we have not taken */
    size_t block_bytes;
    uint64_t left;        /* of the current entry */
    size_t lead_bytes;    /* zeros that it decodes before a RAR 4 entry */
    bool has_short_block; /* which shows that a filter has been at work */
};

/* How far an entry's packed bytes have been read. Zero-initialise it. */
struct rar_position {
    size_t extent;
    uint64_t offset;
};

/* Reads exactly `bytes` of an entry's packed bytes, which must have that many left. */
int rar_read_packed(const struct input *input, const struct rar_directory *directory,
                    const struct rar_entry *entry, struct rar_position *position, uint8_t *data,
                    size_t bytes, struct error *err);

/* Goes to the start of entry `number`, which has compressed bytes. In a solid archive that decodes
 * those before it. */
int rar_unpacker_begin(struct rar_unpacker *unpacker, const struct read_settings *settings,
                       const struct input *input, const struct rar_directory *directory,
                       size_t number, struct error *err);
/* Gives exactly `bytes`, which NULL `data` skips. Checksums are left to the caller. */
int rar_unpacker_read(struct rar_unpacker *unpacker, uint8_t *data, uint64_t bytes,
                      struct error *err);
/* Mends the chunk of RAR 4 entry `number` that `unpacker` has just given, which must start at a
 * multiple of the window. It reads on in `second`, which is for this purpose alone. */
int rar_unpacker_mend(const struct rar_unpacker *unpacker, struct rar_unpacker *second,
                      size_t number, uint64_t offset, uint8_t *data, struct error *err);
void rar_unpacker_close(struct rar_unpacker *unpacker);
