/* Which results may take their names at the destination. The files are real, and the times not. */
#include "../../support/support.h"

#include "base/path.h"
#include "os/node/own_path.h"
#include "stage/out/out_choice.h"

#include <signal.h>
#include <string.h>

#define SETTLE_MS 10000
#define ZIP_END_BYTES 22

enum contents {
    RAW,
    TEXT,
    ZIP,
    ENDLESS_ZIP,
    TENSORS, /* a safetensors file that should have 100,000 bytes */
};

static struct out_table table;
static uint64_t now_ms;

static void start_afresh(void)
{
    shell(NULL, "rm -rf out && mkdir out");
    out_table_free(&table);
    table = (struct out_table){.root = "out", .sees_writers = true};
    now_ms = 1000000;
}

static void look(void)
{
    struct error err;
    assert_ok(out_table_look(&table, now_ms, UINT64_MAX, &err));
}

static void put(const char *path, enum contents contents, size_t bytes)
{
    static char data[1 << 21];
    static const char index[] = "\x40\0\0\0\0\0\0\0{\"w\":{\"data_offsets\":[0,99928]}}";
    memset(data, contents == TEXT ? '\n' : 0, bytes);
    if (contents == ZIP || contents == ENDLESS_ZIP)
        memcpy(data, "PK\3\4", sizeof "PK\3\4");
    if (contents == ZIP)
        memcpy(data + bytes - ZIP_END_BYTES, "PK\5\6", sizeof "PK\5\6");
    if (contents == TENSORS)
        memcpy(data, index, sizeof index);
    write_bytes(own_path_in("out", path).text, data, bytes);
    struct own_path folder = own_path("%.*s", (int)path_dir_len(path), path);
    if (*folder.text && !out_table_find(&table, folder.text))
        out_table_hear(&table, OUT_WRITTEN, folder.text, now_ms);
    out_table_hear(&table, OUT_WRITTEN, path, now_ms);
    look();
}

static void save(const char *path, enum contents contents, size_t bytes)
{
    put(path, contents, bytes);
    out_table_hear(&table, OUT_CLOSED, path, ++now_ms);
    look();
}

static void deliver_all(void)
{
    FOR_EACH_PENDING (file, &table)
        out_table_settle(&table, file);
    out_table_tidy(&table);
    now_ms += 10 * SETTLE_MS;
}

static enum out_fate fate_of(const char *path, struct out_ending ending)
{
    (void)out_choose_files(&table, &(struct out_moment){now_ms, SETTLE_MS, ending});
    const struct out_file *file = out_table_find(&table, path);
    assert_non_null(file);
    return file->fate;
}

static void no_doubtful_successor_destroys_a_whole_file(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        enum contents contents;
        int bytes, status, signalled;
        enum out_fate fate;
        int kept; /* the version that it replaces */
    } cases[] = {
        {"last.pt", ZIP, 99990, 1, false, OUT_SEND},
        {"last.pt", ZIP, 99990, 143, true, OUT_SEND},
        {"last.pt", ZIP, 600, 1, false, OUT_SET_ASIDE},
        {"last.pt", ZIP, 94000, 143, true, OUT_SET_ASIDE},
        {"last.pt", ZIP, 30000, 0, true, OUT_SET_ASIDE},
        {"last.pt", ZIP, 94000, 0, true, OUT_SEND, true},
        {"last.pt", ZIP, 94000, 1, false, OUT_SEND, true},
        {"last.pt", ZIP, 94000, 0, false, OUT_SEND},
        {"last.pt", ZIP, 50000, 0, false, OUT_SEND, true},
        {"last.pt", ENDLESS_ZIP, 99000, 0, false, OUT_SET_ASIDE},
        {"images.zip.001", ENDLESS_ZIP, 100000, 0, false, OUT_SEND},
        {"w.safetensors", TENSORS, 100000, 0, false, OUT_SEND},
        {"w.safetensors", TENSORS, 99999, 0, false, OUT_SET_ASIDE},
        {"w.safetensors", TENSORS, 20, 0, false, OUT_SET_ASIDE},
        {"w.bin", RAW, 30000, 0, false, OUT_SEND, true},
        {"scores.csv", TEXT, 30000, 143, true, OUT_SET_ASIDE},
        {"scores.jsonl", TEXT, 30000, 1, false, OUT_SET_ASIDE},
        {"scores.csv", TEXT, 30000, 0, false, OUT_SEND, true},
        {"scores.csv", TEXT, 100100, 143, true, OUT_SEND},
        {"train.log", TEXT, 30000, 143, true, OUT_SEND, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_afresh();
        save(cases[i].name, RAW, 100000);
        deliver_all();
        save(cases[i].name, cases[i].contents, (size_t)cases[i].bytes);
        now_ms += 500;
        struct out_ending ending = {.signal_ms = cases[i].signalled ? now_ms - 500 : 0,
                                    .ended_ms = now_ms,
                                    .status = cases[i].status};
        if (fate_of(cases[i].name, ending) != cases[i].fate ||
            (cases[i].fate == OUT_SEND &&
             out_table_find(&table, cases[i].name)->shrinks != cases[i].kept))
            fail_msg("case %zu", i);
    }
}

