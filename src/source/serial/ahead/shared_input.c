#include "source/serial/ahead/shared_input.h"

#include <stdlib.h>
#include <string.h>

/* After a jump, a reader may want no more than a header. */
#define FIRST_STEP_BYTES 1024

struct shared_input shared_input_over(struct byte_stream *below)
{
    if (!below->input)
        return (struct shared_input){below};
    return (struct shared_input){below, .start = shared_view_tell(below),
                                 .end = below->input->bytes, .ended = true};
}

static int read_on(struct shared_input *shared, uint8_t *data, size_t bytes, size_t *got,
                   struct error *err)
{
    int rc = byte_stream_read(shared->below, data, bytes, got, err);
    if (!rc) {
        shared->end += *got;
        shared->ended = !*got;
    }
    return rc;
}

int shared_input_extend(struct shared_input *shared, uint64_t keep, uint64_t end, bool *fits,
                        struct error *err)
{
    *fits = true;
    while (shared->end < end && !shared->ended) {
        if (!shared->ring)
            shared->ring = malloc(shared->ring_bytes);
        if (!(*fits = shared->ring && end - keep <= shared->ring_bytes))
            break;
        size_t at = shared->end % shared->ring_bytes, got;
        int rc = read_on(shared, shared->ring + at,
                         MIN_OF(end - shared->end, shared->ring_bytes - at), &got, err);
        if (rc)
            return rc;
    }
    return 0;
}

static int pull_view(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                     struct error *err)
{
    struct shared_view *self = (struct shared_view *)in;
    struct shared_input *shared = self->shared;
    uint64_t end = self->is_owners ? shared->end : self->end;
    bytes = MIN_OF(bytes, self->step_bytes);
    self->step_bytes = MIN_OF(8 * self->step_bytes, BYTE_STREAM_BUFFER_BYTES);

    int rc = 0;
    *got = 0;
    if (in->offset >= end) {
        if (self->is_owners && !shared->ended) {
            rc = read_on(shared, data, bytes, got, err);
            shared->start = shared->end; /* these bytes pass the ring by */
        }
    } else if (shared->below->input) {
        *got = MIN_OF(bytes, end - in->offset);
        rc = input_read(shared->below->input, in->offset, data, *got, err);
    } else {
        size_t at = in->offset % shared->ring_bytes;
        *got = MIN_OF(MIN_OF(bytes, end - in->offset), shared->ring_bytes - at);
        memcpy(data, shared->ring + at, *got);
    }
    in->offset += rc ? 0 : *got;
    return rc;
}

int shared_view_open(struct shared_input *shared, bool is_owners, struct byte_stream **out,
                     struct error *err)
{
    static const struct byte_stream_methods methods = {pull_view};
    const struct byte_stream *below = shared->below;
    int rc = byte_stream_new(&methods, sizeof(struct shared_view), below->settings, below->name,
                             out, err);
    if (rc)
        return rc;
    struct shared_view *self = (struct shared_view *)*out;
    self->shared = shared;
    self->is_owners = is_owners;
    self->step_bytes = BYTE_STREAM_BUFFER_BYTES;
    if (is_owners)
        self->base.offset = shared->start;
    return 0;
}

uint64_t shared_view_tell(const struct byte_stream *view)
{
    return view->offset - (view->end - view->start);
}

void shared_view_seek(struct byte_stream *view, uint64_t offset)
{
    if (offset <= view->offset && view->offset - offset <= view->end) {
        view->start = view->end - (size_t)(view->offset - offset);
        return;
    }
    view->start = view->end = 0;
    view->offset = offset;
    view->ended = false;
    ((struct shared_view *)view)->step_bytes = FIRST_STEP_BYTES;
}

void shared_view_show(struct byte_stream *view, uint64_t start, uint64_t end)
{
    ((struct shared_view *)view)->end = end;
    ((struct shared_view *)view)->step_bytes = BYTE_STREAM_BUFFER_BYTES / 4;
    view->start = view->end = 0;
    view->offset = start;
    view->ended = false;
}
