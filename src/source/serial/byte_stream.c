#include "source/serial/byte_stream.h"

#include "os/memory.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    CANCEL_POLL_MS = 100
};

int byte_stream_new(const struct byte_stream_methods *methods, size_t bytes,
                    const struct read_settings *settings, const char *name,
                    struct byte_stream **out, struct error *err)
{
    struct byte_stream *in = calloc(1, bytes);
    uint8_t *buffer = malloc(BYTE_STREAM_BUFFER_BYTES);
    if (!in || !buffer) {
        free(in);
        free(buffer);
        return error_set(err, ERR_NOMEM, "reading %s", name);
    }
    *in = (struct byte_stream){methods, settings, name, .buffer = buffer};
    *out = in;
    return 0;
}

int byte_stream_stack(const struct byte_stream_methods *methods, size_t bytes,
                      struct byte_stream **in, struct error *err)
{
    struct byte_stream *below = *in;
    int rc = byte_stream_new(methods, bytes, below->settings, below->name, in, err);
    if (!rc)
        (*in)->below = below;
    return rc;
}

static void release(struct byte_stream *in)
{
    if (in->methods->release && !in->released)
        in->methods->release(in);
    in->released = true;
}

void byte_stream_close(struct byte_stream *in)
{
    while (in) {
        struct byte_stream *below = in->below;
        release(in);
        free(in->buffer);
        free(in);
        in = below;
    }
}

/* Lent bytes are copied only to join them to the last few of the loan before. */
static int fetch(struct byte_stream *in, size_t least, struct error *err)
{
    memmove(in->buffer, in->buffer + in->start, in->end - in->start);
    in->end -= in->start;
    in->start = 0;

    size_t got = 0;
    int rc = read_settings_check_cancel(in->settings, err);
    if (rc)
        return rc;
    if (!in->methods->lend) {
        rc = in->methods->pull(in, in->buffer + in->end, BYTE_STREAM_BUFFER_BYTES - in->end, &got,
                               err);
        in->end += rc ? 0 : got;
    } else if (in->lent_bytes) {
        got = MIN_OF(in->lent_bytes, least - in->end);
        memcpy(in->buffer + in->end, in->lent, got);
        in->end += got;
        in->lent += got;
        in->lent_bytes -= got;
    } else {
        rc = in->methods->lend(in, &in->lent, &got, err);
        in->lent_bytes = rc ? 0 : got;
    }
    /* A pipe stays open while the job runs, but its decoder's threads and memory need not. */
    if ((in->ended = !rc && !got) && in->below)
        release(in);
    return rc;
}

int byte_stream_peek(struct byte_stream *in, size_t least, const uint8_t **data, size_t *bytes,
                     struct error *err)
{
    for (;;) {
        bool shows_loan = in->start == in->end && in->lent_bytes;
        *data = shows_loan ? in->lent : in->buffer + in->start;
        *bytes = shows_loan ? in->lent_bytes : in->end - in->start;
        if (*bytes >= least || in->ended)
            return 0;
        int rc = fetch(in, least, err);
        if (rc)
            return rc;
    }
}

void byte_stream_consume(struct byte_stream *in, size_t bytes)
{
    if (in->start < in->end) {
        in->start += bytes;
    } else if (bytes) {
        in->lent += bytes;
        in->lent_bytes -= bytes;
    }
}

int byte_stream_read(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                     struct error *err)
{
    if (in->start == in->end && !in->ended && !in->methods->lend)
        return in->methods->pull(in, data, bytes, got, err);
    const uint8_t *shown;
    int rc = byte_stream_peek(in, 1, &shown, got, err);
    if (rc)
        return rc;
    *got = MIN_OF(*got, bytes);
    memcpy(data, shown, *got);
    byte_stream_consume(in, *got);
    return 0;
}

uint64_t byte_stream_memory_budget(void)
{
    /* Files on a tmpfs need most of the job's memory, and each thread reserves more addresses than
     * it uses. */
    uint64_t bytes = memory_available_bytes() / 4;
    struct rlimit limit;
    if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY)
        bytes = MIN_OF(bytes, limit.rlim_cur / 8);
    return bytes;
}

int byte_stream_judge_junk(const struct byte_stream *in, uint64_t bytes, struct error *err)
{
    if (bytes >= BYTE_STREAM_JUNK_LIMIT_BYTES)
        return archive_damaged(err, in->name, "other bytes follow its compressed data");
    progress_notice(in->settings->progress, NOTICE_WARNING,
                    "ignored %d stray bytes at the end of %s", (int)bytes, in->name);
    return 0;
}

int byte_stream_find_next(struct byte_stream *in, const char *magic, bool *found, struct error *err)
{
    const uint8_t *data;
    size_t bytes, zeros;
    do {
        int rc = byte_stream_peek(in, BYTE_STREAM_JUNK_LIMIT_BYTES, &data, &bytes, err);
        if (rc)
            return rc;
        for (zeros = 0; zeros < bytes && !data[zeros];)
            zeros++;
        byte_stream_consume(in, zeros);
    } while (zeros);

    /* A part of the magic is a stream that was cut. */
    *found = bytes && !memcmp(data, magic, MIN_OF(bytes, strlen(magic)));
    if (*found || !bytes)
        return 0;
    byte_stream_consume(in, bytes);
    return byte_stream_judge_junk(in, bytes, err);
}

static int pull_input(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                      struct error *err)
{
    *got = MIN_OF(bytes, in->input->bytes - in->offset);
    in->offset += *got;
    return input_read(in->input, in->offset - *got, data, *got, err);
}

int byte_stream_open_input(const struct read_settings *settings, const struct input *input,
                           uint64_t offset, struct byte_stream **out, struct error *err)
{
    static const struct byte_stream_methods methods = {pull_input};
    int rc = byte_stream_new(&methods, sizeof **out, settings, input->name, out, err);
    if (rc)
        return rc;
    (*out)->input = input;
    (*out)->offset = MIN_OF(offset, input->bytes);
    return 0;
}

/* It polls, so that a silent writer cannot keep us from stopping. */
static int pull_pipe(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                     struct error *err)
{
    struct pollfd readable = {.fd = in->fd, .events = POLLIN};
    int rc;
    while (!(rc = read_settings_check_cancel(in->settings, err))) {
        int ready = poll(&readable, 1, CANCEL_POLL_MS);
        if (!ready)
            continue;
        ssize_t count = ready > 0 ? read(readable.fd, data, bytes) : -1;
        if (count >= 0) {
            *got = (size_t)count;
            return 0;
        }
        if (errno != EINTR && errno != EAGAIN)
            return error_sys(err, errno, "cannot read %s", in->name);
    }
    return rc;
}

int byte_stream_open_pipe(const struct read_settings *settings, int fd, struct byte_stream **out,
                          struct error *err)
{
    static const struct byte_stream_methods methods = {pull_pipe};
    int rc = byte_stream_new(&methods, sizeof **out, settings, settings->name, out, err);
    if (!rc)
        (*out)->fd = fd;
    return rc;
}
