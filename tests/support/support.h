/* What the unit tests share: cmocka, scratch folders, small files and seeded randomness.
 * A helper that cannot do its job fails the test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "base/error.h"

#include <stdlib.h>

/* cmocka's failures do not return, but it does not tell the static analyser so. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_false
#undef assert_non_null
#undef assert_int_equal
#undef fail
#define assert_true(c) ((c) ? (void)0 : abort())
#define assert_false(c) assert_true(!(c))
#define assert_non_null(p) assert_true((p) != NULL)
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define fail() abort()
#endif

/* For a call that reports through a `struct error err` in scope. */
#define assert_ok(call)                  \
    do {                                 \
        if (call)                        \
            fail_msg("%s", err.message); \
    } while (0)

void assert_contains(const char *text, const char *part);

/* Runs a test with an empty folder of its own as the current one, and umask 022. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)
int scratch_enter(void **state);
int scratch_leave(void **state);

/* Between these, file permissions bind even if the tests run as root. */
void drop_privileges(void);
void regain_privileges(void);

/* Both make missing parent folders. */
void write_bytes(const char *path, const void *data, size_t bytes);
void write_text(const char *path, const char *text);
void assert_file_holds(const char *path, const char *text);
bool path_exists(const char *path);

/* Runs a shell command, which must succeed. Appends its output to `out`, unless that is NULL. */
void shell(struct buf *out, const char *format, ...) PRINTF_LIKE(2);

/* splitmix64: `state` starts as the seed. */
uint64_t random_next(uint64_t *state);
size_t random_below(uint64_t *state, size_t bound);
void random_fill(uint64_t *state, void *data, size_t bytes);
