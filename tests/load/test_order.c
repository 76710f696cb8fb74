/* The order of samples, and the state that resumes it. */
#include "../support/support.h"

#include "base/hash.h"
#include "load/dataset/saved_state.h"

#include <math.h>
#include <string.h>

static struct sample_order shuffled(uint64_t count, uint64_t seed)
{
    return (struct sample_order){count, seed, true, ORDER_WRAP, count, 0, 1};
}

static uint64_t sample_at(const struct sample_order *order, uint64_t epoch, size_t place)
{
    return order_sample(order, (struct order_position){epoch, 0}, place);
}

static void every_epoch_is_a_permutation(void **state)
{
    (void)state;
    for (uint64_t count = 1; count < 70000; count += 1 + count / 8) {
        struct sample_order order = shuffled(count, count);
        bool *seen = calloc(count, sizeof *seen);
        assert_non_null(seen);
        for (size_t i = 0; i < count; i++) {
            uint64_t sample = sample_at(&order, 3, i);
            assert_true(sample < count && !seen[sample]);
            seen[sample] = true;
        }
        free(seen);
    }
}

/* Pearson's test, two-sided, at about five standard deviations. */
static void assert_uniform(const unsigned *counts, size_t cells, double freedom)
{
    double total = 0, sum = 0;
    for (size_t i = 0; i < cells; i++)
        total += counts[i];
    for (size_t i = 0; i < cells; i++)
        sum += pow(counts[i] - total / cells, 2) / (total / cells);

    /* Wilson and Hilferty's cube root makes it nearly normal. */
    double variance = 2 / (9 * freedom);
    double deviations = (cbrt(sum / freedom) - (1 - variance)) / sqrt(variance);
    if (fabs(deviations) > 5)
        fail_msg("chi-squared is %.0f for %.0f degrees of freedom", sum, freedom);
}

static size_t number_of_arrangement(const struct sample_order *order, uint64_t epoch)
{
    uint64_t samples[8];
    size_t number = 0;
    for (size_t i = 0; i < order->count; i++) {
        samples[i] = sample_at(order, epoch, i);
        number *= i + 1;
        for (size_t j = 0; j < i; j++)
            number += samples[j] > samples[i];
    }
    return number;
}

static void every_arrangement_of_a_few_samples_is_equally_likely(void **state)
{
    (void)state;
    for (size_t count = 2, arrangements = 2; count <= 6; arrangements *= ++count) {
        unsigned by_epoch[720] = {0}, by_seed[720] = {0};
        for (uint64_t i = 0; i < 40000; i++) {
            struct sample_order fixed = shuffled(count, 0), varied = shuffled(count, i);
            by_epoch[number_of_arrangement(&fixed, i)]++;
            by_seed[number_of_arrangement(&varied, 0)]++;
        }
        assert_uniform(by_epoch, arrangements, (double)arrangements - 1);
        assert_uniform(by_seed, arrangements, (double)arrangements - 1);
    }
}

/* Pairs of places that differ in one bit are where a weak Feistel network shows. */
static void the_samples_in_any_two_places_are_independent(void **state)
{
    (void)state;
    static const size_t counts[] = {7, 10, 16, 17, 32, 50, 64}, gaps[] = {1, 4};
    for (size_t c = 0; c < COUNT_OF(counts); c++)
        for (size_t g = 0; g < COUNT_OF(gaps); g++) {
            size_t count = counts[c], cells = count * (count - 1);
            struct sample_order order = shuffled(count, 1);
            unsigned pairs[64 * 63] = {0};
            for (uint64_t epoch = 0; epoch < 150000; epoch++) {
                uint64_t a = sample_at(&order, epoch, 0), b = sample_at(&order, epoch, gaps[g]);
                pairs[a * (count - 1) + b - (b > a)]++;
            }
            assert_uniform(pairs, cells, (double)cells - 1);
        }
}

