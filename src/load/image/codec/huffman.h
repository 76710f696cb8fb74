/* The Huffman decoding of a sequential JPEG scan (ITU T.81, F.2.2), which is over half of the time
 * that libjpeg needs for a cropped photograph.
 *
 * The scan is first copied without its stuffed bytes and padded with zeros, so that the loop reads
 * whole words and tests for no marker and no end; an overrun is looked for after each MCU. The next
 * 11 bits index a table that gives a code's length, its run of zeros and its value's mask at once,
 * and only the rare longer codes are searched for. That leaves hardly a branch to mispredict.
 * Blocks outside the crop are passed over without working out their values. */
#pragma once

#include "base/buf.h"

enum {
    HUFFMAN_LONGEST_BITS = 16,
    HUFFMAN_LOOKUP_BITS = 11,
    HUFFMAN_BLOCKS_UNCHECKED = 10, /* how many may be read between calls to huffman_overran */
};

/* What a code stands for: `zeros` coefficients to pass over, then the value of one. */
struct huffman_symbol {
    uint8_t bits; /* of the code and the value together */
    uint8_t zeros;
    uint16_t value_mask;
};

/* Zero-initialise it. */
struct huffman_table {
    struct huffman_symbol lookup[1 << HUFFMAN_LOOKUP_BITS]; /* all zero for the longer codes */
    uint8_t counts[HUFFMAN_LONGEST_BITS + 1];               /* of the codes of each length */
    uint8_t values[256];
    unsigned short_codes, first_long_code; /* where `lookup` leaves off */
};

/* From the lists of a DHT segment, which must be those of a valid prefix code. Files mostly share
 * their tables, and then this costs nothing. */
void huffman_table_set(struct huffman_table *table, const uint8_t counts[HUFFMAN_LONGEST_BITS + 1],
                       const uint8_t values[256]);

struct huffman_bits {
    const uint8_t *next;
    uint64_t ahead; /* from the top bit down */
    unsigned count; /* of those that came from before `next` */
};

/* Zero-initialise it, and free its `memory`. */
struct huffman_scan {
    struct huffman_bits bits;
    struct buf memory;
};

/* Starts on the coded data at `data`, which ends at the first marker. */
int huffman_start(struct huffman_scan *scan, const uint8_t *data, size_t bytes, struct error *err);

/* Writes the next block's coefficients into a zeroed `block`, in natural order, and updates the
 * component's `dc_before`. With NULL it only passes over them. Returns false if the data is
 * invalid. */
bool huffman_read_block(struct huffman_scan *scan, const struct huffman_table *dc,
                        const struct huffman_table *ac, uint16_t *dc_before, int16_t *block);

/* Whether more has been read than there was. */
bool huffman_overran(const struct huffman_scan *scan);
