/* Names stay text wherever they are shown, and numbers read and print as people expect. */
#include "../support/support.h"

#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>

static void assert_turns(void (*put)(struct buf *, const char *), const char *text,
                         const char *expected)
{
    struct buf out = {0};
    put(&out, text);
    assert_string_equal(buf_text(&out), expected);
    buf_free(&out);
}

static void control_characters_and_bad_bytes_are_escaped(void **state)
{
    (void)state;
    assert_turns(text_put_escaped, "caf\xc3\xa9 \n\033[2J\xc2\x9b\xff\xc0\xaf",
                 "caf\xc3\xa9 \\n\\x1b[2J\\xc2\\x9b\\xff\\xc0\\xaf");
    assert_turns(text_put_json, "\"\\\n\xc3\xa9\xff\xed\xa0\x80",
                 "\"\\\"\\\\\\u000a\xc3\xa9\\udcff\\udced\\udca0\\udc80\"");
}

static void a_shell_reads_back_any_word(void **state)
{
    (void)state;
    char word[256] = {0};
    for (int i = 1; i < 256; i++)
        word[i - 1] = (char)i;
    struct buf quoted = {0}, echoed = {0};
    text_put_shell_word(&quoted, word);
    shell(&echoed, "printf %%s %s", buf_text(&quoted));
    assert_string_equal(buf_text(&echoed), word);
    buf_free(&quoted);
    buf_free(&echoed);
}

static void sizes_parse_and_print(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"0", 0},          {"4096", 4096},     {"20M", 20 << 20}, {"20mib", 20 << 20},
                {"1.5G", 3 << 29}, {"20MB", 20000000}, {"0.1kB", 100}};
    static const char *const bad[] = {"", "M", "-1", "1 M", "1X", "1MM", "1,5M", "99999999999T"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(text_parse_size(good[i].text, &bytes));
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_parse_size(bad[i], &bytes));
    assert_true(text_parse_number("18446744073709551615", &bytes));
    assert_false(text_parse_number("18446744073709551616", &bytes));

    assert_contains(text_size(999).text, "999 B");
    assert_contains(text_size(999600).text, "1.0 MB");
    assert_contains(text_size(UINT64_MAX).text, "18.4 EB");
    assert_contains(text_count(1234567).text, "1,234,567");
    assert_contains(text_duration(185000).text, "3 min 05 s");
}

static void a_long_error_keeps_its_action_and_its_cause(void **state)
{
    (void)state;
    struct error err;
    char path[5000] = {0};
    memset(path, 'x', sizeof path - 1);
    assert_int_equal(error_sys(&err, ENOSPC, "cannot write %s/end", path), ERR_IO);
    error_prefix(&err, "on sunbird");
    assert_true(text_starts_with(err.message, "on sunbird: cannot write xxx"));
    assert_true(text_ends_with(err.message, "x/end: No space left on device"));
    assert_contains(err.hint, "free some space");
}

static void paths_are_tidied_checked_and_ordered(void **state)
{
    (void)state;
    char path[] = "/./a//b/../.c/./";
    path_tidy(path);
    assert_string_equal(path, "a/b/../.c");
    assert_contains(path_fault(path), "'..'");
    assert_null(path_fault("a/.../..b"));
    assert_true(path_within("a/b", "a") && path_within("a", "a") && !path_within("ab", "a"));
    assert_true(path_compare("a", "a/z") < 0 && path_compare("a/z", "a\1") < 0);
    assert_true(path_compare("z", "\xc3\xa9") < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_characters_and_bad_bytes_are_escaped),
        cmocka_unit_test(a_shell_reads_back_any_word),
        cmocka_unit_test(sizes_parse_and_print),
        cmocka_unit_test(a_long_error_keeps_its_action_and_its_cause),
        cmocka_unit_test(paths_are_tidied_checked_and_ordered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