static void a_large_epoch_mixes_classes_and_forgets_the_last_one(void **state)
{
    (void)state;
    enum {
        COUNT = 200000,
        SIDE = 20,
        CLASS = COUNT / SIDE
    };
    struct sample_order order = shuffled(COUNT, 7), other_seed = shuffled(COUNT, 8);
    unsigned by_place[SIDE * SIDE] = {0}, neighbours[SIDE * SIDE] = {0}, epochs[SIDE * SIDE] = {0},
                             seeds[SIDE * SIDE] = {0};

    for (size_t i = 0; i < COUNT; i++) {
        uint64_t row = sample_at(&order, 1, i) / CLASS * SIDE;
        by_place[row + i / CLASS]++;
        neighbours[row + sample_at(&order, 1, (i + 1) % COUNT) / CLASS]++;
        epochs[row + sample_at(&order, 2, i) / CLASS]++;
        seeds[row + sample_at(&other_seed, 0, i) / CLASS]++;
    }
    const unsigned *tables[] = {by_place, neighbours, epochs, seeds};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        assert_uniform(tables[i], SIDE * SIDE, (SIDE - 1) * (SIDE - 1));
}

struct run {
    unsigned seen[64];
    uint64_t fewest_steps, most_steps;
    struct order_position end; /* rank 0's */
};

/* Every rank takes up to `limit` steps from `start`. */
static void run_ranks(struct sample_order order, struct order_position start, uint64_t limit,
                      struct run *run)
{
    run->fewest_steps = UINT64_MAX;
    run->most_steps = 0;
    for (order.rank = order.world_size; order.rank--;) {
        struct order_position at = start;
        uint64_t steps = 0;
        for (struct order_step step; steps < limit && (step = order_step(&order, at)).samples;
             steps++) {
            assert_true(step.samples <= order.batch_size);
            assert_true(order.tail != ORDER_DROP || step.samples == order.batch_size);
            for (size_t i = 0; i < step.samples; i++)
                run->seen[order_sample(&order, at, i)]++;
            at = step.next;
        }
        assert_int_equal(steps, MIN_OF(limit, order_steps_left(&order, start)));
        run->fewest_steps = MIN_OF(run->fewest_steps, steps);
        run->most_steps = MAX_OF(run->most_steps, steps);
        run->end = at;
    }
}

static void check_coverage(const struct sample_order *order, const struct run *run)
{
    uint64_t missed = 0, repeats = 0;
    for (size_t i = 0; i < order->count; i++) {
        missed += !run->seen[i];
        repeats += run->seen[i] ? run->seen[i] - 1 : 0;
    }
    assert_true(missed < (order->tail == ORDER_DROP ? order->batch_size * order->world_size : 1));
    assert_true(repeats < (order->tail == ORDER_WRAP ? order->world_size : 1));
}

static void ranks_share_an_epoch_in_equal_steps(void **state)
{
    (void)state;
    for (enum order_tail tail = ORDER_WRAP; tail <= ORDER_EXACT; tail++)
        for (uint64_t count = 1; count <= 64; count++)
            for (uint64_t world = 1; world <= 6; world++)
                for (uint64_t batch = 1; batch <= 5; batch++) {
                    struct sample_order order = {count, 9, true, tail, batch, 0, world};
                    struct run run = {0};
                    run_ranks(order, (struct order_position){0}, UINT64_MAX, &run);
                    check_coverage(&order, &run);
                    bool may_differ = tail == ORDER_EXACT && (batch == 1 || count < world);
                    assert_true(run.most_steps - run.fewest_steps <= may_differ);
                }
}

static void an_epoch_can_be_finished_by_other_ranks_and_batch_sizes(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int i = 0; i < 20000; i++) {
        struct sample_order order = {1 + random_below(&random, 64),
                                     9,
                                     true,
                                     random_below(&random, 3),
                                     1 + random_below(&random, 4),
                                     0,
                                     1 + random_below(&random, 4)};
        uint64_t steps = order_steps_left(&order, (struct order_position){0});
        struct run run = {0};
        run_ranks(order, (struct order_position){0}, random_below(&random, MAX_OF(steps, 1)), &run);

        order.batch_size = 1 + random_below(&random, 4);
        order.world_size = 1 + random_below(&random, 4);
        run_ranks(order, run.end, UINT64_MAX, &run);
        check_coverage(&order, &run);
    }
}

