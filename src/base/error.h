/* Failures as values. Whoever meets one records the action, the path and the cause; callers pass
 * it up. A function that takes a `struct error *` returns 0, or the code that it recorded. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum error_code {
    ERR_NOMEM = 1,
    ERR_IO,          /* a system call failed: see `sys` */
    ERR_USAGE,       /* the caller asked for something that makes no sense */
    ERR_DAMAGED,     /* outside bytes are cut or corrupt */
    ERR_TOO_NEW,     /* a later release wrote them */
    ERR_UNSUPPORTED, /* they are valid, but we cannot handle them */
    ERR_REFUSED,     /* a safety rule or a limit said no */
    ERR_CONFLICT,    /* something else is there, or changed under us */
    ERR_REMOTE,      /* a connection, a peer or a child process failed */
    ERR_DEVICE,      /* the GPU or its driver failed */
    ERR_CANCELLED,
};

/* Both texts are one line with names in their raw bytes: whoever prints them escapes them. */
struct error {
    int code; /* enum error_code */
    int sys;  /* errno, or 0 */
    char message[1024];
    char hint[320]; /* what to do next; may be empty */
};

void error_record(struct error *err, int code, int sys, const char *format, ...) PRINTF_LIKE(4);

/* These are macros so that the static analyser sees that they never yield 0.
 * error_set(err, ERR_DAMAGED, "%s is cut short", path). ERR_NOMEM appends ": out of memory".
 * error_sys(err, errno, "cannot open %s", path) appends the cause, and a hint for common ones. */
#define error_set(err, code, ...) (error_record(err, code, 0, __VA_ARGS__), (int)(code))
#define error_sys(err, sys, ...) (error_record(err, ERR_IO, sys, __VA_ARGS__), (int)ERR_IO)

/* Put "CONTEXT: " before the message, or replace the hint. Both return err->code. */
int error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);
int error_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* The first error of a group of threads. Zero-initialise it. */
struct error_latch {
    atomic_int state;
    struct error first;
};

void error_latch_trip(struct error_latch *latch, const struct error *err);
bool error_latch_tripped(const struct error_latch *latch);
/* Copies out the first error and returns its code, or returns 0. */
int error_latch_take(const struct error_latch *latch, struct error *err);
