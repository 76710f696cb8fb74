/* The tables that make_code_pages.c writes for static_iconv.c. */
#pragma once

#include <stdint.h>

#define CODE_PAGE_FIRST_LEAD 0x80
#define CODE_PAGE_FIRST_TRAIL 0x40
#define CODE_PAGE_TRAILS (256 - CODE_PAGE_FIRST_TRAIL)

/* Both tables give a character of Unicode's first plane, or 0. */
struct code_page {
    const char *names; /* each between spaces, in capitals and without '-' or '_' */
    const uint16_t *singles;
    const uint16_t *pairs; /* by lead byte, then trail byte; or NULL */
};

/* It ends with NULL names. */
extern const struct code_page code_pages[];
