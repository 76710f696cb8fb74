/* xz as a byte stream. liblzma decodes blocks on threads where their headers give their sizes, as
 * those from `xz -T` do.
 *
 * It cannot go on once it is refused a thread. So a stream starts on none, and when it has proved
 * long, and the program's other threads are running, it starts again with as many as can be had. */
#include "source/serial/byte_stream.h"

#include "os/thread.h"

#include <lzma.h>

#define HAS_THREADED_DECODER (LZMA_VERSION >= 50040002)

enum {
    TRIAL_BYTES = 1 << 20,
    CANCEL_POLL_MS = 100,
};

struct xz_bytes {
    struct byte_stream base;
    lzma_stream stream;
    bool in_stream, on_trial;
    struct buf trial_input;
    size_t replayed_bytes;
    uint64_t handed_bytes; /* of this stream */
};

static int word_failure(const struct byte_stream *in, lzma_ret result, struct error *err)
{
    if (result == LZMA_MEM_ERROR)
        return error_set(err, ERR_NOMEM, "reading %s", in->name);
    if (result == LZMA_OPTIONS_ERROR) {
        error_record(err, ERR_UNSUPPORTED, 0, "%s uses an unsupported method of xz", in->name);
        return error_hint(err, "unpack it with `xz -d` first");
    }
    return archive_damaged(err, in->name, "its xz data is %s",
                           result == LZMA_BUF_ERROR ? "cut short" : "corrupt");
}

static lzma_ret restart_on_threads(struct xz_bytes *self)
{
#if HAS_THREADED_DECODER
    /* It asks for some to spare, since the threads start only later. */
    int jobs = self->base.settings->options->jobs;
    lzma_mt options = {
        .threads = (uint32_t)MIN_OF(jobs, thread_probe(jobs + 3) - 3),
        .timeout = CANCEL_POLL_MS,
        .memlimit_threading = byte_stream_memory_budget(), /* past which it uses fewer threads */
        .memlimit_stop = UINT64_MAX,
    };
    if ((int)options.threads > 1 && !self->trial_input.failed) {
        self->replayed_bytes = 0;
        return lzma_stream_decoder_mt(&self->stream, &options);
    }
#endif
    self->replayed_bytes = self->trial_input.len;
    return LZMA_OK;
}

static int begin_stream(struct xz_bytes *self, struct error *err)
{
    int rc = byte_stream_find_next(self->base.below, "\3757zXZ", &self->in_stream, err);
    if (rc || !self->in_stream)
        return rc;
    buf_clear(&self->trial_input);
    self->handed_bytes = self->replayed_bytes = 0;
    self->on_trial = self->base.settings->options->jobs > 1;
    lzma_ret result = lzma_stream_decoder(&self->stream, UINT64_MAX, 0);
    return result == LZMA_OK ? 0 : word_failure(&self->base, result, err);
}

static int step(struct xz_bytes *self, uint8_t *data, size_t bytes, size_t *got, struct error *err)
{
    lzma_stream *stream = &self->stream;
    lzma_ret result = LZMA_OK;
    if (self->on_trial && MAX_OF(stream->total_in, stream->total_out) >= TRIAL_BYTES) {
        self->on_trial = false;
        if ((result = restart_on_threads(self)) != LZMA_OK)
            return word_failure(&self->base, result, err);
    }

    bool replaying = !self->on_trial && self->replayed_bytes < self->trial_input.len;
    int rc = read_settings_check_cancel(self->base.settings, err);
    if (replaying) {
        stream->next_in = self->trial_input.data + self->replayed_bytes;
        stream->avail_in = self->trial_input.len - self->replayed_bytes;
    } else if (!rc) {
        rc = byte_stream_peek(self->base.below, 1, &stream->next_in, &stream->avail_in, err);
    }
    if (rc)
        return rc;

    const uint8_t *offered = stream->next_in;
    uint64_t repeated_bytes = self->handed_bytes - stream->total_out;
    stream->next_out = data;
    stream->avail_out = repeated_bytes ? MIN_OF(bytes, repeated_bytes) : bytes;
    result = lzma_code(stream, stream->avail_in ? LZMA_RUN : LZMA_FINISH);
    size_t used_bytes = (size_t)(stream->next_in - offered);
    if (self->on_trial)
        buf_put(&self->trial_input, offered, used_bytes);
    if (replaying)
        self->replayed_bytes += used_bytes;
    else
        byte_stream_consume(self->base.below, used_bytes);

    *got = repeated_bytes ? 0 : (size_t)(stream->next_out - data);
    self->handed_bytes += *got;
    self->in_stream = result != LZMA_STREAM_END;
    return result == LZMA_OK || !self->in_stream ? 0 : word_failure(&self->base, result, err);
}

static int pull(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got, struct error *err)
{
    struct xz_bytes *self = (struct xz_bytes *)in;
    int rc = 0;
    for (*got = 0; !rc && !*got; rc = step(self, data, bytes, got, err))
        if (!self->in_stream && ((rc = begin_stream(self, err)) || !self->in_stream))
            break;
    return rc;
}

static void release(struct byte_stream *in)
{
    struct xz_bytes *self = (struct xz_bytes *)in;
    lzma_end(&self->stream);
    buf_free(&self->trial_input);
}

int decode_xz(struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {pull, release};
    return byte_stream_stack(&methods, sizeof(struct xz_bytes), in, err);
}
