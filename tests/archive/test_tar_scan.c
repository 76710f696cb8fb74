/* Listing plain tars that GNU tar wrote, and headers that we wrote. */
#include "../support/support.h"

#include "archive/tar/tar_header.h"
#include "os/io.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct listing {
    struct input input;
    struct buf text;
};

/* One line for each member, with the start of its content. */
static int note(void *context, const struct member *member, struct error *err)
{
    struct listing *listing = context;
    char start[8] = "";
    int rc = input_read(&listing->input, member->position, start,
                        MIN_OF(member->size, sizeof start - 1), err);
    buf_printf(&listing->text, "%c %s %o %lld %llu %s\n", "fdlho"[member->type], member -> path,
               member -> mode, (long long)member -> mtime_s, (unsigned long long)member -> size,
               member -> target ? member -> target : start);
    return rc;
}

/* Scans "a.tar", which must list as `expected` unless that is NULL. */
static int scan(const struct buf *expected)
{
    struct error err;
    struct listing listing = {0};
    int fd = open("a.tar", O_RDONLY);
    assert_ok(input_from_fd(fd, "a.tar", &listing.input, &err));
    int rc = tar_scan(&listing.input, note, &listing, &err);
    if (expected) {
        assert_int_equal(listing.text.len, expected->len);
        assert_memory_equal(listing.text.data, expected->data, expected->len);
    }
    buf_free(&listing.text);
    io_close(&fd);
    return rc;
}

static void long_names_are_read_in_each_dialect(void **state)
{
    (void)state;
    static const char *const formats[] = {"ustar", "gnu", "pax"};
    char dir[91] = "";
    memset(dir, 'd', sizeof dir - 1);
    shell(NULL, "mkdir %s && printf text >a && ln a %s/%s && ln -s a link && mkfifo pipe", dir, dir,
          dir);

    struct buf expected = {0};
    buf_printf(&expected, "f a 644 7 4 text\nd %s/ 755 7 0 \nh %s/%s 644 7 0 a\n", dir, dir, dir);
    buf_puts(&expected, "l link 777 7 0 a\no pipe 644 7 0 \n");
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        shell(NULL, "tar --format=%s --mtime=@7 -cf a.tar a d* link pipe", formats[i]);
        assert_int_equal(scan(&expected), 0);
    }
    buf_free(&expected);
}

static void large_numbers_round_trip_and_tar_agrees(void **state)
{
    (void)state;
    uint8_t header[TAR_BLOCK_BYTES];
    struct member member = {"huge", .size = 9ull << 30, .mtime_s = -5, .mode = 0600};
    tar_header_write(&member, header);
    write_bytes("a.tar", header, sizeof header);
    assert_int_equal(truncate("a.tar", (off_t)(sizeof header + member.size + TAR_END_BYTES)), 0);

    struct buf text = {0};
    buf_puts(&text, "f huge 600 -5 9663676416 \n");
    assert_int_equal(scan(&text), 0);
    shell(&text, "tar --utc --full-time -tvf a.tar");
    assert_contains(buf_text(&text), "9663676416 1969-12-31 23:59:55 huge");
    buf_free(&text);
}

static void what_is_not_one_range_or_is_damaged_is_refused(void **state)
{
    (void)state;
    shell(NULL, "truncate -s 1M holes && tar -Scf a.tar holes");
    assert_int_equal(scan(NULL), ERR_UNSUPPORTED);
    shell(NULL, "tar --format=pax -Scf a.tar holes");
    assert_int_equal(scan(NULL), ERR_UNSUPPORTED);
    shell(NULL, "touch a b && tar -cf a.tar a b && printf X | dd of=a.tar bs=1 seek=512 "
                "conv=notrunc status=none");
    assert_int_equal(scan(NULL), ERR_DAMAGED);
    shell(NULL, "tar --format=pax -cf a.tar a && printf 999 | dd of=a.tar bs=1 seek=512 "
                "conv=notrunc status=none");
    assert_int_equal(scan(NULL), ERR_DAMAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(long_names_are_read_in_each_dialect),
        scratch_test(large_numbers_round_trip_and_tar_agrees),
        scratch_test(what_is_not_one_range_or_is_damaged_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
