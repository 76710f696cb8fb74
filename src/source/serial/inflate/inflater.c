/* RFC 1951. One loop does nearly all of the work, and checks nothing but distances, because it runs
 * only while input and room are ample. A careful step does the rest, one entry at a time. */
#include "source/serial/inflate/inflater.h"

#include "base/buf.h"

#define INLINED static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum {
    COPY_SYMBOLS = 16,
    AMPLE_SYMBOLS = 2 + 258 + 2 * COPY_SYMBOLS,
    MORE_LITERAL_ENTRIES = 3, /* that the bits of one refill are sure to hold */
    AMPLE_INPUT_BYTES = 24,
    PAIRS_WORTH_BYTES = 2048,
    GO_ON = -1, /* beside enum inflate_result */
};

void inflater_restart(struct inflater *inflater, bool deflate64)
{
    inflater->deflate64 = deflate64;
    inflater->in_block = false;
    inflater->literal_count = 0;
    inflater->length = 0;
}

/* ---- Block headers ---- */

static bool read_code_lengths(struct bit_reader *in, uint8_t *lengths, unsigned count)
{
    static const uint8_t order[HUFFMAN_HEADER_SYMBOLS] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                          11, 4,  12, 3, 13, 2, 14, 1, 15};
    uint8_t header_lengths[HUFFMAN_HEADER_SYMBOLS] = {0};
    uint32_t table[1 << HUFFMAN_HEADER_BITS];
    for (unsigned i = 0, given = 4 + bit_reader_take(in, 4); i < given; i++)
        header_lengths[order[i]] = (uint8_t)bit_reader_take(in, 3);
    if (!huffman_build_header(table, header_lengths))
        return false;

    for (unsigned i = 0; i < count;) {
        uint32_t entry = table[bit_reader_low(bit_reader_peek(in), HUFFMAN_HEADER_BITS)];
        unsigned symbol = HUFFMAN_BYTE_3(entry);
        in->at += HUFFMAN_USED_BITS(entry);
        if (symbol < 16) {
            lengths[i++] = (uint8_t)symbol;
            continue;
        }
        unsigned repeats =
            symbol == 18 ? 11 + bit_reader_take(in, 7) : 3 + bit_reader_take(in, symbol - 14);
        if (repeats > count - i || (symbol == 16 && !i))
            return false;
        memset(lengths + i, symbol == 16 ? lengths[i - 1] : 0, repeats);
        i += repeats;
    }
    return true;
}

static bool read_header(struct inflater *self, struct bit_reader *in)
{
    uint8_t lengths[HUFFMAN_MAIN_SYMBOLS + HUFFMAN_DISTANCE_SYMBOLS];
    unsigned main_count = HUFFMAN_MAIN_SYMBOLS, distance_count = HUFFMAN_DISTANCE_SYMBOLS;
    self->is_last = bit_reader_take(in, 1);
    unsigned type = bit_reader_take(in, 2);
    if ((self->is_stored = type == 0)) {
        in->at += -in->at % 8;
        self->length = bit_reader_take(in, 16);
        return (self->length ^ bit_reader_take(in, 16)) == 0xFFFF;
    }
    self->length = 0;
    if (type == 1) {
        memset(lengths, 8, main_count);
        memset(lengths + 144, 9, 256 - 144);
        memset(lengths + 256, 7, 280 - 256);
        memset(lengths + main_count, 5, distance_count);
    } else {
        main_count = 257 + bit_reader_take(in, 5);
        distance_count = 1 + bit_reader_take(in, 5);
        if (type == 3 || main_count > 286 || (distance_count > 30 && !self->deflate64) ||
            !read_code_lengths(in, lengths, main_count + distance_count))
            return false;
    }
    return huffman_build(&self->tables, lengths, main_count, distance_count, self->deflate64,
                         in->bytes > in->at / 8 + PAIRS_WORTH_BYTES);
}

/* ---- The fast loop ---- */

