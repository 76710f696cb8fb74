/* Stored frames: zstd frames of raw blocks, in which every byte has a known offset. */
#ifndef HPC_FRAME_H
#define HPC_FRAME_H

#include "base/buf.h"

size_t frame_stored_bytes(size_t content_bytes);
/* Appends the frame for some content, which must not be empty. */
void frame_put_stored(struct buf *out, const uint8_t *content, size_t bytes);

#endif
