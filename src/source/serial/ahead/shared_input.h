/* One byte stream, read at several places at once. A file is simply read there. Of a pipe, its
 * owner reads ahead into a ring, so no other thread ever waits for a writer. */
#pragma once

#include "source/serial/byte_stream.h"

/* Only the owner's thread may call on it, or change it. Offsets are the file's, if there is one. */
struct shared_input {
    struct byte_stream *below;
    uint8_t *ring;
    size_t ring_bytes;
    uint64_t start, end; /* what other threads can be given */
    bool ended;          /* nothing follows `end` */
};

struct shared_view {
    struct byte_stream base; /* its `offset` is that of the next pull */
    struct shared_input *shared;
    bool is_owners;
    uint64_t end; /* of what it shows, unless it is the owner's */
    size_t step_bytes;
};

/* From here on, `below` is read only through views. Free `ring` afterwards. */
struct shared_input shared_input_over(struct byte_stream *below);

/* Tries to make all from `keep` to `end` readable by other threads, as far as the input goes.
 * Nobody may need anything before `keep` any more. */
int shared_input_extend(struct shared_input *shared, uint64_t keep, uint64_t end, bool *fits,
                        struct error *err);

/* The owner's starts where `below` stood, sees all, and never goes back. */
int shared_view_open(struct shared_input *shared, bool is_owners, struct byte_stream **out,
                     struct error *err);
/* The offset of the next byte that a peek would show. */
uint64_t shared_view_tell(const struct byte_stream *view);
void shared_view_seek(struct byte_stream *view, uint64_t offset);
/* For another thread's view: it now shows this range, which `shared` must hold. */
void shared_view_show(struct byte_stream *view, uint64_t start, uint64_t end);
