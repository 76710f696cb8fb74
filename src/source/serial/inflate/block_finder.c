#include "source/serial/inflate/block_finder.h"

#include "base/buf.h"

#define STEP_BITS 40
#define BYTE_STARTS UINT64_C(0x0101010101)

/* Whether the lengths that start a dynamic header make a complete code, as a true one's do. */
static bool has_header_code(const uint8_t *data, size_t bit)
{
    /* The share that two lengths take of a code, in 128ths. */
#define SHARE(length) ((length) ? 128 >> (length) : 0)
#define ROW(n)                                                                         \
    SHARE(n), SHARE(n) + 64, SHARE(n) + 32, SHARE(n) + 16, SHARE(n) + 8, SHARE(n) + 4, \
        SHARE(n) + 2, SHARE(n) + 1
    static const uint8_t shares[64] = {ROW(0), ROW(1), ROW(2), ROW(3),
                                       ROW(4), ROW(5), ROW(6), ROW(7)};
    unsigned count = 4 + (bit_reader_load(data + (bit + 13) / 8) >> (bit + 13) % 8 & 15), sum = 0;
    uint64_t lengths =
        bit_reader_low(bit_reader_load(data + (bit + 17) / 8) >> (bit + 17) % 8, 3 * count);
#pragma GCC unroll 10
    for (unsigned shift = 0; shift < 60; shift += 6)
        sum += shares[lengths >> shift & 63];
    return sum == 128;
}

/* Bit N of the result: bits N to N + 7 are all set. */
static uint64_t runs_of_8(uint64_t word)
{
    word &= word >> 1;
    word &= word >> 2;
    return word & word >> 4;
}

/* Judges STEP_BITS places at once, by what their first bits must be. */
size_t block_finder_next(const struct bit_reader *in, size_t end_bit)
{
    for (size_t base = in->at / 8 * 8; base < end_bit; base += STEP_BITS) {
        uint64_t word = bit_reader_load(in->data + base / 8), two_zeros = ~(word | word >> 1);
        /* Counts of 30 and 31 have their four upper bits set. */
        uint64_t four_ones = word & word >> 1 & word >> 2 & word >> 3;
        uint64_t dynamic = two_zeros & word >> 2 & ~(four_ones >> 4) & ~(four_ones >> 9);
        /* Three zeros end a byte, and a length and its complement follow. */
        uint64_t after = bit_reader_load(in->data + base / 8 + 1);
        uint64_t differ = runs_of_8(after ^ after >> 16);
        uint64_t stored = (differ & differ >> 8 & BYTE_STARTS) << 5 & two_zeros & ~word >> 2;
        uint64_t member = runs_of_8(word ^ ~(0x1F * BYTE_STARTS)) &
                          runs_of_8(word >> 8 ^ ~(0x8B * BYTE_STARTS)) &
                          runs_of_8(word >> 16 ^ ~(0x08 * BYTE_STARTS)) & BYTE_STARTS;

        uint64_t sure = stored | member;
        for (uint64_t left = bit_reader_low(dynamic | sure, STEP_BITS); left; left &= left - 1) {
            size_t bit = base + (size_t)__builtin_ctzll(left);
            if ((has_header_code(in->data, bit) || sure & left & -left) && bit >= in->at)
                return MIN_OF(bit, end_bit);
        }
    }
    return end_bit;
}

size_t block_finder_name(const struct bit_reader *in, bool *findable)
{
    uint64_t word = bit_reader_peek(in);
    unsigned padding_bits = -(in->at + 3) % 8;
    bool stored = !bit_reader_low(word, 3 + padding_bits);
    *findable = stored || (word & 7) == 4;
    return in->at + (stored ? padding_bits : 0);
}
