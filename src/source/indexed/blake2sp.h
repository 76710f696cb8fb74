/* BLAKE2sp, which a RAR 5 may have in place of a CRC. libarchive leaves it unchecked for members
 * that are stored, as JPEGs are. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define BLAKE2SP_BYTES 32
#define BLAKE2SP_LEAVES 8

struct blake2s_node {
    uint32_t hash[8];
    uint64_t bytes;
    uint8_t block[64]; /* the last, which is held back in case that it is final */
};

struct blake2sp {
    struct blake2s_node leaves[BLAKE2SP_LEAVES];
    uint64_t bytes;
};

void blake2sp_begin(struct blake2sp *state);
void blake2sp_add(struct blake2sp *state, const uint8_t *data, size_t bytes);
void blake2sp_end(struct blake2sp *state, uint8_t out[BLAKE2SP_BYTES]);