INLINED void put_symbol(uint8_t *out, size_t at, unsigned symbol, size_t width)
{
    if (width == 1)
        out[at] = (uint8_t)symbol;
    else
        ((uint16_t *)(void *)out)[at] = (uint16_t)symbol;
}

/* All is read before any is written, so as many symbols come out right as the two lie apart. */
INLINED void copy_symbols(uint8_t *to, const uint8_t *from, size_t width)
{
    typedef uint8_t vector __attribute__((vector_size(16), aligned(1), may_alias));
    vector first = *(const vector *)from, second = ((const vector *)from)[width - 1];
    *(vector *)to = first;
    if (width == 2)
        ((vector *)to)[1] = second;
}

INLINED void copy_match(uint8_t *out, size_t length, size_t distance, size_t width)
{
    const uint8_t *from = out - distance * width, *end = out + length * width;
    copy_symbols(out, from, width);
    if (UNLIKELY(length > MIN_OF(distance, COPY_SYMBOLS))) {
        /* A short period doubles with each copy. */
        for (; distance < COPY_SYMBOLS && out < end; distance *= 2) {
            copy_symbols(out, from, width);
            out += distance * width;
        }
        for (; out < end; out += COPY_SYMBOLS * width, from += COPY_SYMBOLS * width)
            copy_symbols(out, from, width);
    }
}

/* `word` holds the next 64 bits after a refill, and an entry uses at most 49, which leaves enough
 * to look up the next before refilling. Only the low 6 bits of `count` mean anything. */
struct bit_buffer {
    uint64_t word;
    unsigned count;
    const uint8_t *next;
};

INLINED void refill(struct bit_buffer *in)
{
    in->word |= bit_reader_load(in->next) << in->count % 64;
    in->next += ~in->count / 8 % 8;
    in->count |= 56;
}

INLINED void use_bits(struct bit_buffer *in, uint32_t entry)
{
    in->word >>= HUFFMAN_USED_BITS(entry);
    in->count -= entry;
}

INLINED uint8_t *put_literals(struct bit_buffer *in, uint32_t entry, uint8_t *out, size_t width)
{
    use_bits(in, entry);
    put_symbol(out, 0, HUFFMAN_BYTE_1(entry), width);
    put_symbol(out, 1, HUFFMAN_BYTE_3(entry), width);
    return out + HUFFMAN_BYTE_2(entry) * width;
}

INLINED uint32_t in_subtable(const uint32_t *table, uint32_t entry, uint64_t word)
{
    return table[HUFFMAN_SUBTABLE_AT(entry) + bit_reader_low(word, HUFFMAN_BYTE_1(entry) % 64)];
}

INLINED size_t distance_of(uint32_t entry, uint64_t word)
{
    return (entry >> 16) + (bit_reader_low(word, HUFFMAN_USED_BITS(entry)) >> (entry >> 8) % 64);
}