static void text_that_trickles_in_is_a_log_under_any_name(void **state)
{
    (void)state;
    static const struct {
        enum contents contents;
        int spell_bytes, spell_ms, is_log;
    } cases[] = {
        {TEXT, 30, 3000, true},
        {TEXT, 30, 200, false},
        {TEXT, 400000, 3000, false},
        {RAW, 30, 3000, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_afresh();
        for (int spell = 1; spell <= 5; spell++) {
            now_ms += cases[i].spell_ms;
            put("metrics.json", cases[i].contents, (size_t)spell * cases[i].spell_bytes);
        }
        out_table_find(&table, "metrics.json")->held = true;
        now_ms += SETTLE_MS;
        assert_int_equal(fate_of("metrics.json", (struct out_ending){0}),
                         cases[i].is_log ? OUT_SEND : OUT_WAIT);
        struct out_ending killed = {.ended_ms = now_ms, .status = 128 + SIGKILL};
        assert_int_equal(fate_of("metrics.json", killed),
                         cases[i].is_log ? OUT_SEND : OUT_SET_ASIDE);
    }
}

static void a_checkpoint_that_lacks_files_needs_a_good_end(void **state)
{
    (void)state;
    static const char *const names[] = {"config", "weights", "optimizer"};
    static const struct {
        int before, written, status; /* which is -1 while it runs */
        enum out_fate fate;
    } cases[] = {
        {3, 2, 1, OUT_SET_ASIDE}, {3, 2, -1, OUT_WAIT}, {3, 2, 0, OUT_SEND},
        {3, 3, 1, OUT_SEND},      {3, 3, -1, OUT_SEND}, {0, 2, 1, OUT_SEND},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_afresh();
        for (int k = 0; k < cases[i].before; k++)
            save(own_path_in("checkpoint-2", names[k]).text, RAW, 10);
        save("checkpoint-2/eval.log", TEXT, 10);
        deliver_all();
        for (int k = 0; k < cases[i].written; k++)
            save(own_path_in("checkpoint-4", names[k]).text, RAW, 10);
        now_ms += 30000; /* torchrun gives the other workers so long */
        struct out_ending ending = {.ended_ms = now_ms, .status = cases[i].status};
        if (fate_of("checkpoint-4/weights",
                    cases[i].status < 0 ? (struct out_ending){0} : ending) != cases[i].fate)
            fail_msg("case %zu", i);
        now_ms += 600000;
        assert_int_equal(fate_of("checkpoint-4/weights", (struct out_ending){0}), OUT_SEND);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(no_doubtful_successor_destroys_a_whole_file),
        scratch_test(text_that_trickles_in_is_a_log_under_any_name),
        scratch_test(a_checkpoint_that_lacks_files_needs_a_good_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
