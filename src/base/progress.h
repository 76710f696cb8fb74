/* How work below the command line reports without printing: counters and notices.
 * Any thread may call these, and `progress` may be NULL. */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stdint.h>

enum notice_level {
    NOTICE_ERROR,   /* one item failed and the work goes on */
    NOTICE_WARNING, /* shown even with -q */
    NOTICE_INFO,
    NOTICE_DETAIL, /* shown with -v */
};

struct progress {
    _Atomic uint64_t files_done, bytes_done;
    _Atomic uint64_t files_total, bytes_total; /* 0 while unknown */
    void (*notify)(void *context, enum notice_level level, const char *message, const char *hint);
    void *context;
};

/* Both add to the counters. */
void progress_expect(struct progress *progress, uint64_t files, uint64_t bytes);
void progress_advance(struct progress *progress, uint64_t files, uint64_t bytes);

/* One line, with names in their raw bytes. */
void progress_notice(struct progress *progress, enum notice_level level, const char *format, ...)
    PRINTF_LIKE(3);
void progress_vnotice(struct progress *progress, enum notice_level level, const char *format,
                      va_list args);
void progress_error(struct progress *progress, const struct error *err);
