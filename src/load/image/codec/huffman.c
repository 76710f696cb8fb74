#include "load/image/codec/huffman.h"

#include <string.h>

enum {
    BLOCK = 64,
    SIXTEEN_ZEROS = 0xf0,
    /* A code and its value take under four bytes, and reading runs two words ahead. */
    PADDING_BYTES = HUFFMAN_BLOCKS_UNCHECKED * BLOCK * 4 + 16,
};

#define SPECIALISED __attribute__((always_inline)) inline

static const uint8_t zigzag[BLOCK] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

/* The end of a block becomes a run of zeros that reaches past it, which saves a test. */
static struct huffman_symbol symbol_of(unsigned code_bits, uint8_t value)
{
    unsigned value_bits = value & 15;
    bool ends_block = value_bits == 0 && value != SIXTEEN_ZEROS;
    return (struct huffman_symbol){code_bits + value_bits, ends_block ? BLOCK : value >> 4,
                                   (1U << value_bits) - 1};
}

void huffman_table_set(struct huffman_table *table, const uint8_t counts[HUFFMAN_LONGEST_BITS + 1],
                       const uint8_t values[256])
{
    if (memcmp(table->counts, counts, sizeof table->counts) == 0 &&
        memcmp(table->values, values, sizeof table->values) == 0)
        return;
    memcpy(table->counts, counts, sizeof table->counts);
    memcpy(table->values, values, sizeof table->values);

    /* Codes count upward, so each takes the next stretch of the table. */
    size_t at = 0;
    table->short_codes = 0;
    for (unsigned length = 1; length <= HUFFMAN_LOOKUP_BITS; length++) {
        for (unsigned i = 0; i < counts[length]; i++) {
            struct huffman_symbol symbol = symbol_of(length, values[table->short_codes++]);
            for (size_t end = at + (1U << (HUFFMAN_LOOKUP_BITS - length)); at < end; at++)
                table->lookup[at] = symbol;
        }
    }
    table->first_long_code = at << 1;
    memset(table->lookup + at, 0, sizeof table->lookup - at * sizeof *table->lookup);
}

/* Gives all zeros where no code matches. */
static struct huffman_symbol search(const struct huffman_table *table, uint64_t ahead)
{
    unsigned first_code = table->first_long_code, first_value = table->short_codes;
    for (unsigned length = HUFFMAN_LOOKUP_BITS + 1; length <= HUFFMAN_LONGEST_BITS; length++) {
        unsigned rank = (ahead >> (64 - length)) - first_code;
        if (rank < table->counts[length])
            return symbol_of(length, table->values[first_value + rank]);
        first_value += table->counts[length];
        first_code = (first_code + table->counts[length]) << 1;
    }
    return (struct huffman_symbol){0};
}

/* Tops up to at least 56 bits. */
static inline void refill(struct huffman_bits *bits)
{
    uint64_t word;
    memcpy(&word, bits->next, sizeof word);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        word = __builtin_bswap64(word);
    bits->ahead |= word >> bits->count;
    bits->next += (63 - bits->count) / 8;
    bits->count |= 56;
}

int huffman_start(struct huffman_scan *scan, const uint8_t *data, size_t bytes, struct error *err)
{
    struct buf *plain = &scan->memory;
    buf_clear(plain);
    for (const uint8_t *end = data + bytes, *stop; data < end; data = stop + 1) {
        stop = memchr(data, 0xff, end - data);
        buf_put(plain, data, (stop ? stop : end) - data);
        while (stop && stop < end && *stop == 0xff)
            stop++;
        if (!stop || stop == end || *stop != 0)
            break;
        buf_put_u8(plain, 0xff);
    }
    buf_put_zeros(plain, PADDING_BYTES);
    if (plain->failed)
        return error_set(err, ERR_NOMEM, "cannot decode the JPEG image");
    scan->bits = (struct huffman_bits){.next = plain->data};
    refill(&scan->bits);
    return 0;
}

/* A refill leaves all 64 bits ahead valid, which is enough for two symbols of the look-up table and
 * the look-up of a third. So only every other symbol refills, and its look-up does not wait. */
SPECIALISED static bool read_symbol(struct huffman_bits *bits, const struct huffman_table *table,
                                    bool refills, struct huffman_symbol *symbol, int *value)
{
    *symbol = table->lookup[bits->ahead >> (64 - HUFFMAN_LOOKUP_BITS)];
    bool is_long = __builtin_expect(!symbol->bits, 0);
    if (refills || is_long)
        refill(bits);
    if (is_long) {
        *symbol = search(table, bits->ahead);
        if (!symbol->bits)
            return false;
    }
    int mask = symbol->value_mask, raw = (int)(bits->ahead >> (64 - symbol->bits) & mask);
    *value = raw - (mask & -(2 * raw < mask)); /* the lower half stands for negative values */
    bits->ahead <<= symbol->bits;
    bits->count -= symbol->bits;
    if (is_long)
        refill(bits);
    return true;
}

SPECIALISED static bool read_ac(struct huffman_bits *bits, const struct huffman_table *table,
                                bool keeps, int16_t *block)
{
    for (size_t k = 0;;) {
#pragma GCC unroll 2
        for (int turn = 0; turn < 2; turn++) {
            struct huffman_symbol symbol;
            int value;
            if (!read_symbol(bits, table, turn == 1, &symbol, &value))
                return false;
            k += 1 + symbol.zeros;
            if (k >= BLOCK)
                return !symbol.value_mask;
            if (keeps)
                block[zigzag[k]] = (int16_t)value;
            if (k == BLOCK - 1)
                return true;
        }
    }
}

bool huffman_read_block(struct huffman_scan *scan, const struct huffman_table *dc,
                        const struct huffman_table *ac, uint16_t *dc_before, int16_t *block)
{
    struct huffman_bits bits = scan->bits;
    struct huffman_symbol symbol;
    int change;
    if (!read_symbol(&bits, dc, true, &symbol, &change))
        return false;
    *dc_before += change;
    if (block)
        block[0] = (int16_t)*dc_before;
    bool valid = block ? read_ac(&bits, ac, true, block) : read_ac(&bits, ac, false, NULL);
    scan->bits = bits;
    return valid;
}

bool huffman_overran(const struct huffman_scan *scan)
{
    size_t read_bits = 8 * (size_t)(scan->bits.next - scan->memory.data) - scan->bits.count;
    return read_bits > 8 * (scan->memory.len - PADDING_BYTES);
}