/* Stops before whatever it leaves to the careful step. Returns false if a distance is wrong. */
INLINED bool decode_amply(const struct huffman_tables *tables, struct inflation *io, size_t width)
{
    uint8_t *const begin = io->out, *out = begin + io->at * width;
    const uint8_t *const out_stop = begin + (io->room - AMPLE_SYMBOLS) * width;
    const uint8_t *const in_stop = io->in.data + io->in.bytes - AMPLE_INPUT_BYTES / 2;
    struct bit_buffer in = {.next = io->in.data + io->in.at / 8};
    refill(&in);
    use_bits(&in, io->in.at % 8);

    uint32_t entry = tables->main[bit_reader_low(in.word, HUFFMAN_MAIN_BITS)];
    do {
        refill(&in);
        if (UNLIKELY(entry & HUFFMAN_RARE)) {
            unsigned skipped_bits = 0;
            if (HUFFMAN_RARE_KIND(entry) == HUFFMAN_SUBTABLE) {
                skipped_bits = HUFFMAN_MAIN_BITS;
                entry = in_subtable(tables->main, entry, in.word >> skipped_bits);
            }
            entry += skipped_bits;
            if (entry & HUFFMAN_RARE) {
                if (HUFFMAN_RARE_KIND(entry) != HUFFMAN_LENGTH)
                    break;
                unsigned bits = HUFFMAN_USED_BITS(entry), extra_bits = HUFFMAN_BYTE_1(entry);
                uint32_t extra = (uint32_t)bit_reader_low(in.word >> bits, extra_bits);
                entry = (bits + extra_bits) | HUFFMAN_MATCH | (HUFFMAN_BYTE_3(entry) + extra) << 24;
            }
        }
        out = put_literals(&in, entry, out, width);
        if (!(entry & HUFFMAN_MATCH)) {
            entry = tables->main[bit_reader_low(in.word, HUFFMAN_MAIN_BITS)];
#pragma GCC unroll 3
            for (int i = 0; i < MORE_LITERAL_ENTRIES; i++) {
                if (entry & (HUFFMAN_MATCH | HUFFMAN_RARE))
                    break;
                out = put_literals(&in, entry, out, width);
                entry = tables->main[bit_reader_low(in.word, HUFFMAN_MAIN_BITS)];
            }
            continue;
        }
        size_t length = HUFFMAN_BYTE_3(entry) + 3;

        entry = tables->distance[bit_reader_low(in.word, HUFFMAN_DISTANCE_BITS)];
        if (UNLIKELY(entry & HUFFMAN_RARE)) {
            if (HUFFMAN_RARE_KIND(entry) != HUFFMAN_SUBTABLE)
                return false;
            use_bits(&in, entry);
            if ((entry = in_subtable(tables->distance, entry, in.word)) & HUFFMAN_RARE)
                return false;
        }
        size_t distance = distance_of(entry, in.word);
        use_bits(&in, entry);
        entry = tables->main[bit_reader_low(in.word, HUFFMAN_MAIN_BITS)];
        if (UNLIKELY(distance * width > (size_t)(out - begin)))
            return false;
        copy_match(out, length, distance, width);
        out += length * width;
    } while (out < out_stop && in.next < in_stop);

    io->in.at = 8 * (size_t)(in.next - io->in.data) - in.count % 64;
    io->at = (size_t)(out - begin) / width;
    return true;
}

#ifdef __x86_64__
__attribute__((target("bmi2"))) static bool decode_with_bmi2(const struct huffman_tables *tables,
                                                             struct inflation *io)
{
    return io->wide ? decode_amply(tables, io, 2) : decode_amply(tables, io, 1);
}
#endif

static bool decode_fast(const struct huffman_tables *tables, struct inflation *io)
{
    if (io->room - io->at <= AMPLE_SYMBOLS || io->in.bytes < io->in.at / 8 + AMPLE_INPUT_BYTES)
        return true;
#ifdef __x86_64__
    if (__builtin_cpu_supports("bmi2"))
        return decode_with_bmi2(tables, io);
#endif
    return io->wide ? decode_amply(tables, io, 2) : decode_amply(tables, io, 1);
}

/* ---- The careful step ---- */

static uint32_t look_up(const uint32_t *table, unsigned index_bits, struct bit_reader *in)
{
    uint64_t word = bit_reader_peek(in);
    uint32_t entry = table[bit_reader_low(word, index_bits)];
    if (!(entry & HUFFMAN_RARE) || HUFFMAN_RARE_KIND(entry) != HUFFMAN_SUBTABLE)
        return entry;
    in->at += index_bits;
    return in_subtable(table, entry, word >> index_bits);
}

