/* Turns many small, ascending reads of an input into a few large ones. For one thread. */
#ifndef HPC_INPUT_WINDOW_H
#define HPC_INPUT_WINDOW_H

#include "archive/input.h"
#include "base/buf.h"

/* Zero-initialise it. */
struct window {
    struct buf held;
    uint64_t offset;
};

/* `*data` lasts until the next call. */
int window_view(struct window *window, const struct input *input, uint64_t offset, size_t bytes,
                const uint8_t **data, struct error *err);
void window_free(struct window *window);

#endif