/* Saved states mean these numbers. To change them is to raise ORDER_VERSION. */
static void version_1_of_the_order_never_changes(void **state)
{
    (void)state;
    static const uint64_t few[] = {7, 3, 9, 4, 5, 1, 2, 8, 0, 6},
                          many[] = {87952, 823627, 162501, 1233698};
    struct sample_order small = shuffled(10, 0), large = shuffled(1281167, 42);
    for (size_t i = 0; i < COUNT_OF(few); i++)
        assert_int_equal(sample_at(&small, 0, i), few[i]);
    for (size_t i = 0; i < COUNT_OF(many); i++)
        assert_int_equal(sample_at(&large, 5, i), many[i]);
    assert_int_equal(order_key(42, 5, 1000), UINT64_C(0x3a5f783e18fe7529));
}

static struct buf some_state(void)
{
    struct buf bytes = {0};
    saved_state_encode(&(struct saved_state){11, 100, 42, true, {5, 64}}, &bytes);
    return bytes;
}

static void a_state_that_is_cut_or_changed_anywhere_is_damaged(void **state)
{
    (void)state;
    struct buf bytes = some_state();
    struct saved_state got;
    struct error err;
    assert_ok(saved_state_decode(bytes.data, bytes.len, &got, &err));
    assert_true(got.data_hash == 11 && got.count == 100 && got.seed == 42 && got.shuffle &&
                got.at.epoch == 5 && got.at.done == 64);

    for (size_t len = 0; len < bytes.len; len++)
        assert_int_equal(saved_state_decode(bytes.data, len, &got, &err), ERR_DAMAGED);
    for (size_t bit = 0; bit < 8 * bytes.len; bit++) {
        bytes.data[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(saved_state_decode(bytes.data, bytes.len, &got, &err), ERR_DAMAGED);
        bytes.data[bit / 8] ^= 1 << bit % 8;
    }
    buf_free(&bytes);
}

static int decode_with(size_t offset, uint8_t value, struct error *err)
{
    struct buf bytes = some_state();
    struct saved_state got;
    bytes.data[offset] = value;
    bytes.len -= 8;
    buf_put_u64(&bytes, hash64(bytes.data, bytes.len));
    int rc = saved_state_decode(bytes.data, bytes.len, &got, err);
    buf_free(&bytes);
    return rc;
}

static void a_later_state_asks_for_an_upgrade(void **state)
{
    (void)state;
    enum {
        FORMAT_AT = 4,
        ORDER_AT = 6,
        DONE_AT = 41
    };
    struct error err;
    assert_int_equal(decode_with(FORMAT_AT, 3, &err), ERR_TOO_NEW);
    assert_contains(err.message, "upgrade hpcstage");
    assert_int_equal(decode_with(ORDER_AT, 2, &err), ERR_TOO_NEW);
    assert_int_equal(decode_with(DONE_AT, 100, &err), 0);
    assert_int_equal(decode_with(DONE_AT, 101, &err), ERR_DAMAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_epoch_is_a_permutation),
        cmocka_unit_test(every_arrangement_of_a_few_samples_is_equally_likely),
        cmocka_unit_test(the_samples_in_any_two_places_are_independent),
        cmocka_unit_test(a_large_epoch_mixes_classes_and_forgets_the_last_one),
        cmocka_unit_test(ranks_share_an_epoch_in_equal_steps),
        cmocka_unit_test(an_epoch_can_be_finished_by_other_ranks_and_batch_sizes),
        cmocka_unit_test(version_1_of_the_order_never_changes),
        cmocka_unit_test(a_state_that_is_cut_or_changed_anywhere_is_damaged),
        cmocka_unit_test(a_later_state_asks_for_an_upgrade),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