/* Decodes one entry into the inflater, or leaves all as it was. */
static int decode_entry(struct inflater *self, struct inflation *io)
{
    struct bit_reader in = io->in;
    uint32_t entry = look_up(self->tables.main, HUFFMAN_MAIN_BITS, &in), length = 0, distance = 0;
    unsigned literal_count = entry & HUFFMAN_RARE ? 0 : HUFFMAN_BYTE_2(entry);
    int result = GO_ON;
    in.at += HUFFMAN_USED_BITS(entry);
    if (!(entry & HUFFMAN_RARE))
        length = entry & HUFFMAN_MATCH ? HUFFMAN_BYTE_3(entry) + 3 : 0;
    else if (HUFFMAN_RARE_KIND(entry) == HUFFMAN_END)
        result = INFLATE_BLOCK_END;
    else if (HUFFMAN_RARE_KIND(entry) == HUFFMAN_INVALID)
        result = INFLATE_CORRUPT;
    else
        length = HUFFMAN_BYTE_3(entry) + 3 + bit_reader_take(&in, HUFFMAN_BYTE_1(entry));

    if (length) {
        uint32_t far = look_up(self->tables.distance, HUFFMAN_DISTANCE_BITS, &in);
        distance = (uint32_t)distance_of(far, bit_reader_peek(&in));
        in.at += HUFFMAN_USED_BITS(far);
        if (far & HUFFMAN_RARE || distance > io->at + literal_count)
            result = INFLATE_CORRUPT;
    }
    if (bit_reader_overran(&in))
        return INFLATE_NEEDS_INPUT;
    io->in = in;
    self->literals[literal_count == 2] = HUFFMAN_BYTE_1(entry);
    self->literals[literal_count != 2] = (uint8_t)HUFFMAN_BYTE_3(entry);
    self->literal_count = (uint8_t)literal_count;
    self->length = length;
    self->distance = distance;
    return result;
}

static int put_pending(struct inflater *self, struct inflation *io)
{
    size_t width = io->wide ? 2 : 1;
    while (self->literal_count && io->at < io->room)
        put_symbol(io->out, io->at++, self->literals[--self->literal_count], width);

    size_t count = MIN_OF(self->length, io->room - io->at);
    uint8_t *out = (uint8_t *)io->out + io->at * width;
    for (uint8_t *end = out + count * width; out < end; out++)
        *out = *(out - self->distance * width);
    io->at += count;
    self->length -= (uint32_t)count;
    return self->literal_count || self->length ? INFLATE_NEEDS_ROOM : GO_ON;
}

static int decode_symbols(struct inflater *self, struct inflation *io)
{
    int result;
    while ((result = put_pending(self, io)) == GO_ON) {
        if (!decode_fast(&self->tables, io))
            return INFLATE_CORRUPT;
        if ((result = decode_entry(self, io)) != GO_ON)
            break;
    }
    return result;
}

static void widen(uint16_t *restrict to, const uint8_t *restrict from, size_t count)
{
    /* Compilers vectorise a fixed count even at -O2. */
    for (; count >= 32; count -= 32, to += 32, from += 32)
        for (size_t i = 0; i < 32; i++)
            to[i] = from[i];
    while (count--)
        *to++ = *from++;
}

static int copy_stored(struct inflater *self, struct inflation *io)
{
    size_t count = MIN_OF(self->length, MIN_OF(io->room - io->at, io->in.bytes - io->in.at / 8));
    const uint8_t *from = io->in.data + io->in.at / 8;
    if (io->wide)
        widen((uint16_t *)io->out + io->at, from, count);
    else
        memcpy((uint8_t *)io->out + io->at, from, count);
    io->in.at += 8 * count;
    io->at += count;
    if (!(self->length -= (uint32_t)count))
        return INFLATE_BLOCK_END;
    return io->at == io->room ? INFLATE_NEEDS_ROOM : INFLATE_NEEDS_INPUT;
}

enum inflate_result inflater_run(struct inflater *inflater, struct inflation *io)
{
    if (!inflater->in_block) {
        struct bit_reader in = io->in;
        bool sound = read_header(inflater, &in);
        if (bit_reader_overran(&in))
            return INFLATE_NEEDS_INPUT;
        if (!sound)
            return INFLATE_CORRUPT;
        io->in = in;
        inflater->in_block = true;
    }
    int result = inflater->is_stored ? copy_stored(inflater, io) : decode_symbols(inflater, io);
    if (result != INFLATE_BLOCK_END)
        return result;
    inflater->in_block = false;
    return inflater->is_last ? INFLATE_END : INFLATE_BLOCK_END;
}
