/* Blocks are dealt in turn to eight BLAKE2s hashes (RFC 7693), and a ninth hashes those. */
#include "source/indexed/blake2sp.h"

#include "base/buf.h"

#include <string.h>

enum {
    BLOCK_BYTES = 64
};

static const uint32_t initial[8] = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                                    0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};
/* For each round, the order of the block's words, a digit each. */
static const uint64_t orders[] = {
    0x0123456789ABCDEF, 0xEA489FD61C02B753, 0xB8C052FDAE367194, 0x7931DCBE265A40F8,
    0x905724AFE1BC683D, 0x2C6A0B834D75FE19, 0xC51FED4A0763928B, 0xDB7EC13950F4862A,
    0x6FE9B308C2D714A5, 0xA2847615FB9E3CD0,
};

static uint32_t rotated(uint32_t word, int bits)
{
    return word >> bits | word << (32 - bits);
}

static void compress(struct blake2s_node *node, bool is_final, bool is_last_node)
{
    uint32_t v[16], words[16] = {0};
    for (int i = 0; i < BLOCK_BYTES; i++)
        words[i / 4] |= (uint32_t)node->block[i] << i % 4 * 8;
    memcpy(v, node->hash, sizeof node->hash);
    memcpy(v + 8, initial, sizeof initial);
    v[12] ^= (uint32_t)node->bytes;
    v[13] ^= (uint32_t)(node->bytes >> 32);
    v[14] ^= is_final ? UINT32_MAX : 0;
    v[15] ^= is_last_node ? UINT32_MAX : 0;
    for (size_t round = 0; round < COUNT_OF(orders); round++) {
        /* Two half steps for each of four columns, then for four diagonals. */
#pragma GCC unroll 16
        for (int step = 0; step < 16; step++) {
            int a = step / 2 % 4, slant = step / 8, b = 4 + (a + slant) % 4;
            int c = 8 + (a + 2 * slant) % 4, d = 12 + (a + 3 * slant) % 4;
            v[a] += v[b] + words[orders[round] >> (60 - 4 * step) & 15];
            v[d] = rotated(v[d] ^ v[a], step % 2 ? 8 : 16);
            v[c] += v[d];
            v[b] = rotated(v[b] ^ v[c], step % 2 ? 7 : 12);
        }
    }
    for (int i = 0; i < 8; i++)
        node->hash[i] ^= v[i] ^ v[i + 8];
    memset(node->block, 0, BLOCK_BYTES);
}

static struct blake2s_node node_at(uint32_t place, uint32_t depth)
{
    const uint32_t parameters[8] = {BLAKE2SP_BYTES | BLAKE2SP_LEAVES << 16 | 2 << 24, 0, place,
                                    depth << 16 | BLAKE2SP_BYTES << 24};
    struct blake2s_node node = {0};
    for (int i = 0; i < 8; i++)
        node.hash[i] = initial[i] ^ parameters[i];
    return node;
}

/* The bytes must fit in one block. */
static void node_add(struct blake2s_node *node, const uint8_t *data, size_t bytes)
{
    if (node->bytes && node->bytes % BLOCK_BYTES == 0)
        compress(node, false, false);
    memcpy(node->block + node->bytes % BLOCK_BYTES, data, bytes);
    node->bytes += bytes;
}

static void node_end(struct blake2s_node *node, bool is_last_node, uint8_t out[BLAKE2SP_BYTES])
{
    compress(node, true, is_last_node);
    for (int i = 0; i < BLAKE2SP_BYTES; i++)
        out[i] = (uint8_t)(node->hash[i / 4] >> i % 4 * 8);
}

void blake2sp_begin(struct blake2sp *state)
{
    state->bytes = 0;
    for (uint32_t i = 0; i < BLAKE2SP_LEAVES; i++)
        state->leaves[i] = node_at(i, 0);
}

void blake2sp_add(struct blake2sp *state, const uint8_t *data, size_t bytes)
{
    for (size_t share; bytes; state->bytes += share, data += share, bytes -= share) {
        share = MIN_OF(bytes, BLOCK_BYTES - state->bytes % BLOCK_BYTES);
        node_add(&state->leaves[state->bytes / BLOCK_BYTES % BLAKE2SP_LEAVES], data, share);
    }
}

void blake2sp_end(struct blake2sp *state, uint8_t out[BLAKE2SP_BYTES])
{
    struct blake2s_node root = node_at(0, 1);
    for (int i = 0; i < BLAKE2SP_LEAVES; i++) {
        node_end(&state->leaves[i], i + 1 == BLAKE2SP_LEAVES, out);
        node_add(&root, out, BLAKE2SP_BYTES);
    }
    node_end(&root, true, out);
}
