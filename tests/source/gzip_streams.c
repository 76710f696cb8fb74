#include "gzip_streams.h"

#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

struct memory_pipe {
    struct byte_stream base;
    const uint8_t *at;
    size_t left;
};

static int pull_unevenly(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                         struct error *err)
{
    (void)err;
    struct memory_pipe *self = (struct memory_pipe *)in;
    *got = MIN_OF(MIN_OF(bytes, self->left), 1 + self->left * 2654435761u % 9001);
    memcpy(data, self->at, *got);
    self->at += *got;
    self->left -= *got;
    return 0;
}

static int drain(struct byte_stream *in, struct decoded *result)
{
    const uint8_t *data, *own = NULL;
    size_t bytes;
    int rc;
    while (!(rc = byte_stream_peek(in, 1, &data, &bytes, &result->err)) && bytes) {
        /* The first bytes always lie at the start of the reader's own buffer. */
        own = own ? own : data;
        if ((uintptr_t)data - (uintptr_t)own >= BYTE_STREAM_BUFFER_BYTES)
            result->bytes_from_workers += bytes;
        buf_put(&result->out, data, bytes);
        byte_stream_consume(in, bytes);
        if (result->out.len > DECODED_LIMIT_BYTES)
            return error_set(&result->err, ERR_REFUSED, "too long");
    }
    return rc;
}

struct decoded decode_memory(const struct decoding_setup *setup, const uint8_t *data, size_t bytes)
{
    static const struct byte_stream_methods methods = {pull_unevenly};
    struct source_options options = {.jobs = setup->jobs};
    struct read_settings settings = {"stream", &options};
    struct input input = {"stream", bytes, .memory = data};
    struct decoded result = {0};
    struct byte_stream *in;
    if (setup->as_pipe ? byte_stream_new(&methods, sizeof(struct memory_pipe), &settings, "stream",
                                         &in, &result.err)
                       : byte_stream_open_input(&settings, &input, 0, &in, &result.err))
        abort();
    in->segment_bytes = setup->segment_bytes;
    if (setup->as_pipe) {
        ((struct memory_pipe *)in)->at = data;
        ((struct memory_pipe *)in)->left = bytes;
    }
    if (!setup->decode(&in, &result.err) && !drain(in, &result))
        result.err.code = 0;
    byte_stream_close(in);
    return result;
}

void gzip_append(struct buf *out, const struct gzip_recipe *recipe, const uint8_t *data,
                 size_t bytes)
{
    z_stream zlib = {.next_in = data};
    if (deflateInit2(&zlib, recipe->level, Z_DEFLATED, 16 + MAX_WBITS, recipe->memory_level,
                     recipe->strategy))
        abort();
    for (int result = Z_OK; result != Z_STREAM_END;) {
        zlib.avail_in = (uInt)MIN_OF(bytes, recipe->flush_bytes ? recipe->flush_bytes : bytes);
        bytes -= zlib.avail_in;
        uInt room = zlib.avail_out = 2 * zlib.avail_in + (1 << 17);
        if (!(zlib.next_out = buf_reserve(out, room)) ||
            (result = deflate(&zlib, bytes ? recipe->flush : Z_FINISH)) < 0 || zlib.avail_in)
            abort();
        out->len += room - zlib.avail_out;
    }
    deflateEnd(&zlib);
}

/* Between members it follows our rules, for zlib has none. */
static int inflate_by_zlib(const uint8_t *data, size_t bytes, struct buf *out)
{
    z_stream zlib = {.next_in = data, .avail_in = (uInt)bytes};
    if (inflateInit2(&zlib, 16 + MAX_WBITS))
        abort();
    int result = Z_STREAM_END;
    while (result >= 0 && out->len <= DECODED_LIMIT_BYTES) {
        if (result == Z_STREAM_END) {
            for (; zlib.avail_in && !*zlib.next_in; zlib.avail_in--)
                zlib.next_in++;
            if (!zlib.avail_in || *zlib.next_in != 0x1F)
                break;
            inflateReset(&zlib);
        }
        if (!(zlib.next_out = buf_reserve(out, zlib.avail_out = 1 << 16)))
            abort();
        result = inflate(&zlib, Z_NO_FLUSH);
        out->len += (1 << 16) - zlib.avail_out;
    }
    inflateEnd(&zlib);
    if (out->len > DECODED_LIMIT_BYTES)
        return ERR_REFUSED;
    return result < 0 || zlib.avail_in >= BYTE_STREAM_JUNK_LIMIT_BYTES ? ERR_DAMAGED : 0;
}

bool gzip_agrees_with_zlib(const struct decoding_setup *setup, const uint8_t *data, size_t bytes)
{
    struct buf theirs = {0};
    int rc = inflate_by_zlib(data, bytes, &theirs);
    struct decoded ours = decode_memory(setup, data, bytes);
    /* Before damage we may give less than zlib, but nothing else. */
    bool agrees =
        rc == ERR_REFUSED ||
        (ours.err.code == rc && (rc ? ours.out.len <= theirs.len : ours.out.len == theirs.len) &&
         (!ours.out.len || !memcmp(ours.out.data, theirs.data, ours.out.len)));
    buf_free(&ours.out);
    buf_free(&theirs);
    return agrees;
}
