#include "base/error.h"

#include "base/path.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    LATCH_CLEAR,
    LATCH_WRITING,
    LATCH_SET
};

/* Room for a message with two of the longest paths, before it is shortened. */
#define DRAFT_BYTES (2 * PATH_MAX_BYTES + 1024)

/* A message starts with the action and ends with the cause, so a long one loses its middle. */
static void keep_both_ends(struct error *err, const char *draft)
{
    size_t len = strlen(draft);
    if (len < sizeof err->message) {
        memcpy(err->message, draft, len + 1);
        return;
    }
    size_t half = (sizeof err->message - sizeof "...") / 2;
    memcpy(err->message, draft, half);
    memcpy(err->message + half, "...", sizeof "...");
    memcpy(err->message + half + 3, draft + len - half, half + 1);
}

static const char *hint_for(int sys)
{
    switch (sys) {
    case ENOSPC:
        return "free some space or inodes there, or choose another place";
    case EDQUOT:
        return "check your quota there, for files as well as bytes";
    case EROFS:
        return "choose a place that can be written";
    case EACCES:
        return "check the permissions of that path and of the folders above it";
    case EMFILE:
        return "lower -j, or raise `ulimit -n`";
    default:
        return "";
    }
}

void error_record(struct error *err, int code, int sys, const char *format, ...)
{
    char draft[DRAFT_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(draft, sizeof draft - 128, format, args);
    va_end(args);

    size_t len = strlen(draft);
    if (sys || code == ERR_NOMEM)
        snprintf(draft + len, sizeof draft - len, ": %s", sys ? strerror(sys) : "out of memory");
    keep_both_ends(err, draft);
    snprintf(err->hint, sizeof err->hint, "%s", hint_for(sys));
    err->code = code;
    err->sys = sys;
}

int error_prefix(struct error *err, const char *format, ...)
{
    char draft[DRAFT_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(draft, sizeof draft - sizeof err->message - 2, format, args);
    va_end(args);

    size_t len = strlen(draft);
    snprintf(draft + len, sizeof draft - len, ": %s", err->message);
    keep_both_ends(err, draft);
    return err->code;
}

int error_hint(struct error *err, const char *format, ...)
{
    char draft[sizeof err->hint]; /* the old hint may be among the arguments */
    va_list args;
    va_start(args, format);
    vsnprintf(draft, sizeof draft, format, args);
    va_end(args);
    memcpy(err->hint, draft, strlen(draft) + 1);
    return err->code;
}

void error_latch_trip(struct error_latch *latch, const struct error *err)
{
    int expected = LATCH_CLEAR;
    if (!atomic_compare_exchange_strong(&latch->state, &expected, LATCH_WRITING))
        return;
    latch->first = *err;
    atomic_store(&latch->state, LATCH_SET);
}

bool error_latch_tripped(const struct error_latch *latch)
{
    return atomic_load(&latch->state) != LATCH_CLEAR;
}

int error_latch_take(const struct error_latch *latch, struct error *err)
{
    if (!error_latch_tripped(latch))
        return 0;
    while (atomic_load(&latch->state) == LATCH_WRITING)
        continue; /* for as long as one copy takes */
    *err = latch->first;
    return err->code;
}
