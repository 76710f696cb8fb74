/* Turns many small, ascending reads of an input into a few large ones. For one thread. */
#pragma once

#include "archive/input.h"
#include "base/buf.h"

/* Zero-initialise it. */
struct input_window {
    struct buf held;
    uint64_t offset;
    size_t read_bytes; /* how much to read at a time; 0 for 512 KiB */
};

/* `*data` lasts until the next call. */
int input_window_view(struct input_window *window, const struct input *input, uint64_t offset,
                      size_t bytes, const uint8_t **data, struct error *err);
void input_window_free(struct input_window *window);
