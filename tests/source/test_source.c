/* What staging asks of a source before it extracts it, and the threads that do so. */
#include "../support/support.h"

#include "source/contents.h"
#include "source/indexed/file_version.h"

#include <stdio.h>
#include <string.h>

static const struct source_options plain = {.jobs = 4};

static struct source *open_source(const char *path, const struct source_options *options)
{
    struct error err;
    struct source *source = NULL;
    assert_ok(source_open(path, options, NULL, &source, &err));
    return source;
}

static void pack(const char *from, const char *to)
{
    struct error err;
    struct source *source = open_source(from, &plain);
    assert_ok(source_write_pack(source, &(struct pack_target){".", to}, 1,
                                &(struct source_result){0}, &(struct pack_info){0}, &err));
    source_close(source);
}

static uint64_t fingerprint(const char *path, const struct source_options *options)
{
    struct error err;
    struct hash128 hash = {0};
    bool known = false;
    struct source *source = open_source(path, options);
    assert_ok(source_fingerprint(source, &hash, &known, &err));
    assert_true(known);
    source_close(source);
    return hash.low;
}

static void a_fingerprint_follows_the_source_and_the_options(void **state)
{
    (void)state;
    static const char *const paths[] = {"data", "data.tgz", "data.pack"}, *const patterns[] = {
                                                                              "x", NULL};
    uint64_t before[COUNT_OF(paths)];
    for (int round = 0; round < 2; round++) {
        write_text("data/sub/file", round ? "new" : "old");
        shell(NULL, "touch -d @%d data/sub/file && tar -czf data.tgz data && touch -d @%d data.tgz",
              round, round);
        pack("data", "data.pack");
        for (size_t i = 0; i < COUNT_OF(paths); i++) {
            uint64_t now = fingerprint(paths[i], &plain);
            assert_true(now == fingerprint(paths[i], &(struct source_options){.jobs = 1}));
            assert_true(now !=
                        fingerprint(paths[i], &(struct source_options){.excludes = patterns}));
            assert_true(now != fingerprint(paths[i], &(struct source_options){.nested = true}));
            assert_true(!round || now != before[i]);
            before[i] = now;
        }
    }
}

static void sizes_are_exact_where_the_source_tells(void **state)
{
    (void)state;
    static const char *const paths[] = {"data", "data.tar", "data.zip", "data.pack", "data.tar.gz"};
    write_text("data/small", "1");
    shell(NULL, "head -c 5000 /dev/zero >data/large && tar -cf data.tar data && gzip -k data.tar "
                "&& zip -qr data.zip data");
    pack("data", "data.pack");
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct error err;
        struct source_size size;
        struct source *source = open_source(paths[i], &plain);
        assert_string_equal(source_name(source), i == 3 ? "data.pack" : "data");
        assert_ok(source_measure(source, 4096, &size, &err));
        assert_int_equal(size.exact, i < 4);
        assert_true(size.exact ? size.bytes == 3 * 4096 && size.inodes == 3 : size.bytes < 5000);
        source_close(source);
    }
}

static void a_file_that_changes_after_it_was_listed_is_an_error(void **state)
{
    (void)state;
    static const char *const sizes[][2] = {{"10", "11"}, {"10", "9"}, {"0", "1"}, {"3M", "4M"}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct error err;
        shell(NULL, "mkdir -p data out && truncate -s %s data/file", sizes[i][0]);
        struct source *source = open_source("data", &plain);
        assert_ok(source_measure(source, 1, &(struct source_size){0}, &err));
        shell(NULL, "truncate -s %s data/file", sizes[i][1]);
        assert_int_equal(source_extract(source, "out", "out", &(struct source_result){0}, &err),
                         ERR_CONFLICT);
        assert_contains(err.message, "data/file changed");
        source_close(source);
    }
}

static void the_number_of_members_is_limited(void **state)
{
    (void)state;
    struct error err;
    struct member_table table = {&(struct read_settings){"many", &plain},
                                 .list.count = TABLE_MEMBER_LIMIT};
    assert_int_equal(member_table_add(&table, &(struct member){"a"}, NULL, &err), ERR_REFUSED);
    assert_contains(err.message, "two billion members");
}

enum {
    PARTS = 4,
    MEMBERS_A_PART = 2,
};

static int add_two(void *members, size_t number, struct member_table *table, struct error *err)
{
    int rc = 0;
    for (size_t i = number * MEMBERS_A_PART; i < (number + 1) * MEMBERS_A_PART && !rc; i++)
        rc = member_table_add(table, (struct member *)members + i, NULL, err);
    return rc;
}

