/* All that the commands say on stderr: errors, warnings, progress and the summary. Each message
 * is one line, and control characters in it are escaped here. Any thread may call these. */
#pragma once

#include "base/buf.h"
#include "base/progress.h"

struct report;

struct report *report_new(const char *program, bool quiet, bool verbose); /* NULL without memory */
void report_free(struct report *report);

/* To pass down to the work. Its notices are printed, and its counters feed the display. */
struct progress *report_progress(struct report *report);

/* Zeroes the counters and shows them under `label`: as a bar on a terminal, else as a line every
 * 30 s. Stop before anything else uses the terminal, such as a login prompt or a child.
 * These two are for one thread at a time. */
void report_start(struct report *report, const char *label);
void report_stop(struct report *report);

void report_say(struct report *report, enum notice_level level, const char *format, ...)
    PRINTF_LIKE(3);
/* Prints the error and its hint. Returns the exit status: 2 for ERR_USAGE, else 1. */
int report_error(struct report *report, const struct error *err);

/* A result on stdout, followed by `end` ('\n' or '\0'). It is escaped only on a terminal, so that
 * scripts get names byte for byte. */
void report_result(struct report *report, const char *text, char end);
/* Writes a buffer, such as a JSON document, to stdout as it is. */
void report_output(struct report *report, const struct buf *output);
/* Flushes stdout. Returns false, having said why, if any output was lost. */
bool report_flush(struct report *report);
