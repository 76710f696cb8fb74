#include "source/serial/inflate/huffman_table.h"

#include "base/buf.h"

#include <string.h>

#define RARE(kind, bits_to_come) (HUFFMAN_RARE | (uint32_t)(bits_to_come) << 8 | (kind) << 16)

enum alphabet {
    MAIN,
    DISTANCES,
    HEADER,
};

/* A canonical Huffman code. */
struct code {
    unsigned counts[HUFFMAN_LONGEST_BITS + 1], longest_bits;
    bool complete;
    uint16_t words[HUFFMAN_MAIN_SYMBOLS]; /* by symbol, with the first bit lowest */
};

static bool count_lengths(struct code *code, const uint8_t *lengths, unsigned count)
{
    memset(code->counts, 0, sizeof code->counts);
    for (unsigned i = 0; i < count; i++)
        code->counts[lengths[i]]++;
    int free_words = 1;
    code->longest_bits = 0;
    for (unsigned bits = 1; bits <= HUFFMAN_LONGEST_BITS; bits++) {
        free_words = 2 * free_words - (int)code->counts[bits];
        code->longest_bits = code->counts[bits] ? bits : code->longest_bits;
    }
    code->complete = !free_words;
    return code->complete || (free_words > 0 && code->longest_bits <= 1);
}

static unsigned reverse_16(unsigned word)
{
    word = (word & 0x5555) << 1 | (word >> 1 & 0x5555);
    word = (word & 0x3333) << 2 | (word >> 2 & 0x3333);
    word = (word & 0x0F0F) << 4 | (word >> 4 & 0x0F0F);
    return __builtin_bswap16((uint16_t)word);
}

/* Both of RFC 1951's tables of bases follow a rule. Symbols are counted from the first length. */
static unsigned length_extra_bits(unsigned symbol)
{
    return symbol < 8 ? 0 : symbol / 4 - 1;
}

static unsigned length_base(unsigned symbol)
{
    return symbol < 8 ? symbol : (4 + symbol % 4) << length_extra_bits(symbol);
}

static inline uint32_t entry_of(enum alphabet alphabet, bool deflate64, unsigned symbol,
                                unsigned bits)
{
    if (alphabet == HEADER)
        return bits | symbol << 24;
    if (alphabet == DISTANCES) {
        if (symbol >= 30 && !deflate64)
            return bits | RARE(HUFFMAN_INVALID, 0);
        unsigned extra_bits = symbol < 4 ? 0 : symbol / 2 - 1;
        unsigned base = 1 + (symbol < 4 ? symbol : (2 + symbol % 2) << extra_bits);
        return (bits + extra_bits) | bits << 8 | base << 16;
    }
    if (symbol < HUFFMAN_END_SYMBOL)
        return bits | symbol << 8 | 1 << 16;
    if (symbol == HUFFMAN_END_SYMBOL)
        return bits | RARE(HUFFMAN_END, 0);
    symbol -= HUFFMAN_END_SYMBOL + 1;
    if (symbol > 28)
        return bits | RARE(HUFFMAN_INVALID, 0);
    if (symbol == 28)
        return bits | (deflate64 ? RARE(HUFFMAN_LONG_LENGTH, 16) : HUFFMAN_MATCH | 255u << 24);
    return bits | length_base(symbol) << 24 |
           (symbol < 8 ? HUFFMAN_MATCH : RARE(HUFFMAN_LENGTH, length_extra_bits(symbol)));
}

/* The table starts with one entry, and is doubled for each further bit. */
static inline void fill(uint32_t *table, unsigned index_bits, struct code *code,
                        const uint8_t *lengths, unsigned count, enum alphabet alphabet,
                        bool deflate64)
{
    uint16_t sorted[HUFFMAN_MAIN_SYMBOLS];
    unsigned places[HUFFMAN_LONGEST_BITS + 1] = {0};
    for (unsigned bits = 1; bits <= HUFFMAN_LONGEST_BITS; bits++)
        places[bits] = places[bits - 1] + code->counts[bits - 1];
    for (unsigned symbol = 0; symbol < count; symbol++)
        sorted[places[lengths[symbol]]++] = (uint16_t)symbol;

    const uint16_t *next = sorted + code->counts[0];
    unsigned word = 0, prefix = ~0u, end = 1u << index_bits;
    unsigned sub_bits = MAX_OF(code->longest_bits, index_bits) - index_bits;
    table[0] = 1 | RARE(HUFFMAN_INVALID, 0);
    for (unsigned bits = 1; bits <= index_bits + sub_bits; bits++) {
        if (bits <= index_bits)
            memcpy(table + (1 << (bits - 1)), table, sizeof *table << (bits - 1));
        for (unsigned left = code->counts[bits]; left--; word += 0x10000u >> bits) {
            unsigned symbol = *next++, index = code->words[symbol] = (uint16_t)reverse_16(word);
            if (bits <= index_bits) {
                table[index] = entry_of(alphabet, deflate64, symbol, bits);
                continue;
            }
            if (prefix != index % (1u << index_bits)) {
                prefix = index % (1u << index_bits);
                table[prefix] = index_bits | RARE(HUFFMAN_SUBTABLE, sub_bits) | end << 19;
                end += 1u << sub_bits;
            }
            uint32_t entry = entry_of(alphabet, deflate64, symbol, bits - index_bits);
            for (unsigned i = index >> index_bits; i < 1u << sub_bits;
                 i += 1u << (bits - index_bits))
                table[end - (1u << sub_bits) + i] = entry;
        }
    }
}

