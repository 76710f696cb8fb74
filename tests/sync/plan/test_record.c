/* The sync record and its journal. */
#include "../../support/support.h"

#include "base/hash.h"
#include "sync/plan/record.h"

#include <stdio.h>
#include <string.h>

/* A record of format 1. Every later release must read these very bytes. */
static const char FORMAT_1[] =
    "hpcsync record\n"
    "\x01\x00\x00\x00"
    /* A folder that a push made. */
    "\x00\x03src\x00"
    "\x02"                                                     /* sent there */
    "\x02\x00\x00\x00\x00\x00\x00\x00\x00\x00\xed\x01\xe8\x01" /* base: modes 755 and 750 */
    "\x02\x00\x00\x00\x00\x00\x00\x00\x00\x00"                 /* here */
    "\x02\xe8\x01\x00"                                         /* there */
    /* src/a.py, tracked, with a write of other contents under way. */
    "\x03\x05/a.py\x00"
    "\x16\x09\x00\x00\x00\x00\x00\x00\x00"
    "\x01\xac\x02\x07\x00\x00\x00\x00\x00\x00\x00\xa4\x01\xa0\x01" /* 300 bytes, hash 7 */
    "\x01\x0b\x00\x00\x00\x00\x00\x00\x00"                         /* stamp 11 */
    "\x02\x09\x00\x00\x00\x00\x00\x00\x00"                         /* hash 9 */
    "\x01\xa0\x01\xac\x02\x80\xc4\x9f\xd5\x0c\x05"                 /* mtime 1700000000.000000005 */
    "\x0c\x00\x00\x00\x00\x00\x00\x00\x01"                         /* stamp 12, hash as base */
    "\x1a\xb8\xbd\x1c\xa7\xc4\xb5\x7e";                            /* checksum */
#define FORMAT_1_BYTES (sizeof FORMAT_1 - 1)

static int load(const void *data, size_t bytes, struct table *table, struct error *err)
{
    struct buf file = {0};
    buf_put(&file, data, bytes);
    int rc = record_decode(&file, table, err);
    buf_free(&file);
    return rc;
}

static int append(void *out, const void *data, size_t bytes)
{
    buf_put(out, data, bytes);
    return 0;
}

static void format_1_is_read_and_written_as_ever(void **state)
{
    (void)state;
    struct table table = {0};
    struct error err;
    assert_ok(load(FORMAT_1, FORMAT_1_BYTES, &table, &err));
    assert_int_equal(table.count, 2);
    assert_int_equal(table.rows[0].base.type, ENTRY_DIR);
    assert_int_equal(table.rows[0].base.mode[SIDE_FAR], 0750);

    const struct row *row = &table.rows[1];
    assert_string_equal(row->path, "src/a.py");
    assert_true(row->base.tracked && row->base.sent_to[SIDE_FAR] && !row->base.sent_to[SIDE_NEAR]);
    assert_true(row->pending && row->pending_side == SIDE_FAR && row->pending_hash == 9);
    assert_true(row->base.size == 300 && row->base.hash == 7);
    assert_true(row->state[SIDE_NEAR].stamp == 11 && row->hash[SIDE_NEAR] == 9);
    assert_true(row->state[SIDE_FAR].stamp == 12 && row->hash[SIDE_FAR] == 7);
    assert_true(row->state[SIDE_FAR].mtime_s == 1700000000 && row->state[SIDE_FAR].mtime_ns == 5);

    struct buf again = {0};
    assert_int_equal(record_encode(&table, append, &again), 0);
    assert_int_equal(again.len, FORMAT_1_BYTES);
    assert_memory_equal(again.data, FORMAT_1, FORMAT_1_BYTES);
    buf_free(&again);
    table_free(&table);
}

static void a_record_of_many_pieces_is_read_back_whole(void **state)
{
    (void)state;
    /* The last rows are not worth keeping, so the checksum may come in a piece of its own. */
    for (size_t kept = 0; kept < 9000; kept += 499) {
        struct table table = {0}, again = {0};
        for (size_t i = 0; i < kept + 3; i++) {
            char path[32];
            struct row *row = table_append(&table, path, snprintf(path, sizeof path, "d/%06zu", i));
            assert_non_null(row);
            row->state[SIDE_FAR] = (struct path_state){i, i, .type = i < kept ? ENTRY_FILE : 0};
        }
        struct buf file = {0};
        struct error err;
        assert_int_equal(record_encode(&table, append, &file), 0);
        assert_ok(record_decode(&file, &again, &err));
        assert_int_equal(again.count, kept);
        for (size_t i = 0; i < kept; i++) {
            assert_string_equal(again.rows[i].path, table.rows[i].path);
            assert_int_equal(again.rows[i].state[SIDE_FAR].size, i);
        }
        buf_free(&file);
        table_free(&again);
        table_free(&table);
    }
}

