/* Deflate decoding and CRC-32, through ISA-L where we have it, else zlib. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct inflater;

/* With `gzip` it reads one gzip member and checks its CRC and length; else a bare stream. */
struct inflater *inflater_new(bool gzip); /* NULL when memory runs out */
void inflater_restart(struct inflater *inflater);
void inflater_free(struct inflater *inflater);

/* A run advances both ranges, which must be under 4 GiB. */
struct inflation {
    const uint8_t *in;
    size_t in_bytes;
    uint8_t *out;
    size_t out_bytes;
};

enum inflate_result {
    INFLATE_MORE,
    INFLATE_END,
    INFLATE_CORRUPT,
    INFLATE_BAD_CRC,
};

enum inflate_result inflater_run(struct inflater *inflater, struct inflation *io);

uint32_t inflater_crc32(uint32_t crc, const uint8_t *data, size_t bytes);
