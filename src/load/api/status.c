#include "load/api/status.h"

#include "base/text.h"

#include <hpcload.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[2048];

/* Any other code is the data's fault. */
static const int statuses[] = {
    [ERR_NOMEM] = HPCLOAD_ERROR_MEMORY,
    [ERR_IO] = HPCLOAD_ERROR_IO,
    [ERR_USAGE] = HPCLOAD_ERROR_USAGE,
    [ERR_TOO_NEW] = HPCLOAD_ERROR_TOO_NEW,
    [ERR_UNSUPPORTED] = HPCLOAD_ERROR_UNSUPPORTED,
    [ERR_DEVICE] = HPCLOAD_ERROR_DEVICE,
};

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
    return (size_t)err->code < COUNT_OF(statuses) && statuses[err->code] ? statuses[err->code]
                                                                         : HPCLOAD_ERROR_DATA;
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
