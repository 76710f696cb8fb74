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
    FOR_WEIGHTS,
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

struct share {
    uint64_t steps, samples;
};

static struct share share_left(const struct sample_order *order, struct order_position at)
{
    /* Only the last two steps can be anything but full. */
    uint64_t full = order->batch_size * order->world_size;
    uint64_t steps = MAX_OF((order->count - at.done) / full, 1) - 1;
    struct share left = {steps, steps * order->batch_size};
    at.done += steps * full;

    for (struct order_step step; (step = order_step(order, at)).samples; at = step.next) {
        left.steps++;
        left.samples += step.samples;
    }
    return left;
}

uint64_t order_steps_left(const struct sample_order *order, struct order_position at)
{
    return share_left(order, at).steps;
}

uint64_t order_samples_left(const struct sample_order *order, struct order_position at)
{
    return share_left(order, at).samples;
}

/* The first sample whose sum is above a random share of the total, so never one of weight 0. */
static uint64_t draw_by_weight(const struct order_sampling *sampling, uint64_t random)
{
    uint64_t low = 0, high = sampling->samples - 1;
    double point = (double)(random >> 11) * 0x1p-53 * sampling->weight_sums[high];
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (point < sampling->weight_sums[middle])
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static uint64_t sequence_place(const struct sample_order *order, struct order_position at,
                               size_t place)
{
    return (at.done + place * order->world_size + order->rank) % order->count;
}

uint64_t order_sample(const struct sample_order *order, struct order_position at, size_t place)
{
    const struct order_sampling *sampling = order->sampling;
    uint64_t samples = sampling ? sampling->samples : order->count;
    uint64_t draw = sequence_place(order, at, place) / (sampling ? sampling->repeats : 1);
    if (!order->shuffle)
        return draw;
    if (sampling && sampling->weight_sums)
        return draw_by_weight(sampling,
                              absorb(absorb(absorb(FOR_WEIGHTS, order->seed), at.epoch), draw));

    /* An epoch that is longer than the data goes through it again, in another order. */
    uint64_t key = absorb(absorb(FOR_SHUFFLE, order->seed), at.epoch);
    return permute(order_repeat_key(key, draw / samples), samples, draw % samples);
}

uint64_t order_repeat(const struct sample_order *order, struct order_position at, size_t place)
{
    return order->sampling ? sequence_place(order, at, place) + 1 : 0;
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
    const struct order_sampling *sampling = order->sampling;
    uint64_t random = absorb(absorb(FOR_SUBSTITUTE, key), attempt);
    if (sampling && sampling->weight_sums)
        return draw_by_weight(sampling, random);
    return random % (sampling ? sampling->samples : order->count);
}
