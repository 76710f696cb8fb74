/* The level of compression follows the link. */
#include "../../support/support.h"

#include "os/io.h"
#include "sync/endpoint/agent/link_gauge.h"
#include "sync/endpoint/agent/wire.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define MS_NS UINT64_C(1000000)
#define FRAME_BYTES 250000

static uint64_t clock_ns, tick_ns;

uint64_t __wrap_platform_now_ns(void);

uint64_t __wrap_platform_now_ns(void)
{
    return clock_ns += tick_ns;
}

/* After one short call, `frames` are kept under way, and one is confirmed every `step_ms`. */
static struct link_gauge steady_link(uint64_t round_trip_ms, uint64_t frames, uint64_t step_ms)
{
    struct link_gauge gauge = LINK_GAUGE_UNMEASURED;
    link_gauge_sent(&gauge, 100, clock_ns);
    link_gauge_confirmed(&gauge, 100, clock_ns += round_trip_ms * MS_NS);
    link_gauge_sent(&gauge, frames * FRAME_BYTES, clock_ns);
    clock_ns += round_trip_ms * MS_NS;
    for (int i = 0; i < 100; i++) {
        link_gauge_confirmed(&gauge, FRAME_BYTES, clock_ns += step_ms * MS_NS);
        link_gauge_sent(&gauge, FRAME_BYTES, clock_ns);
    }
    return gauge;
}

static void a_queue_is_slack_and_a_long_round_trip_is_not(void **state)
{
    (void)state;
    struct link_gauge gauge = steady_link(40, 24, 20);
    assert_in_range(link_gauge_bytes_per_s(&gauge), 12400000, 12600000);
    assert_in_range(link_gauge_slack_ms(&gauge, clock_ns), 435, 445);

    gauge = steady_link(120, 24, 5);
    assert_in_range(link_gauge_slack_ms(&gauge, clock_ns), 0, 2);
}

static void more_streams_are_for_a_link_that_one_cannot_fill(void **state)
{
    (void)state;
    struct link_gauge slow = steady_link(40, 24, 20), far = steady_link(100, 24, 13),
                      fast = steady_link(1, 24, 1), idle = LINK_GAUGE_UNMEASURED;
    assert_true(link_gauge_one_stream_will_do(&slow));
    assert_false(link_gauge_one_stream_will_do(&far));
    assert_false(link_gauge_one_stream_will_do(&fast));
    assert_false(link_gauge_one_stream_will_do(&idle)); /* as in a pull, which it cannot judge */
}

static void a_slow_start_a_pause_or_a_false_confirmation_misleads_no_gauge(void **state)
{
    (void)state;
    struct link_gauge gauge = LINK_GAUGE_UNMEASURED;
    link_gauge_sent(&gauge, 100, clock_ns);
    link_gauge_confirmed(&gauge, 100, clock_ns += 100 * MS_NS);
    link_gauge_sent(&gauge, 40 * FRAME_BYTES, clock_ns);
    link_gauge_confirmed(&gauge, FRAME_BYTES, clock_ns += 500 * MS_NS);
    assert_in_range(link_gauge_slack_ms(&gauge, clock_ns), 1, 1000);

    gauge = steady_link(1, 2, 1);
    link_gauge_confirmed(&gauge, UINT32_MAX, clock_ns += 60000 * MS_NS);
    assert_in_range(link_gauge_bytes_per_s(&gauge), 240000000, 260000000);
    assert_int_equal(link_gauge_slack_ms(&gauge, clock_ns), 0);
}

/* Two wires, joined by a file each way, so that a frame is on its way until it is asked for. */
struct joined {
    struct wire ends[2];
    struct buf text, noise;
};

static void join(struct joined *link, bool login_node)
{
    *link = (struct joined){0};
    struct error err;
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "down" : "up";
        link->ends[i].write_fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
        link->ends[!i].read_fd = open(name, O_RDONLY);
        assert_int_equal(pthread_mutex_init(&link->ends[i].write_lock, NULL), 0);
        assert_ok(compressors_new(1, login_node, &link->ends[i].compressors, &err));
    }
    uint64_t seed = 1;
    /* Lines that start alike, so that a longer search finds a longer match. */
    while (link->text.len < 300000) {
        buf_puts(&link->text, "\n");
        for (size_t word = 0, path = 1; word < 10; word++) {
            path = 2 * path + random_below(&seed, 2);
            buf_printf(&link->text, "%zx ", path * 0x9e3779b1);
        }
    }
    buf_put_zeros(&link->noise, 4 << 20);
    random_fill(&seed, link->noise.data, link->noise.len);
}

static void part(struct joined *link)
{
    for (int i = 0; i < 2; i++) {
        io_close(&link->ends[i].read_fd);
        io_close(&link->ends[i].write_fd);
        compressors_free(link->ends[i].compressors);
    }
    buf_free(&link->text);
    buf_free(&link->noise);
}

