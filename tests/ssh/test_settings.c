/* What is made of the output of `ssh -G`. */
#include "../support/support.h"

#include "ssh/link/settings.h"

#include <string.h>

static struct settings parse(const char *text, size_t bytes)
{
    struct settings settings = {.host = strdup("sunbird")};
    struct error err;
    buf_puts(&settings.lines, "hostname login\n");
    buf_put(&settings.lines, text, bytes);
    assert_ok(settings_parse(&settings, &err));
    return settings;
}

static uint64_t patience_s(const char *text)
{
    struct settings settings = parse(text, strlen(text));
    uint64_t seconds = keepalive_patience_s(settings_keepalive(&settings));
    settings_free(&settings);
    return seconds;
}

static void a_silent_link_gets_under_a_minute_whatever_the_settings(void **state)
{
    (void)state;
    assert_int_equal(patience_s("serveraliveinterval 0\nserveralivecountmax 3\n"), 50);
    assert_int_equal(patience_s("serveraliveinterval 300\nserveralivecountmax 3\n"), 50);
    assert_int_equal(patience_s("serveraliveinterval 5\nserveralivecountmax 0\n"), 50);
    assert_int_equal(patience_s("serveraliveinterval 5\nserveralivecountmax 2147483647\n"), 50);
    assert_int_equal(patience_s("serveraliveinterval 5\nserveralivecountmax 3\n"), 20);
}

static void a_stray_nul_hides_no_setting(void **state)
{
    (void)state;
    static const char text[] = "user a\0b\nport 22\nproxyjump gate\n";
    struct settings settings = parse(text, sizeof text - 1);
    assert_int_equal(settings_number(&settings, "port"), 22);
    assert_string_equal(settings_beyond_libssh(&settings), "ProxyJump");
    settings_free(&settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_silent_link_gets_under_a_minute_whatever_the_settings),
        cmocka_unit_test(a_stray_nul_hides_no_setting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
