/* The tables that turn the next bits of a deflate block into symbols. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    HUFFMAN_LONGEST_BITS = 15,
    HUFFMAN_MAIN_SYMBOLS = 288, /* literals, the end of the block, and lengths */
    HUFFMAN_DISTANCE_SYMBOLS = 32,
    HUFFMAN_HEADER_SYMBOLS = 19,
    HUFFMAN_END_SYMBOL = 256,

    /* A table is indexed by this many bits. Longer codes go on in subtables that follow it, each of
     * which holds at least two. */
    HUFFMAN_MAIN_BITS = 11,
    HUFFMAN_DISTANCE_BITS = 8,
    HUFFMAN_HEADER_BITS = 7,
};

#define HUFFMAN_ENTRIES(bits, symbols) \
    ((1 << (bits)) + ((symbols) / 2 << (HUFFMAN_LONGEST_BITS - (bits))))

/* An entry has four bytes. The lowest has the two flags, and the count of bits that it uses up:
 *
 *                   byte 1          byte 2            byte 3
 *     main          a literal       0 to 2 literals   the second literal, or a match's length - 3
 *     distance      its code's bits the least distance, in both
 *     header                                          the symbol
 *     HUFFMAN_RARE  bits to come    enum huffman_rare a length - 3; or from bit 19 up, a subtable
 *
 * So one entry may stand for two literals, or a literal and a match, which spares the decoder a
 * step and the processor a branch that it cannot predict. */
#define HUFFMAN_MATCH 0x40u
#define HUFFMAN_RARE 0x80u

enum huffman_rare {
    HUFFMAN_INVALID,
    HUFFMAN_SUBTABLE,
    HUFFMAN_LENGTH,      /* whose extra bits did not fit in the index */
    HUFFMAN_LONG_LENGTH, /* Deflate64's, of up to 65,538 */
    HUFFMAN_END,
};

#define HUFFMAN_USED_BITS(entry) ((entry)&63)
#define HUFFMAN_BYTE_1(entry) ((uint8_t)((entry) >> 8))
#define HUFFMAN_BYTE_2(entry) ((uint8_t)((entry) >> 16))
#define HUFFMAN_BYTE_3(entry) ((entry) >> 24)
#define HUFFMAN_RARE_KIND(entry) ((entry) >> 16 & 7)
#define HUFFMAN_SUBTABLE_AT(entry) ((entry) >> 19)

struct huffman_tables {
    uint32_t main[HUFFMAN_ENTRIES(HUFFMAN_MAIN_BITS, HUFFMAN_MAIN_SYMBOLS)];
    uint32_t distance[HUFFMAN_ENTRIES(HUFFMAN_DISTANCE_BITS, HUFFMAN_DISTANCE_SYMBOLS)];
};

/* These take the length of each symbol's code, and return false for the sets that zlib refuses.
 * In `lengths`, those of the distances follow the main ones. `pairs` is worth its time unless the
 * block is short. */
bool huffman_build_header(uint32_t table[1 << HUFFMAN_HEADER_BITS], const uint8_t *lengths);
bool huffman_build(struct huffman_tables *tables, const uint8_t *lengths, unsigned main_count,
                   unsigned distance_count, bool deflate64, bool pairs);
