/* Random numbers from a 64-bit state. What a key yields is part of a run's reproducibility: never
 * change it. */
#pragma once

#include <math.h>
#include <stdint.h>

/* splitmix64 */
static inline uint64_t dice_next(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* A state of its own for each `salt`. */
static inline uint64_t dice_branch(uint64_t key, uint64_t salt)
{
    uint64_t mixed = dice_next(&key) ^ salt;
    return dice_next(&mixed);
}

static inline double dice_between(uint64_t *state, double low, double high)
{
    return low + (high - low) * ((double)(dice_next(state) >> 11) * 0x1p-53);
}

static inline uint64_t dice_below(uint64_t *state, uint64_t bound)
{
    return dice_next(state) % bound;
}

/* Box and Muller's. */
static inline double dice_normal(uint64_t *state)
{
    double radius = sqrt(-2 * log(1 - dice_between(state, 0, 1)));
    return radius * cos(dice_between(state, 0, 2 * M_PI));
}