/* Mostly in order, with now and then a name that repeats, goes back, or lies below a file. */
static void invent_members(uint64_t *seed, struct member members[PARTS * MEMBERS_A_PART])
{
    static const char *const names[] = {"a",   "a/._x", "a/b", "a/b/c", "a/c", "a/d",
                                        "a/e", "a/f",   "a/g", "a/h",   "a/i", "a/j",
                                        "b/a", "b/b",   "b/c", "c/.."};
    static const uint8_t rare_types[] = {MEMBER_HARDLINK, MEMBER_OTHER, MEMBER_FILE};
    for (size_t i = 0, at = 0; i < (size_t)PARTS * MEMBERS_A_PART; i++) {
        at = random_below(seed, 12) ? at + (i > 0) + random_below(seed, 2)
                                    : random_below(seed, at + 1);
        members[i] =
            (struct member){names[at], .type = at <= 2 && at != 1 ? MEMBER_DIR : MEMBER_FILE};
        if (!random_below(seed, 6))
            members[i].type = rare_types[random_below(seed, COUNT_OF(rare_types))];
        if (members[i].type == MEMBER_HARDLINK)
            members[i].target = members[random_below(seed, i + 1)].path;
    }
}

static void describe_roster(struct member_table *table, int rc, const struct error *err,
                            struct buf *out)
{
    if (!rc)
        member_table_finish(table);
    buf_printf(out, "%s; top %s; %d from macOS", rc ? err->message : "fine", table->top,
               (int)table->mac_files);
    for (size_t i = 0; i < table->list.count; i++) {
        const struct member_row *row = table->list.rows[i];
        buf_printf(out, "; %u %s %d %d %s", row->number, row->member.path, row->member.type,
                   row->state, row->member.target ? row->member.target : "");
    }
    member_table_free(table);
}

static void a_roster_filled_in_parts_equals_one_filled_in_turn(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 3000; round++) {
        struct member members[PARTS * MEMBERS_A_PART];
        invent_members(&seed, members);
        struct read_settings settings = {
            "source", &(struct source_options){.strip_components = round % 4 == 0}};
        struct member_table in_turn = {&settings}, in_parts = {&settings};
        struct buf expected = {0}, actual = {0};
        struct error err;
        int rc = 0;
        for (size_t i = 0; i < PARTS && !rc; i++)
            rc = add_two(members, i, &in_turn, &err);
        describe_roster(&in_turn, rc, &err, &expected);
        rc = member_table_add_parts(&in_parts, PARTS, add_two, members, round % 16 ? 1 : PARTS,
                                    &err);
        describe_roster(&in_parts, rc, &err, &actual);
        assert_string_equal(buf_text(&actual), buf_text(&expected));
        buf_free(&expected);
        buf_free(&actual);
    }
}

static void write_random_files(uint64_t seed)
{
    static uint8_t content[5 << 19];
    random_fill(&seed, content, sizeof content);
    for (int i = 0; i < 150; i++) {
        char path[64];
        snprintf(path, sizeof path, "data/%zu/%zu", random_below(&seed, 5),
                 random_below(&seed, 40));
        size_t bytes = random_below(&seed, i % 40 ? 20000 : sizeof content);
        write_bytes(path, content + sizeof content - bytes, bytes);
    }
}

static void many_threads_give_the_tree_that_tar_gives(void **state)
{
    (void)state;
    static const char *const paths[] = {"all.tar", "all.tar.zst", "all.pack", "data.zip", "data"};
    for (uint64_t seed = 1; seed <= 2; seed++) {
        write_random_files(seed);
        shell(NULL, "tar -rf all.tar data");
    }
    shell(NULL, "zstd -q1 all.tar && zip -qr0 data.zip data");
    pack("all.tar.zst", "all.pack");
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct error err;
        struct source_result result;
        struct source *source = open_source(paths[i], &plain);
        shell(NULL, "rm -rf out && mkdir out");
        assert_ok(source_extract(source, "out", "out", &result, &err));
        assert_string_equal(result.top, "data");
        shell(NULL, "diff -r data out/data");
        source_close(source);
    }
}

static void reading_waits_until_a_write_would_move_the_mtime(void **state)
{
    (void)state;
    static const struct {
        int64_t mtime_s;
        uint32_t mtime_ns;
        long wait_ms;
    } cases[] = {
        {100, 0, 710}, {99, 0, 0}, {100, 296000000, 6}, {100, 200000000, 0}, {5000, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tree_entry file = {.mtime_s = cases[i].mtime_s, .mtime_ns = cases[i].mtime_ns};
        assert_int_equal(file_version_unsettled_ms(&file, (struct timespec){100, 300000000}),
                         cases[i].wait_ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_fingerprint_follows_the_source_and_the_options),
        scratch_test(sizes_are_exact_where_the_source_tells),
        scratch_test(a_file_that_changes_after_it_was_listed_is_an_error),
        cmocka_unit_test(the_number_of_members_is_limited),
        cmocka_unit_test(a_roster_filled_in_parts_equals_one_filled_in_turn),
        scratch_test(many_threads_give_the_tree_that_tar_gives),
        cmocka_unit_test(reading_waits_until_a_write_would_move_the_mtime),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
