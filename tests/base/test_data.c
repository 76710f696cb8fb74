/* Buffers, hashes, tables, queues and child processes. */
#include "../support/support.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "base/strmap.h"
#include "os/cpu.h"
#include "os/process.h"
#include "os/queue.h"
#include "os/thread.h"

#include <stdio.h>
#include <string.h>

static struct error err;

static void what_is_put_reads_back_and_any_cut_is_noticed(void **state)
{
    (void)state;
    struct buf out = {0};
    buf_put_u32(&out, 0x04030201);
    buf_put_varint(&out, UINT64_MAX);
    buf_put_svarint(&out, INT64_MIN);
    buf_put_string(&out, "name");
    assert_memory_equal(out.data, "\1\2\3\4", 4);
    for (size_t len = 0; len <= out.len; len++) {
        struct cursor in = cursor_over(out.data, len);
        bool right = cursor_u32(&in) == 0x04030201 && cursor_varint(&in) == UINT64_MAX &&
                     cursor_svarint(&in) == INT64_MIN && !strcmp(cursor_string(&in), "name");
        assert_int_equal(right, len == out.len);
        assert_int_equal(in.failed, len < out.len);
    }
    buf_free(&out);
}

static void malformed_values_are_refused(void **state)
{
    (void)state;
    struct cursor in = cursor_over("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02", 10);
    assert_true(cursor_varint(&in) == 0 && in.failed);
    in = cursor_over("\3a\0b", 5);
    assert_true(!*cursor_string(&in) && in.failed);
    in = cursor_over("\3aabb", 5);
    assert_true(cursor_count(&in, 2) == 0 && in.failed);
}

static void hashing_in_pieces_gives_the_same(void **state)
{
    (void)state;
    assert_int_equal(hash64("", 0), 0x2d06800538d394c2); /* XXH3-64 of nothing */
    uint8_t data[3000];
    uint64_t seed = 1;
    random_fill(&seed, data, sizeof data);
    struct hasher *hasher = hasher_new();
    for (size_t len = 0; len < sizeof data; len += 37) {
        hasher_reset(hasher);
        hasher_add(hasher, data, len / 3);
        hasher_add(hasher, data + len / 3, len - len / 3);
        assert_int_equal(hasher_64(hasher), hash64(data, len));
        assert_true(hash128_equal(hasher_128(hasher), hash128(data, len)));
    }
    hasher_free(hasher);
}

static void a_table_keeps_every_key_as_it_grows(void **state)
{
    (void)state;
    struct strmap map = {0};
    char key[16];
    for (unsigned i = 0; i < 20000; i++)
        strmap_add(&map, key, (size_t)sprintf(key, "%u", i % 10000))->number += i;
    assert_int_equal(map.count, 10000);
    for (unsigned i = 0; i < 10000; i++)
        assert_int_equal(strmap_find(&map, key, (size_t)sprintf(key, "%u", i))->number,
                         2 * i + 10000);
    assert_null(strmap_find(&map, "", 0));
    strmap_free(&map);
}

struct tally {
    struct queue *queue;
    atomic_int sum;
};

static void add_up(void *context)
{
    struct tally *tally = context;
    for (const int *item; (item = queue_pop(tally->queue));)
        tally->sum += *item;
    queue_push(tally->queue, NULL); /* for the next to stop at */
}

static void *add_up_as_a_team(void *context)
{
    thread_team_run(4, add_up, context);
    return NULL;
}

static void a_queue_hands_over_every_item_once(void **state)
{
    (void)state;
    static int items[1000];
    struct tally tally = {queue_new(3)};
    pthread_t thread;
    assert_ok(thread_start(&thread, add_up_as_a_team, &tally, &err));
    for (int i = 0; i < 1000; i++) {
        items[i] = i;
        queue_push(tally.queue, &items[i]);
    }
    queue_push(tally.queue, NULL);
    pthread_join(thread, NULL);
    assert_int_equal(tally.sum, 999 * 1000 / 2);
    queue_free(tally.queue, NULL);
}

static void a_child_gives_both_outputs_and_its_status(void **state)
{
    (void)state;
    struct buf out = {0}, errors = {0};
    int status;
    const char *noisy[] = {"sh", "-c", "head -c 300000 /dev/zero >&2; echo hi; kill $$", NULL};
    assert_ok(process_capture(noisy, &out, &errors, &status, &err));
    assert_string_equal(buf_text(&out), "hi\n");
    assert_int_equal(errors.len, 300000);
    assert_int_equal(status, 143);
    buf_free(&out);
    buf_free(&errors);
}

static void the_scheduler_limits_the_cpus_and_openmp_settings_do_not(void **state)
{
    (void)state;
    unsetenv("SLURM_CPUS_ON_NODE");
    int all = cpu_count();
    setenv("OMP_NUM_THREADS", "1", 1);
    assert_int_equal(cpu_count(), all);
    setenv("SLURM_CPUS_ON_NODE", "1", 1);
    assert_int_equal(cpu_count(), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_put_reads_back_and_any_cut_is_noticed),
        cmocka_unit_test(malformed_values_are_refused),
        cmocka_unit_test(hashing_in_pieces_gives_the_same),
        cmocka_unit_test(a_table_keeps_every_key_as_it_grows),
        cmocka_unit_test(a_queue_hands_over_every_item_once),
        cmocka_unit_test(a_child_gives_both_outputs_and_its_status),
        cmocka_unit_test(the_scheduler_limits_the_cpus_and_openmp_settings_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
