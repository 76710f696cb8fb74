/* Decoding in parallel gives what the formats' own libraries and tools give. Segments are made
 * small, so that a little data has many. */
#include "../support/support.h"

#include "gzip_streams.h"
#include "os/thread.h"
#include "source/serial/inflate/inflater.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

enum flavour {
    TEXT,   /* long matches, whose markers never die out */
    NOISE,  /* stored blocks */
    SKEWED, /* literals with long codes */
    RUNS,   /* short periods */
    FLAVOURS,
    MIXED = FLAVOURS,
};

static void append_data(struct buf *out, uint64_t *seed, enum flavour flavour, size_t bytes)
{
    size_t end = out->len + bytes;
    while (out->len < end) {
        size_t count = 1 + random_below(seed, 40000), stop = out->len + count;
        enum flavour now = flavour == MIXED ? (enum flavour)random_below(seed, FLAVOURS) : flavour;
        while (out->len < stop) {
            uint64_t word = random_next(seed);
            if (now == TEXT)
                buf_printf(out, "sample_%03u.jpg,%u\n", (unsigned)(word % 997),
                           (unsigned)word >> 28);
            else if (now == NOISE)
                buf_put_u64(out, word);
            else if (now == SKEWED)
                buf_put_u8(out, (uint8_t)(8 * __builtin_ctzll(word | 1u << 30) + (word >> 61)));
            for (size_t i = 0; now == RUNS && i < word % 600; i++)
                buf_put_u8(out, (uint8_t)((word >> 16) + i % (1 + (word >> 32) % 20)));
        }
    }
    assert_false(out->failed);
    out->len = end;
}

/* Returns the share that workers decoded. */
static double assert_decodes(struct decoding_setup setup, const struct buf *packed,
                             const struct buf *plain)
{
    struct decoded result = decode_memory(&setup, packed->data, packed->len);
    if (result.err.code)
        fail_msg("%s", result.err.message);
    assert_int_equal(result.out.len, plain->len);
    assert_true(!plain->len || !memcmp(result.out.data, plain->data, plain->len));
    buf_free(&result.out);
    return (double)result.bytes_from_workers / (double)MAX_OF(plain->len, 1);
}

static struct gzip_recipe random_recipe(uint64_t *seed)
{
    static const int flushes[] = {Z_NO_FLUSH, Z_SYNC_FLUSH, Z_FULL_FLUSH, Z_PARTIAL_FLUSH, Z_BLOCK};
    struct gzip_recipe recipe = {.level = (int)random_below(seed, 7)};
    recipe.memory_level = 1 + (int)random_below(seed, 8);
    recipe.strategy = random_below(seed, 2) ? 0 : (int)random_below(seed, Z_FIXED + 1);
    recipe.flush = flushes[random_below(seed, COUNT_OF(flushes))];
    recipe.flush_bytes = 500 + random_below(seed, 50000);
    return recipe;
}

static struct decoding_setup random_setup(uint64_t *seed)
{
    static const int jobs[] = {1, 2, 2, 3, 8, 32};
    struct decoding_setup setup = {decode_gzip, jobs[random_below(seed, COUNT_OF(jobs))]};
    setup.segment_bytes = (size_t)2048 << random_below(seed, 8);
    setup.as_pipe = random_below(seed, 2);
    return setup;
}

static void any_gzip_stream_agrees_with_zlib_whole_cut_or_flipped(void **state)
{
    (void)state;
    const char *rounds = getenv("HPC_TEST_ROUNDS");
    for (uint64_t round = 0; round < (rounds ? strtoull(rounds, NULL, 10) : 40); round++) {
        uint64_t seed = round;
        struct buf plain = {0}, gzip = {0};
        for (size_t members = 1 + random_below(&seed, 4); members--;) {
            size_t from = plain.len, most = random_below(&seed, 4) ? 300000 : 300;
            enum flavour flavour = (enum flavour)random_below(&seed, FLAVOURS + 1);
            append_data(&plain, &seed, flavour, 1 + random_below(&seed, most));
            struct gzip_recipe recipe = random_recipe(&seed);
            gzip_append(&gzip, &recipe, plain.data + from, plain.len - from);
            buf_put_zeros(&gzip, random_below(&seed, 4) ? 0 : 700);
        }
        assert_decodes(random_setup(&seed), &gzip, &plain);
        for (int harm = 0; harm < 6; harm++) {
            struct decoding_setup setup = random_setup(&seed);
            size_t at = random_below(&seed, gzip.len);
            uint8_t flip = harm ? (uint8_t)(1 << random_below(&seed, 8)) : 0;
            gzip.data[at] ^= flip;
            if (!gzip_agrees_with_zlib(&setup, gzip.data, flip ? gzip.len : at))
                fail_msg("round %d, harm %d", (int)round, harm);
            gzip.data[at] ^= flip;
        }
        buf_free(&plain);
        buf_free(&gzip);
    }
}

