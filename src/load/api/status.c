#include "load/api/status.h"

#include "base/text.h"

#include <hpcload.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[2048];

static int status_of(int code)
{
    switch (code) {
    case ERR_NOMEM:
        return HPCLOAD_ERROR_MEMORY;
    case ERR_IO:
        return HPCLOAD_ERROR_IO;
    case ERR_USAGE:
        return HPCLOAD_ERROR_USAGE;
    case ERR_TOO_NEW:
        return HPCLOAD_ERROR_TOO_NEW;
    case ERR_UNSUPPORTED:
        return HPCLOAD_ERROR_UNSUPPORTED;
    case ERR_DEVICE:
        return HPCLOAD_ERROR_DEVICE;
    default:
        return HPCLOAD_ERROR_DATA;
    }
}

void status_copy_escaped(char *out, size_t out_bytes, const char *text, const char *hint)
{
    struct buf line = {0};
    text_put_escaped(&line, text);
    if (*hint)
        buf_puts(&line, "; ");
    text_put_escaped(&line, hint);

    const char *escaped = buf_text(&line) ? (const char *)line.data : "out of memory";
    size_t len = MIN_OF(strlen(escaped), out_bytes - 1);
    while ((escaped[len] & 0xc0) == 0x80)
        len--;
    memcpy(out, escaped, len);
    out[len] = '\0';
    buf_free(&line);
}

int status_fail(const struct error *err)
{
    status_copy_escaped(last_error, sizeof last_error, err->message, err->hint);
    return status_of(err->code);
}

int status_refuse(int status, const char *why)
{
    snprintf(last_error, sizeof last_error, "%s", why);
    return status;
}

const char *hpcload_last_error(void)
{
    return last_error;
}