/* Where a length's extra bits fit in the index, each of their values gets entries of its own. */
static void spell_out_lengths(uint32_t *table, const struct code *code, const uint8_t *lengths,
                              unsigned count)
{
    const unsigned first = HUFFMAN_END_SYMBOL + 1;
    for (unsigned symbol = 8; symbol < 28 && first + symbol < count; symbol++) {
        unsigned bits = lengths[first + symbol], extra_bits = length_extra_bits(symbol);
        if (!bits || bits + extra_bits > HUFFMAN_MAIN_BITS)
            continue;
        for (unsigned rest = 0; rest < 1u << (HUFFMAN_MAIN_BITS - bits); rest++)
            table[code->words[first + symbol] | rest << bits] =
                (bits + extra_bits) | HUFFMAN_MATCH |
                (length_base(symbol) + rest % (1u << extra_bits)) << 24;
    }
}

/* Joins to each literal the symbol that follows it, where the index has all of that one's bits. */
static void join_pairs(uint32_t *table, const struct code *code, const uint8_t *lengths)
{
    unsigned shortest_bits = 1;
    while (!code->counts[shortest_bits])
        shortest_bits++;
    if (2 * shortest_bits > HUFFMAN_MAIN_BITS)
        return;

    /* What each entry adds as the second of a pair, and how many bits that takes. */
    uint32_t seconds[1 << (HUFFMAN_MAIN_BITS - 1)];
    uint8_t needs[COUNT_OF(seconds)];
    for (unsigned i = 0; i < 1u << (HUFFMAN_MAIN_BITS - shortest_bits); i++) {
        uint32_t entry = table[i];
        seconds[i] = entry & HUFFMAN_MATCH ? entry : (entry & 0xFF00FF) | (entry & 0xFF00) << 16;
        needs[i] = entry & (HUFFMAN_RARE | 63);
    }
    for (unsigned symbol = 0; symbol < HUFFMAN_END_SYMBOL; symbol++) {
        unsigned bits = lengths[symbol], spare_bits = HUFFMAN_MAIN_BITS - bits;
        if (!bits || bits + shortest_bits > HUFFMAN_MAIN_BITS)
            continue;
        uint32_t *at = table + code->words[symbol], first = *at;
        for (unsigned rest = 0; rest < 1u << spare_bits; rest++)
            at[rest << bits] = first + (seconds[rest] & -(uint32_t)(needs[rest] <= spare_bits));
    }
}

bool huffman_build_header(uint32_t table[1 << HUFFMAN_HEADER_BITS], const uint8_t *lengths)
{
    struct code code;
    if (!count_lengths(&code, lengths, HUFFMAN_HEADER_SYMBOLS) || !code.complete)
        return false;
    fill(table, HUFFMAN_HEADER_BITS, &code, lengths, HUFFMAN_HEADER_SYMBOLS, HEADER, false);
    return true;
}

bool huffman_build(struct huffman_tables *tables, const uint8_t *lengths, unsigned main_count,
                   unsigned distance_count, bool deflate64, bool pairs)
{
    struct code main_code, distances;
    if (!lengths[HUFFMAN_END_SYMBOL] ||
        !count_lengths(&distances, lengths + main_count, distance_count) ||
        !count_lengths(&main_code, lengths, main_count))
        return false;
    fill(tables->distance, HUFFMAN_DISTANCE_BITS, &distances, lengths + main_count, distance_count,
         DISTANCES, deflate64);
    fill(tables->main, HUFFMAN_MAIN_BITS, &main_code, lengths, main_count, MAIN, deflate64);
    spell_out_lengths(tables->main, &main_code, lengths, main_count);
    if (pairs)
        join_pairs(tables->main, &main_code, lengths);
    return true;
}
