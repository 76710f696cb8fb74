#include "archive/input_window.h"

#include <string.h>

enum {
    READ_BYTES = 512 << 10
};

int input_window_view(struct input_window *window, const struct input *input, uint64_t offset,
                      size_t bytes, const uint8_t **data, struct error *err)
{
    uint64_t left = input->bytes - MIN_OF(offset, input->bytes);
    if (input->memory && offset <= input->bytes && bytes <= left) {
        *data = input->memory + offset;
        return 0;
    }

    struct buf *held = &window->held;
    bool inside = held->data && offset - window->offset <= held->len;
    size_t kept = inside ? held->len - (offset - window->offset) : 0;
    if (inside && bytes <= kept) {
        *data = held->data + (held->len - kept);
        return 0;
    }

    if (kept)
        memmove(held->data, held->data + (held->len - kept), kept);
    held->len = kept;
    window->offset = offset;
    size_t more =
        MAX_OF(bytes, MIN_OF(left, window->read_bytes ? window->read_bytes : READ_BYTES)) - kept;
    uint8_t *buffer = buf_reserve(held, more + 1);
    if (!buffer)
        return error_set(err, ERR_NOMEM, "reading %s", input->name);
    int rc = input_read(input, offset + kept, buffer, more, err);
    if (rc)
        return rc;
    held->len += more;
    *data = held->data;
    return 0;
}

void input_window_free(struct input_window *window)
{
    buf_free(&window->held);
}