/* Records hold these hashes, so a change would turn every edited file into a conflict. */
static void the_hash_of_contents_is_as_ever(void **state)
{
    (void)state;
    uint8_t *zeros = calloc(1, CHUNK_BYTES + 1);
    assert_non_null(zeros);
    assert_int_equal(content_hash(0, zeros, 0), 0);
    assert_int_equal(content_hash(0, zeros, CHUNK_BYTES + 1), 0xc0c34595b28a2a0U);
    assert_int_equal(content_hash(0, zeros, CHUNK_BYTES) + content_hash(CHUNK_BYTES, zeros, 1),
                     0xc0c34595b28a2a0U);
    free(zeros);
}

static int decode(const void *data, size_t bytes, struct error *err)
{
    struct table table = {0};
    int rc = load(data, bytes, &table, err);
    table_free(&table);
    return rc;
}

static void seal(struct buf *record)
{
    record->len -= 8;
    buf_put_u64(record, hash64(record->data, record->len));
}

static void damage_is_told_apart_from_a_newer_format(void **state)
{
    (void)state;
    struct error err;
    struct buf record = {0};
    buf_put(&record, FORMAT_1, FORMAT_1_BYTES);
    for (size_t cut = 0; cut < record.len; cut++)
        assert_int_equal(decode(record.data, cut, &err), ERR_DAMAGED);
    for (size_t bit = 0; bit < record.len * 8; bit++) {
        record.data[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(decode(record.data, record.len, &err), ERR_DAMAGED);
        seal(&record); /* with a true checksum, the parser alone must hold */
        assert_int_not_equal(decode(record.data, record.len, &err), ERR_NOMEM);
        memcpy(record.data, FORMAT_1, FORMAT_1_BYTES);
    }
    record.data[strlen("hpcsync record\n")] = 2;
    seal(&record);
    assert_int_equal(decode(record.data, record.len, &err), ERR_TOO_NEW);
    assert_contains(err.hint, "upgrade hpcstage");
    buf_free(&record);
}

static void a_newer_record_stops_the_sync_and_is_left_as_it_is(void **state)
{
    (void)state;
    struct table table = {0};
    struct record *record;
    struct error err;
    char *cwd = realpath(".", NULL);
    assert_int_equal(setenv("XDG_STATE_HOME", cwd, 1), 0);
    free(cwd);

    /* Records are found by this name, which every later release must keep too. */
    static const char path[] = "hpcsync/23ef3ebcbecb4bd4-01c969e1ff4fa524.record";
    struct buf file = {0};
    buf_put(&file, FORMAT_1, FORMAT_1_BYTES);
    write_bytes(path, file.data, file.len);
    assert_ok(record_open("/vit", "me@sunbird:22:/scratch/vit", true, NULL, &table, &record, &err));
    assert_int_equal(table.count, 2);
    record_close(record);
    table_free(&table);

    file.data[strlen("hpcsync record\n")] = 2;
    seal(&file);
    write_bytes(path, file.data, file.len);
    write_bytes("newer", file.data, file.len);
    assert_int_equal(
        record_open("/vit", "me@sunbird:22:/scratch/vit", true, NULL, &table, &record, &err),
        ERR_TOO_NEW);
    assert_contains(err.hint, "upgrade hpcstage");
    shell(NULL, "cmp newer %s", path);
    buf_free(&file);
}

static void a_journal_cut_anywhere_gives_its_whole_entries(void **state)
{
    (void)state;
    static const char *const paths[] = {"z", "src/a.py", "b", "z"};
    struct buf journal = {0};
    size_t ends[COUNT_OF(paths)];
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        record_intend(&journal, &(struct row){paths[i]}, SIDE_NEAR, 100 + i);
        ends[i] = journal.len;
    }
    for (size_t cut = 0; cut <= journal.len; cut++) {
        struct table table = {0};
        struct error err;
        assert_ok(load(FORMAT_1, FORMAT_1_BYTES, &table, &err));
        assert_ok(record_replay(journal.data, cut, &table, &err));
        assert_int_equal(table.count, 2 + (cut >= ends[0]) + (cut >= ends[2]));
        assert_int_equal(table_find(&table, "src/a.py")->pending_hash, cut >= ends[1] ? 101 : 9);
        if (cut >= ends[0])
            assert_int_equal(table_find(&table, "z")->pending_hash, cut >= ends[3] ? 103 : 100);
        table_free(&table);
    }
    buf_free(&journal);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_1_is_read_and_written_as_ever),
        cmocka_unit_test(a_record_of_many_pieces_is_read_back_whole),
        cmocka_unit_test(the_hash_of_contents_is_as_ever),
        cmocka_unit_test(damage_is_told_apart_from_a_newer_format),
        scratch_test(a_newer_record_stops_the_sync_and_is_left_as_it_is),
        cmocka_unit_test(a_journal_cut_anywhere_gives_its_whole_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
