/* Deflate's bits, lowest first. Past the end it gives zeros, so one check afterwards is enough. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bit_reader {
    const uint8_t *data;
    size_t bytes;
    size_t at; /* in bits */
};

static inline uint64_t bit_reader_load(const uint8_t *data)
{
    uint64_t word;
    memcpy(&word, data, sizeof word);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word;
}

static inline uint64_t bit_reader_low(uint64_t word, unsigned count)
{
    return word & ((UINT64_C(1) << count) - 1);
}

/* The next 57 bits at least. */
static inline uint64_t bit_reader_peek(const struct bit_reader *in)
{
    size_t byte = in->at / 8;
    if (byte + 8 <= in->bytes)
        return bit_reader_load(in->data + byte) >> in->at % 8;
    uint64_t word = 0;
    for (size_t i = byte; i < in->bytes; i++)
        word |= (uint64_t)in->data[i] << 8 * (i - byte);
    return word >> in->at % 8;
}

static inline unsigned bit_reader_take(struct bit_reader *in, unsigned count)
{
    unsigned value = (unsigned)bit_reader_low(bit_reader_peek(in), count);
    in->at += count;
    return value;
}

static inline bool bit_reader_overran(const struct bit_reader *in)
{
    return in->at > 8 * in->bytes;
}
