#include "source/serial/byte_stream.h"

#include "base/buf.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CANCEL_POLL_MS = 100
};

int flow_new(const struct flow_methods *methods, size_t bytes, const struct context *context,
             const char *name, struct flow **out, struct error *err)
{
    struct flow *flow = calloc(1, bytes);
    uint8_t *buffer = malloc(FLOW_BUFFER_BYTES);
    if (!flow || !buffer) {
        free(flow);
        free(buffer);
        return error_set(err, ERR_NOMEM, "reading %s", name);
    }
    *flow = (struct flow){methods, context, name, .buffer = buffer};
    *out = flow;
    return 0;
}

int flow_stack(const struct flow_methods *methods, size_t bytes, struct flow **flow,
               struct error *err)
{
    struct flow *below = *flow;
    int rc = flow_new(methods, bytes, below->context, below->name, flow, err);
    if (!rc)
        (*flow)->below = below;
    return rc;
}

void flow_close(struct flow *flow)
{
    while (flow) {
        struct flow *below = flow->below;
        if (flow->methods->release)
            flow->methods->release(flow);
        free(flow->buffer);
        free(flow);
        flow = below;
    }
}

int flow_peek(struct flow *flow, size_t least, const uint8_t **data, size_t *bytes,
              struct error *err)
{
    while (flow->end - flow->start < least && !flow->ended) {
        memmove(flow->buffer, flow->buffer + flow->start, flow->end - flow->start);
        flow->end -= flow->start;
        flow->start = 0;

        size_t got = 0;
        int rc = context_check(flow->context, err);
        if (!rc)
            rc = flow->methods->pull(flow, flow->buffer + flow->end, FLOW_BUFFER_BYTES - flow->end,
                                     &got, err);
        if (rc)
            return rc;
        flow->end += got;
        flow->ended = !got;
    }
    *data = flow->buffer + flow->start;
    *bytes = flow->end - flow->start;
    return 0;
}

void flow_consume(struct flow *flow, size_t bytes)
{
    flow->start += bytes;
}

int flow_judge_junk(const struct flow *flow, uint64_t bytes, struct error *err)
{
    if (bytes >= FLOW_JUNK_LIMIT_BYTES)
        return archive_damaged(err, flow->name, "other bytes follow its compressed data");
    progress_notice(flow->context->progress, NOTICE_WARNING,
                    "ignored %d stray bytes at the end of %s", (int)bytes, flow->name);
    return 0;
}

struct input_flow {
    struct flow base;
    const struct input *input;
    uint64_t offset;
};

static int pull_input(struct flow *flow, uint8_t *data, size_t bytes, size_t *got,
                      struct error *err)
{
    struct input_flow *self = (struct input_flow *)flow;
    *got = MIN_OF(bytes, self->input->bytes - self->offset);
    self->offset += *got;
    return input_read(self->input, self->offset - *got, data, *got, err);
}

int flow_open_input(const struct context *context, const struct input *input, uint64_t offset,
                    struct flow **out, struct error *err)
{
    static const struct flow_methods methods = {pull_input};
    int rc = flow_new(&methods, sizeof(struct input_flow), context, input->name, out, err);
    if (rc)
        return rc;
    struct input_flow *self = (struct input_flow *)*out;
    self->input = input;
    self->offset = MIN_OF(offset, input->bytes);
    return 0;
}

struct pipe_flow {
    struct flow base;
    int fd;
};

/* It polls, so that a silent writer cannot keep us from stopping. */
static int pull_pipe(struct flow *flow, uint8_t *data, size_t bytes, size_t *got, struct error *err)
{
    struct pollfd readable = {.fd = ((struct pipe_flow *)flow)->fd, .events = POLLIN};
    int rc;
    while (!(rc = context_check(flow->context, err))) {
        int ready = poll(&readable, 1, CANCEL_POLL_MS);
        if (!ready)
            continue;
        ssize_t count = ready > 0 ? read(readable.fd, data, bytes) : -1;
        if (count >= 0) {
            *got = (size_t)count;
            return 0;
        }
        if (errno != EINTR && errno != EAGAIN)
            return error_sys(err, errno, "cannot read %s", flow->name);
    }
    return rc;
}

int flow_open_pipe(const struct context *context, int fd, struct flow **out, struct error *err)
{
    static const struct flow_methods methods = {pull_pipe};
    int rc = flow_new(&methods, sizeof(struct pipe_flow), context, context->name, out, err);
    if (!rc)
        ((struct pipe_flow *)*out)->fd = fd;
    return rc;
}
