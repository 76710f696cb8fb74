#include "load/dataset/order.h"

#include "base/buf.h"

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* Enough for every arrangement of a handful of samples to be equally likely, as far as the tests'
 * statistics can tell. Small halves mix slowly, so this is well above a cipher's usual four. */
#define FEISTEL_ROUNDS 12
#define FEISTEL_MIN_BITS 4

enum purpose {
    FOR_SHUFFLE = 1,
    FOR_AUGMENTATION,
    FOR_SUBSTITUTE,
    FOR_REPEAT,
    FOR_VIEW,
};

/* The finaliser of splitmix64. */
static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static uint64_t absorb(uint64_t key, uint64_t value)
{
    return mix(key + GOLDEN + mix(value + GOLDEN));
}

/* A permutation of the numbers of `bits` bits. The halves are added rather than xored, because xor
 * rounds only ever give even permutations. */
static uint64_t feistel(uint64_t key, unsigned bits, uint64_t x)
{
    unsigned low_bits = bits / 2;
    uint64_t low_mask = (UINT64_C(1) << low_bits) - 1;
    uint64_t high_mask = (UINT64_C(1) << (bits - low_bits)) - 1;
    uint64_t low = x & low_mask, high = x >> low_bits;

    for (uint64_t round = 0; round < FEISTEL_ROUNDS; round += 2) {
        high = (high + mix(key + (round << 32 | low) * GOLDEN)) & high_mask;
        low = (low + mix(key + ((round + 1) << 32 | high) * GOLDEN)) & low_mask;
    }
    return high << low_bits | low;
}

/* Walks the cycle of the next power of two until it comes back into range. */
static uint64_t permute(uint64_t key, uint64_t count, uint64_t x)
{
    unsigned bits = FEISTEL_MIN_BITS;
    while (bits < 64 && (count - 1) >> bits)
        bits++;
    do
        x = feistel(key, bits, x);
    while (x >= count);
    return x;
}

/* How much of the `left` samples the next step takes, over all ranks. */
static uint64_t step_span(const struct sample_order *order, uint64_t left)
{
    uint64_t full = order->batch_size * order->world_size;
    if (left < full)
        return order->tail == ORDER_DROP ? 0 : left;

    /* Hold one sample a rank back, rather than leave the last step too few to go round. */
    uint64_t rest = left - full;
    if (order->tail == ORDER_EXACT && order->batch_size > 1 && rest && rest < order->world_size)
        return full - order->world_size;
    return full;
}

struct order_step order_step(const struct sample_order *order, struct order_position at)
{
    uint64_t span = step_span(order, order->count - at.done);
    uint64_t rest = span % order->world_size;
    bool one_more = order->tail == ORDER_EXACT ? order->rank < rest : rest > 0;

    return (struct order_step){
        .samples = span / order->world_size + one_more,
        .next = {at.epoch, at.done + span},
    };
}

uint64_t order_steps_left(const struct sample_order *order, struct order_position at)
{
    /* Only the last two steps can be anything but full. */
    uint64_t full = order->batch_size * order->world_size;
    uint64_t steps = MAX_OF((order->count - at.done) / full, 1) - 1;
    at.done += steps * full;

    for (struct order_step step; (step = order_step(order, at)).samples; at = step.next)
        steps++;
    return steps;
}

uint64_t order_sample(const struct sample_order *order, struct order_position at, size_t place)
{
    uint64_t x = (at.done + place * order->world_size + order->rank) % order->count;
    if (!order->shuffle)
        return x;
    return permute(absorb(absorb(FOR_SHUFFLE, order->seed), at.epoch), order->count, x);
}

uint64_t order_key(uint64_t seed, uint64_t epoch, uint64_t sample)
{
    return absorb(absorb(absorb(FOR_AUGMENTATION, seed), epoch), sample);
}

uint64_t order_repeat_key(uint64_t key, uint64_t repeat)
{
    return repeat ? absorb(absorb(FOR_REPEAT, key), repeat) : key;
}

uint64_t order_view_key(uint64_t key, unsigned view)
{
    return view ? absorb(absorb(FOR_VIEW, key), view) : key;
}

uint64_t order_substitute(const struct sample_order *order, uint64_t key, unsigned attempt)
{
    return absorb(absorb(FOR_SUBSTITUTE, key), attempt) % order->count;
}