/* One member, pigz's flushes, and bgzip's many members. */
static void workers_do_nearly_all_of_the_inflating(void **state)
{
    (void)state;
    for (enum flavour flavour = 0; flavour <= MIXED; flavour++) {
        uint64_t seed = flavour;
        struct buf plain = {0};
        append_data(&plain, &seed, flavour, 2 << 20);
        for (int kind = 0; kind < 3; kind++) {
            struct buf gzip = {0};
            struct gzip_recipe recipe = {1, 4, 0, Z_SYNC_FLUSH, kind == 1 ? 30000 : 0};
            size_t member_bytes = kind == 2 ? 1 << 14 : plain.len;
            for (size_t at = 0; at < plain.len; at += member_bytes)
                gzip_append(&gzip, &recipe, plain.data + at, member_bytes);
            for (int as_pipe = 0; as_pipe < 2; as_pipe++) {
                struct decoding_setup setup = {decode_gzip, 3, 128 << 10, as_pipe};
                double share = assert_decodes(setup, &gzip, &plain);
                if (share < 0.8)
                    fail_msg("flavour %d, kind %d, pipe %d: %.2f", flavour, kind, as_pipe, share);
            }
            buf_free(&gzip);
        }
        buf_free(&plain);
    }
}

/* Stored blocks that hold gzip files are full of true headers of the wrong stream. */
static void false_starts_cost_only_time(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct buf text = {0}, plain = {0}, gzip = {0};
    append_data(&text, &seed, MIXED, 300000);
    for (int i = 0; i < 30; i++) {
        struct gzip_recipe recipe = random_recipe(&seed);
        gzip_append(&plain, &recipe, text.data, random_below(&seed, text.len >> i % 8));
        buf_put_zeros(&plain, i % 3 ? 0 : 100);
    }
    gzip_append(&gzip, &(struct gzip_recipe){0, 8}, plain.data, plain.len);
    for (int i = 0; i < 20; i++)
        assert_decodes(random_setup(&seed), &gzip, &plain);
    buf_free(&text);
    buf_free(&plain);
    buf_free(&gzip);
}

/* zlib writes it with a preset dictionary. Had the markers been given any meaning, the CRC of these
 * zeros might have passed. */
static void a_copy_from_before_the_member_is_damage(void **state)
{
    (void)state;
    uint64_t seed = 2;
    uint8_t zeros[300] = {0}, packed[40000];
    struct buf plain = {0};
    while (plain.len < 20000)
        buf_put_u8(&plain, (uint8_t)(1 + random_below(&seed, 30)));
    buf_put(&plain, zeros, sizeof zeros);
    z_stream zlib = {plain.data, (uInt)plain.len, .next_out = packed, sizeof packed};
    assert_int_equal(deflateInit2(&zlib, 9, Z_DEFLATED, -MAX_WBITS, 3, 0), Z_OK);
    assert_int_equal(deflateSetDictionary(&zlib, zeros, sizeof zeros), Z_OK);
    assert_int_equal(deflate(&zlib, Z_SYNC_FLUSH), Z_OK);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    deflateEnd(&zlib);

    struct buf gzip = {0};
    buf_put(&gzip, "\x1F\x8B\x08\0\0\0\0\0\0\3", 10);
    buf_put(&gzip, packed, zlib.total_out);
    buf_put_u32(&gzip, (uint32_t)crc32(0, plain.data, (uInt)plain.len));
    buf_put_u32(&gzip, (uint32_t)plain.len);
    for (int jobs = 1; jobs < 4; jobs++) {
        struct decoding_setup setup = {decode_gzip, jobs, 4096};
        struct decoded result = decode_memory(&setup, gzip.data, gzip.len);
        assert_contains(result.err.message, "corrupt");
        buf_free(&result.out);
    }
    buf_free(&plain);
    buf_free(&gzip);
}

