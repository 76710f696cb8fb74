/* The sync record and its journal, and the plan that is made from whatever they say. */
#include "fuzz.h"

#include "base/hash.h"
#include "base/path.h"
#include "sync/plan/plan.h"
#include "sync/plan/record.h"

#include <string.h>

static int append(void *out, const void *data, size_t bytes)
{
    buf_put(out, data, bytes);
    return 0;
}

void fuzz_start(void)
{
    const struct path_state file = {300, 11, 1700000000, 5, 0644, ENTRY_FILE};
    const struct path_state folder = {.mode = 0755, .type = ENTRY_DIR};
    struct row rows[] = {
        {"src", {folder, folder}, .base = {.type = ENTRY_DIR, .sent_to = {false, true}}},
        {"src/a.py",
         {file, file},
         {9, 7},
         {7, 300, {0644, 0640}, ENTRY_FILE, .tracked = true},
         9,
         {HASH_KNOWN, HASH_KNOWN},
         .pending = true},
        {"src/b", .state[SIDE_FAR] = {.type = ENTRY_SYMLINK}},
    };
    struct buf seed = {0};
    record_encode(&(struct table){rows, COUNT_OF(rows)}, append, &seed);
    fuzz_seed(seed.data, seed.len - sizeof(uint64_t));
    buf_clear(&seed);
    record_intend(&seed, &rows[1], SIDE_FAR, 9);
    record_intend(&seed, &rows[0], SIDE_NEAR, 1);
    fuzz_seed(seed.data, seed.len);
    buf_free(&seed);
}

/* Gives each entry of a journal its true checksum. */
static void seal_journal(uint8_t *data, size_t bytes)
{
    for (struct cursor in = cursor_over(data, bytes); in.left;) {
        size_t start = bytes - in.left;
        cursor_u8(&in);
        cursor_string(&in);
        cursor_bytes(&in, 12);
        if (in.failed)
            return;
        size_t end = bytes - in.left - 4;
        uint64_t checksum = hash64(data + start, end - start);
        for (size_t i = 0; i < 4; i++)
            data[end + i] = checksum >> 8 * i;
    }
}

/* What was loaded is in order, and can be saved and loaded again. */
static void check_table(struct table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        fuzz_assert(!path_fault(table->rows[i].path));
        fuzz_assert(!i || path_compare(table->rows[i - 1].path, table->rows[i].path) < 0);
        table->rows[i].in_scope = true;
    }
    struct table again = {0};
    struct buf saved = {0};
    struct error err;
    fuzz_assert(!record_encode(table, append, &saved));
    fuzz_assert(!record_decode(&saved, &again, &err));
    table_free(&again);
    buf_free(&saved);
    for (enum side to = SIDE_NEAR; to <= SIDE_FAR; to++)
        plan_table(table, &(struct plan_rules){to, .delete_all = true});
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct table table = {0};
    struct buf file = {0};
    struct error err;
    buf_put(&file, data, bytes);
    buf_put_u64(&file, hash64(data, bytes));
    if (record_decode(&file, &table, &err))
        table_free(&table);
    check_table(&table);

    buf_clear(&file);
    buf_put(&file, data, bytes);
    seal_journal(file.data, file.len);
    fuzz_assert(!record_replay(file.data, file.len, &table, &err));
    check_table(&table);
    table_free(&table);
    buf_free(&file);
}
