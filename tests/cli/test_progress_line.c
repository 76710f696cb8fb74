/* The progress line fits any terminal, and keeps what matters most. */
#include "../support/support.h"

#include "cli/private.h"

#include <string.h>

static void fits_every_width(void **state)
{
    (void)state;
    struct progress half = {35000, 500000000, 70000, 1000000000};
    char line[256];
    for (unsigned columns = 1; columns < 400; columns++) {
        progress_line(line, sizeof line, "extracting", &half, 20000, columns);
        assert_true(strlen(line) <= columns);
        if (columns >= 30)
            assert_contains(line, "21 s left");
    }
    progress_line(line, sizeof line, "extracting", &half, 20000, 100);
    assert_string_equal(line, "extracting [############            ]  50%  35,000/70,000 files  "
                              "500 MB/1.0 GB  25.0 MB/s  21 s left");
}

static void promises_nothing_without_a_total(void **state)
{
    (void)state;
    char line[256];
    progress_line(line, sizeof line, "extracting", &(struct progress){7, 2000}, 1000, 0);
    assert_string_equal(line, "extracting  7 files  2.0 kB  2.0 kB/s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fits_every_width),
        cmocka_unit_test(promises_nothing_without_a_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