static void a_gzip_header_may_have_every_field(void **state)
{
    (void)state;
    uint8_t packed[200];
    gz_header header = {.extra = (Bytef *)"BC\2\0xy",
                        .extra_len = 6,
                        .name = (Bytef *)"name",
                        .comment = (Bytef *)"comment",
                        .hcrc = 1};
    z_stream zlib = {(Bytef *)"text", 4, .next_out = packed, sizeof packed};
    assert_int_equal(deflateInit2(&zlib, 9, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    assert_int_equal(deflateSetHeader(&zlib, &header), Z_OK);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    deflateEnd(&zlib);

    struct decoding_setup setup = {decode_gzip, 1};
    assert_decodes(setup, &(struct buf){packed, zlib.total_out},
                   &(struct buf){(uint8_t *)"text", 4});
    for (size_t bit = 0; bit < 8 * zlib.total_out; bit++) {
        assert_true(gzip_agrees_with_zlib(&setup, packed, bit / 8));
        packed[bit / 8] ^= 1u << bit % 8;
        assert_true(gzip_agrees_with_zlib(&setup, packed, zlib.total_out));
        packed[bit / 8] ^= 1u << bit % 8;
    }
}

/* Windows writes these copies, and 7-Zip does not. */
static void deflate64_has_copies_of_64_kib(void **state)
{
    (void)state;
    /* A last block with the fixed codes, whose first bit is the highest. Numbers go lowest first.
     */
    static const char bits[] = "1 10"
                               "10010001 10010010 10010011"      /* abc */
                               "11000101 1111111111111111 00010" /* 65,538 from 3 back */
                               "11000101 1000000000000000 11111" /* 4 from 49,153 */
                               "11111111111111"                  /* + 16,383 back */
                               "0000000";
    uint8_t packed[64] = {0}, *out = malloc(70000);
    for (size_t i = 0, at = 0; bits[i]; i++)
        if (bits[i] != ' ')
            packed[at / 8] |= (uint8_t)((bits[i] - '0') << at % 8), at++;
    struct inflater *inflater = malloc(sizeof *inflater);
    assert_true(inflater && out);
    struct inflation io = {{packed, sizeof packed}, out, 0, 1000};
    inflater_restart(inflater, true);
    assert_int_equal(inflater_run(inflater, &io), INFLATE_NEEDS_ROOM);
    io.room = 70000;
    assert_int_equal(inflater_run(inflater, &io), INFLATE_END);
    assert_int_equal(io.at, 3 + 65538 + 4);
    for (size_t i = 0; i < io.at; i++)
        assert_int_equal(out[i], "abc"[(i < 3 + 65538 ? i : i - 65536) % 3]);
    free(inflater);
    free(out);
}

static void what_outgrows_a_segment_is_left_to_the_reader(void **state)
{
    (void)state;
    uint64_t seed = 3;
    struct buf plain = {0}, gzip = {0};
    append_data(&plain, &seed, TEXT, 1 << 20);
    buf_put_zeros(&plain, 24 << 20);
    append_data(&plain, &seed, TEXT, 1 << 20);
    gzip_append(&gzip, &(struct gzip_recipe){1, 5}, plain.data, plain.len);
    assert_decodes((struct decoding_setup){decode_gzip, 2}, &gzip, &plain);
    buf_free(&plain);
    buf_free(&gzip);
}

static const struct {
    const char *command;
    int (*decode)(struct byte_stream **in, struct error *err);
    double least_share; /* liblzma's workers cannot be seen */
} tools[] = {
    {"gzip -1 <plain", decode_gzip, 0.6},
    {"bzip2 -1 <plain", decode_bzip2, 0.8},
    {"split -b 150k --filter='bzip2 -1' plain", decode_bzip2, 0.8},
    {"split -b 100k --filter='zstd -1' plain", decode_zstd, 0.8},
    {"xz -0 -T2 --block-size=100k <plain", decode_xz},
    {"split -b 1200k --filter='xz -0 -T1' plain", decode_xz},
};

static struct buf write_plain(void)
{
    uint64_t seed = 4;
    struct buf plain = {0};
    append_data(&plain, &seed, MIXED, 1400000);
    write_bytes("plain", plain.data, plain.len);
    return plain;
}

static void each_tools_output_is_decoded_in_parallel_or_refused(void **state)
{
    (void)state;
    uint64_t seed = 5;
    struct buf plain = write_plain();
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        struct buf packed = {0};
        shell(&packed, "%s", tools[i].command);
        struct decoding_setup setup = {tools[i].decode, 1, 256 << 10};
        assert_decodes(setup, &packed, &plain);
        for (int round = 0; round < 2; round++) {
            setup.jobs = 2 + 7 * round;
            setup.as_pipe = round;
            assert_true(assert_decodes(setup, &packed, &plain) >= tools[i].least_share);

            size_t at = packed.len - 1 - random_below(&seed, packed.len / 8);
            struct decoded cut = decode_memory(&setup, packed.data, at);
            packed.data[at] ^= 4;
            struct decoded flipped = decode_memory(&setup, packed.data, packed.len);
            packed.data[at] ^= 4;
            assert_int_equal(cut.err.code, ERR_DAMAGED);
            assert_int_equal(flipped.err.code, ERR_DAMAGED);
            buf_free(&cut.out);
            buf_free(&flipped.out);
        }
        buf_free(&packed);
    }
    buf_free(&plain);
}

/* A block lists the byte values that it uses: 16 bits for each 16 of them. These spell the mark
 * that starts a block, so each block holds a false one. */
static void a_false_bzip2_mark_costs_only_time(void **state)
{
    (void)state;
    uint64_t seed = 6;
    struct buf values = {0}, plain = {0}, packed = {0};
    for (unsigned value = 0; value < 48; value++)
        if (UINT64_C(0x314159265359) >> (47 - value) & 1)
            buf_put_u8(&values, (uint8_t)value);
    /* A run would bring in its count as a value. */
    for (size_t at = 0; plain.len < 600000; buf_put_u8(&plain, values.data[at]))
        at = (at + 1 + random_below(&seed, values.len - 1)) % values.len;
    write_bytes("plain", plain.data, plain.len);
    shell(&packed, "bzip2 -1 <plain");
    /* Segments of a few bytes start between the true mark and the false. */
    assert_decodes((struct decoding_setup){decode_bzip2, 16, 8}, &packed, &plain);
    assert_decodes((struct decoding_setup){decode_bzip2, 2, 64 << 10, true}, &packed, &plain);
    buf_free(&values);
    buf_free(&plain);
    buf_free(&packed);
}

static void frames_within_frames_cost_only_time(void **state)
{
    (void)state;
    struct buf inner = write_plain(), plain = {0}, packed = {0};
    shell(&plain, "split -b 20k --filter='zstd -1' plain | tee frames");
    shell(&packed, "split -b 70k --filter='zstd --fast=50' frames");
    for (size_t bytes = 8 << 10; bytes < 1 << 20; bytes *= 4)
        assert_decodes((struct decoding_setup){decode_zstd, 3, bytes}, &packed, &plain);
    buf_free(&inner);
    buf_free(&plain);
    buf_free(&packed);
}

#ifdef __linux__
static void refused_threads_cost_only_time(void **state)
{
    (void)state;
    struct buf plain = write_plain();
    uid_t uid = getuid();
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NPROC, &limit), 0);
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        struct buf packed = {0};
        shell(&packed, "%s", tools[i].command);
        /* The limit does not bind while the real user is root. */
        assert_true(uid || !setresuid(65534, 65534, 0));
        assert_int_equal(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, limit.rlim_max}), 0);
        assert_int_equal(thread_probe(2), 1);
        assert_decodes((struct decoding_setup){tools[i].decode, 8, 64 << 10}, &packed, &plain);
        assert_int_equal(setrlimit(RLIMIT_NPROC, &limit), 0);
        assert_true(uid || !setresuid(0, 0, 0));
        buf_free(&packed);
    }
    buf_free(&plain);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_gzip_stream_agrees_with_zlib_whole_cut_or_flipped),
        cmocka_unit_test(workers_do_nearly_all_of_the_inflating),
        cmocka_unit_test(false_starts_cost_only_time),
        cmocka_unit_test(a_copy_from_before_the_member_is_damage),
        cmocka_unit_test(a_gzip_header_may_have_every_field),
        cmocka_unit_test(deflate64_has_copies_of_64_kib),
        cmocka_unit_test(what_outgrows_a_segment_is_left_to_the_reader),
        scratch_test(each_tools_output_is_decoded_in_parallel_or_refused),
        scratch_test(a_false_bzip2_mark_costs_only_time),
        scratch_test(frames_within_frames_cost_only_time),
#ifdef __linux__
        scratch_test(refused_threads_cost_only_time),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
