/* Which sample goes where: pure functions of the seed, the epoch and the ranks.
 *
 * An epoch is one sequence of all samples, the same on every rank. A step takes the next stretch of
 * it and deals that out to the ranks in turn. So a position in the sequence says all there is to
 * say about progress, whatever the number of ranks. With `sampling` the sequence is one of draws
 * instead, and the rest holds as it is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Saved in states. Whatever changes a result of this module needs a new version. */
#define ORDER_VERSION 1

enum order_tail {
    ORDER_WRAP, /* repeat the first samples until the ranks have equal shares */
    ORDER_DROP, /* leave out what does not fill a step */
    ORDER_EXACT,
};

/* How an epoch is drawn, where it is not each sample once. */
struct order_sampling {
    uint64_t samples;          /* to draw from */
    uint64_t repeats;          /* how often each draw stands in the sequence, in a row */
    const double *weight_sums; /* of each sample and those before it; NULL draws without weights */
};

struct sample_order {
    uint64_t count; /* the sequence's length, at least 1 */
    uint64_t seed;
    bool shuffle;
    enum order_tail tail;
    uint64_t batch_size, rank, world_size;
    const struct order_sampling *sampling; /* or NULL */
};

struct order_position {
    uint64_t epoch;
    uint64_t done; /* samples that all ranks together have taken; at most `count` */
};

/* This rank's part of the step that starts at a position. */
struct order_step {
    size_t samples; /* 0: the epoch is over for this rank */
    struct order_position next;
};

struct order_step order_step(const struct sample_order *order, struct order_position at);
/* What this rank has left of the epoch. */
uint64_t order_steps_left(const struct sample_order *order, struct order_position at);
uint64_t order_samples_left(const struct sample_order *order, struct order_position at);

/* The sample in place `place` of this rank's batch at `at`. */
uint64_t order_sample(const struct sample_order *order, struct order_position at, size_t place);

/* 0, or where an epoch may have a sample twice, a number that only this place in it has. */
uint64_t order_repeat(const struct sample_order *order, struct order_position at, size_t place);

/* The key of a sample's augmentation. */
uint64_t order_key(uint64_t seed, uint64_t epoch, uint64_t sample);

/* Keys of their own for a sample that a subset repeats, and for a further view. 0 keeps `key`. */
uint64_t order_repeat_key(uint64_t key, uint64_t repeat);
uint64_t order_view_key(uint64_t key, unsigned view);

/* The sample to try in place of the bad one with `key`. */
uint64_t order_substitute(const struct sample_order *order, uint64_t key, unsigned attempt);
