/* The level of compression follows the link. */
#include "../../support/support.h"

#include "os/io.h"
#include "sync/endpoint/agent/wire.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

/* A link that takes the start of a frame, and then no more. */
struct stalled {
    struct wire wire;
    const struct buf *message;
    pthread_t sender;
};

static void *send_until_cut(void *context)
{
    struct stalled *link = context;
    struct error err;
    (void)wire_send(&link->wire, FRAME_BATCH, 0, link->message, &err);
    return NULL;
}

static void stall(struct stalled *link, struct compressors *compressors, const struct buf *message)
{
    int ends[2];
    char first;
    assert_int_equal(pipe(ends), 0);
    *link =
        (struct stalled){{ends[0], ends[1], compressors, NULL, PTHREAD_MUTEX_INITIALIZER}, message};
    assert_int_equal(pthread_create(&link->sender, NULL, send_until_cut, link), 0);
    assert_int_equal(io_read(ends[0], &first, 1), 1);
}

static void cut(struct stalled *link)
{
    close(link->wire.read_fd);
    pthread_join(link->sender, NULL);
    close(link->wire.write_fd);
}

/* The size on the wire, once the level has had time to settle. */
static uint64_t settled_bytes(struct compressors *compressors, const struct buf *message)
{
    struct meter meter = {0};
    struct wire wire = {-1, open("/dev/null", O_WRONLY), compressors, &meter,
                        PTHREAD_MUTEX_INITIALIZER};
    struct error err;
    for (int i = 0; i < 7; i++) {
        meter.sent_bytes = 0;
        assert_ok(wire_send(&wire, FRAME_BATCH, 0, message, &err));
    }
    close(wire.write_fd);
    return meter.sent_bytes;
}

static void a_slow_link_gets_smaller_frames_and_a_fast_one_quicker_frames(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct buf text = {0}, noise = {0};
    /* Lines that start alike, so that a longer search finds a longer match. */
    while (text.len < 300000) {
        buf_puts(&text, "\n");
        for (size_t word = 0, path = 1; word < 10; word++) {
            path = 2 * path + random_below(&seed, 2);
            buf_printf(&text, "%zx ", path * 0x9e3779b1);
        }
    }
    buf_put_zeros(&noise, 2 << 20);
    random_fill(&seed, noise.data, noise.len);
    struct compressors *compressors;
    struct error err;
    assert_ok(wire_compressors_new(1, &compressors, &err));

    uint64_t fast_bytes = settled_bytes(compressors, &text);
    struct stalled links[2];
    for (size_t i = 0; i < COUNT_OF(links); i++)
        stall(&links[i], compressors, &noise);
    assert_in_range(settled_bytes(compressors, &text), 1, fast_bytes - fast_bytes / 20);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        cut(&links[i]);
    assert_int_equal(settled_bytes(compressors, &text), fast_bytes);

    wire_compressors_free(compressors);
    buf_free(&text);
    buf_free(&noise);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_link_gets_smaller_frames_and_a_fast_one_quicker_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