/* Returns its size on the wire. */
static size_t cross(struct joined *link, int from, const struct buf *message)
{
    struct error err;
    struct frame frame;
    assert_ok(wire_send(&link->ends[from], FRAME_BATCH, 0, message, &err));
    assert_ok(wire_read_header(&link->ends[!from], &frame, &err));
    assert_ok(wire_read_body(&link->ends[!from], &frame, message->len, &err));
    assert_ok(wire_unpack_frame(&frame, &err));
    assert_memory_equal(frame.body.data, message->data, message->len);
    buf_free(&frame.body);
    return frame.stored_bytes;
}

static void wait_on_the_wire(struct joined *link, uint64_t wait_ms)
{
    compressors_note_waiting(link->ends[0].compressors, true);
    clock_ns += wait_ms * MS_NS;
    compressors_note_waiting(link->ends[0].compressors, false);
}

static void confirm(struct joined *link)
{
    cross(link, 1, &(struct buf){(uint8_t *)"ok", 2});
}

/* Leaves the link with over two seconds' work. */
static void swamp(struct joined *link)
{
    for (int i = 0; i < 6; i++)
        cross(link, 0, &link->noise);
    wait_on_the_wire(link, 2500);
}

static void frames_shrink_as_the_backlog_grows_and_are_quick_again_once_it_is_gone(void **state)
{
    (void)state;
    struct joined link;
    join(&link, false);
    size_t idle_bytes = cross(&link, 0, &link.text);
    cross(&link, 0, &link.noise);
    size_t busy_bytes = cross(&link, 0, &link.text);
    assert_in_range(busy_bytes, 1, idle_bytes - idle_bytes / 20);

    swamp(&link);
    assert_in_range(cross(&link, 0, &link.text), 1, busy_bytes - busy_bytes / 20);

    confirm(&link);
    assert_int_equal(cross(&link, 0, &link.text), idle_bytes);
    part(&link);
}

static void time_that_is_spent_here_does_not_pass_for_a_slow_link(void **state)
{
    (void)state;
    struct joined link;
    join(&link, false);
    size_t idle_bytes = cross(&link, 0, &link.text);
    cross(&link, 0, &link.noise);
    clock_ns += 2500 * MS_NS;
    confirm(&link);
    cross(&link, 0, &link.noise);
    assert_true(cross(&link, 0, &link.text) >= idle_bytes);
    part(&link);
}

static void cpus_that_others_want_are_not_spent_on_a_strong_level(void **state)
{
    (void)state;
    struct joined link;
    join(&link, false);
    size_t idle_bytes = cross(&link, 0, &link.text);
    swamp(&link);
    struct buf packed = {0};
    tick_ns = 3600000 * MS_NS; /* as if this thread were kept from running */
    assert_true(compressors_pack(link.ends[0].compressors, &link.text, &packed));
    tick_ns = 0;
    assert_int_equal(cross(&link, 0, &link.text), idle_bytes);
    buf_free(&packed);
    part(&link);
}

static void a_login_node_is_spared_the_strongest_levels(void **state)
{
    (void)state;
    struct joined link;
    join(&link, true);
    cross(&link, 0, &link.noise);
    size_t busy_bytes = cross(&link, 0, &link.text);
    swamp(&link);
    assert_int_equal(cross(&link, 0, &link.text), busy_bytes);
    part(&link);
}

static void a_process_with_little_cpu_time_left_stays_quick(void **state)
{
    (void)state;
    struct joined link;
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_CPU, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_CPU, &(struct rlimit){9, before.rlim_max}), 0);
    join(&link, false);
    assert_int_equal(setrlimit(RLIMIT_CPU, &before), 0);
    size_t idle_bytes = cross(&link, 0, &link.text);
    cross(&link, 0, &link.noise);
    assert_int_equal(cross(&link, 0, &link.text), idle_bytes);
    part(&link);
}

static void what_samples_take_for_noise_is_searched_only_on_a_slow_link(void **state)
{
    (void)state;
    struct joined link;
    join(&link, false);
    memset(link.noise.data + 100000, 0, 300000);
    assert_in_range(cross(&link, 0, &link.noise), 1, link.noise.len - 200000);
    wait_on_the_wire(&link, 5);
    confirm(&link);
    assert_int_equal(cross(&link, 0, &link.noise), link.noise.len);
    assert_in_range(cross(&link, 0, &link.text), 1, link.text.len / 2);
    part(&link);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_queue_is_slack_and_a_long_round_trip_is_not),
        cmocka_unit_test(more_streams_are_for_a_link_that_one_cannot_fill),
        cmocka_unit_test(a_slow_start_a_pause_or_a_false_confirmation_misleads_no_gauge),
        scratch_test(frames_shrink_as_the_backlog_grows_and_are_quick_again_once_it_is_gone),
        scratch_test(time_that_is_spent_here_does_not_pass_for_a_slow_link),
        scratch_test(cpus_that_others_want_are_not_spent_on_a_strong_level),
        scratch_test(a_login_node_is_spared_the_strongest_levels),
        scratch_test(a_process_with_little_cpu_time_left_stays_quick),
        scratch_test(what_samples_take_for_noise_is_searched_only_on_a_slow_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
