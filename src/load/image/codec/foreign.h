/* Images that no codec reads, through the caller's function. */
#pragma once

#include "load/image/codec/codec.h"

extern const struct image_codec foreign_codec;

/* Before each open: which function `reader` calls, and what that is told. */
void foreign_prepare(void *reader, hpcload_read_image_fn *read_image, void *context,
                     uint64_t max_pixels, bool upright);

/* What the caller's function calls, with its request. */
int foreign_take_pixels(struct hpcload_image_request *request, const struct hpcload_pixels *given,
                        struct error *err);
