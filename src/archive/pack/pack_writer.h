/* Writes packs. The caller cuts the tar stream into frames, and any number of threads compress and
 * write them; the result does not depend on which thread had which. */
#pragma once

#include "archive/pack/pack_reader.h"

#define PACK_LEVEL_DEFAULT 3
#define PACK_LEVEL_MAX 19

/* Called from several threads at once, for ranges that do not overlap. */
typedef int pack_output(void *context, uint64_t offset, const void *data, size_t bytes,
                        struct error *err);

struct pack_writer;

/* Level 0 stores everything. A frame may run `window` frames ahead of the first missing one. */
int pack_writer_new(pack_output *output, void *context, int level, size_t window,
                    struct pack_writer **out, struct error *err);
void pack_writer_free(struct pack_writer *writer);

/* One thread's zstd context and buffer. */
struct pack_encoder;

struct pack_encoder *pack_encoder_new(void); /* NULL when memory runs out */
void pack_encoder_free(struct pack_encoder *encoder);

/* Frames are numbered from 0, and none is empty. It waits while this one is too far ahead. */
int pack_writer_put_frame(struct pack_writer *writer, struct pack_encoder *encoder, uint64_t number,
                          const uint8_t *content, size_t bytes, struct error *err);
/* Makes the calls that wait for a frame that will never come fail with ERR_CANCELLED. */
void pack_writer_abort(struct pack_writer *writer);

struct pack_index {
    /* In path_compare order, with each hard link after its target. */
    const struct member *const *members;
    size_t count;
    int threads;
};

/* Call it once every frame has been put: it adds tar's end blocks and the index. `info` gets the
 * totals, the identity and the sizes. */
int pack_writer_finish(struct pack_writer *writer, const struct pack_index *index,
                       struct pack_info *info, struct error *err);
