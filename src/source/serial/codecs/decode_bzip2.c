/* bzip2 as a byte stream. Its blocks are independent and start with a 48-bit mark, but at any bit.
 * libbz2 knows only whole streams, so each block is shifted into place after a header of its own.
 */
#include "source/serial/ahead/lookahead.h"

#include <bzlib.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_MARK UINT64_C(0x314159265359)
#define END_MARK UINT64_C(0x177245385090)

enum {
    MARK_BITS = 48,
    MARK_AND_CRC_BYTES = 11, /* at most, from any bit */
    STEP_BYTES = 16 << 10,
};

struct block_decoder {
    bz_stream stream;
    bool is_open;
};

struct bzip2_bytes {
    struct byte_stream base;
    struct lookahead *ahead;
    struct byte_stream *in;
    uint64_t bit, decoded_bytes;
    bool in_stream;
    uint32_t stream_crc;
    struct block_decoder block;
    uint8_t out[BYTE_STREAM_BUFFER_BYTES];
};

/* ---- One block ---- */

/* The first bit is the highest. */
static uint64_t bits_at(const uint8_t *data, size_t bit, unsigned count)
{
    uint64_t word = 0;
    for (size_t i = bit / 8; i < (bit + count + 7) / 8; i++)
        word = word << 8 | data[i];
    return word >> -(bit + count) % 8 & ((UINT64_C(1) << count) - 1);
}

static int damaged(const struct byte_stream *in, const char *how, struct error *err)
{
    return archive_damaged(err, in->name, "its bzip2 data %s", how);
}

static int word_failure(const struct byte_stream *in, int result, struct error *err)
{
    return result == BZ_MEM_ERROR ? error_set(err, ERR_NOMEM, "reading %s", in->name)
                                  : damaged(in, "is corrupt", err);
}

/* Either mark is followed by a CRC. */
static int read_mark(struct byte_stream *in, uint64_t bit, uint64_t *mark, uint32_t *crc,
                     struct error *err)
{
    const uint8_t *data;
    size_t bytes;
    shared_view_seek(in, bit / 8);
    int rc = byte_stream_peek(in, MARK_AND_CRC_BYTES, &data, &bytes, err);
    if (rc)
        return rc;
    if (8 * bytes < bit % 8 + MARK_BITS + 32)
        return damaged(in, "is cut short", err);
    *mark = bits_at(data, bit % 8, MARK_BITS);
    *crc = (uint32_t)bits_at(data, bit % 8 + MARK_BITS, 32);
    return 0;
}

static void block_close(void *state)
{
    struct block_decoder *block = state;
    if (block->is_open)
        BZ2_bzDecompressEnd(&block->stream);
    block->is_open = false;
}

/* Reads all of the block's input. Given no room for output, libbz2 stops in the byte where the
 * block ends, and the next mark says at which bit: neither mark overlaps itself or the other so
 * closely. */
static int block_open(struct block_decoder *block, struct byte_stream *in, uint64_t start_bit,
                      uint64_t *end_bit, struct error *err)
{
    char shifted[STEP_BYTES] = "BZh9";
    bz_stream *stream = &block->stream;
    block_close(block);
    *stream = (bz_stream){.next_in = shifted, .avail_in = 4};
    int result = BZ2_bzDecompressInit(stream, 0, 0);
    if ((block->is_open = result == BZ_OK))
        result = BZ2_bzDecompress(stream);

    unsigned shift = start_bit % 8;
    shared_view_seek(in, start_bit / 8);
    for (size_t fed_bytes = 0; result == BZ_OK && !stream->avail_in; fed_bytes = 1) {
        /* The last byte that was fed stays in view, for the end may lie in it. */
        const uint8_t *data;
        size_t bytes;
        int rc = byte_stream_peek(in, 3, &data, &bytes, err);
        if (rc || bytes < 3)
            return rc ? rc : damaged(in, "is cut short", err);
        size_t count = MIN_OF(bytes - fed_bytes - 1, sizeof shifted);
        data += fed_bytes;
        for (size_t i = 0; i < count; i++)
            shifted[i] = (char)((data[i] << 8 | data[i + 1]) >> (8 - shift));
        stream->next_in = shifted;
        stream->avail_in = (unsigned)count;
        result = BZ2_bzDecompress(stream);
        if (result == BZ_OK)
            byte_stream_consume(in, fed_bytes + count - stream->avail_in - 1);
    }
    stream->next_in = NULL;
    stream->avail_in = 0;
    if (result != BZ_OK)
        return word_failure(in, result, err);

    uint64_t first_bit = 8 * shared_view_tell(in) + shift + 1, mark;
    for (*end_bit = first_bit; *end_bit < first_bit + 8; ++*end_bit) {
        int rc = read_mark(in, *end_bit, &mark, &(uint32_t){0}, err);
        if (rc || mark == BLOCK_MARK || mark == END_MARK)
            return rc;
    }
    return damaged(in, "is corrupt", err);
}

/* Closes the block once it has ended and passed its CRC. */
static int block_read(struct block_decoder *block, const struct byte_stream *in, uint8_t *data,
                      size_t bytes, size_t *got, struct error *err)
{
    block->stream.next_out = (char *)data;
    block->stream.avail_out = (unsigned)bytes;
    int result = BZ2_bzDecompress(&block->stream);
    if (result != BZ_OK)
        return word_failure(in, result, err);
    *got = bytes - block->stream.avail_out;
    if (block->stream.avail_out)
        block_close(block);
    return 0;
}

/* ---- Workers ---- */

/* Advances *bit to the next block's mark in the segment, if there is one. */
static bool find_mark(const struct segment *segment, struct byte_stream *in, uint64_t *bit)
{
    /* For each value of the byte after a mark's first, the bits at which the mark may start. */
    uint8_t starts[256] = {0};
    for (unsigned shift = 0; shift < 8; shift++)
        starts[(uint8_t)(BLOCK_MARK >> (32 + shift))] |= (uint8_t)(1 << shift);

    struct error ignored;
    const uint8_t *data;
    for (size_t bytes, i; *bit / 8 < segment->end; *bit = 8 * (*bit / 8 + i)) {
        shared_view_seek(in, *bit / 8);
        if (byte_stream_peek(in, MARK_AND_CRC_BYTES, &data, &bytes, &ignored) ||
            bytes < MARK_AND_CRC_BYTES)
            break;
        bytes = MIN_OF(bytes - MARK_AND_CRC_BYTES + 1, segment->end - *bit / 8);
        for (i = 0; i < bytes; i++) {
            for (unsigned left = starts[data[i + 1]]; left; left &= left - 1) {
                size_t at = 8 * i + (size_t)__builtin_ctz(left);
                if (at >= *bit % 8 && bits_at(data, at, MARK_BITS) == BLOCK_MARK) {
                    *bit += at - *bit % 8;
                    return true;
                }
            }
        }
    }
    return false;
}

static void decode_segment(void *state, struct segment *segment, struct byte_stream *in)
{
    struct block_decoder *block = state;
    struct error ignored;
    struct decoded_run run = {8 * segment->start};
    while (find_mark(segment, in, &run.start_bit)) {
        int rc = block_open(block, in, run.start_bit, &run.end_bit, &ignored);
        for (size_t got = 0; !rc && block->is_open; run.bytes += got) {
            size_t at = run.at + run.bytes;
            if (!segment_reserve(segment, at + STEP_BYTES))
                return;
            rc = block_read(block, in, segment->out + at, segment->out_bytes - at, &got, &ignored);
        }
        if (!rc && !segment_add(segment, &run))
            return;
        run = rc ? (struct decoded_run){run.start_bit + 1, .at = run.at}
                 : (struct decoded_run){run.end_bit, .at = run.at + run.bytes};
    }
}

/* ---- The reader ---- */

static int begin_stream(struct bzip2_bytes *self, struct error *err)
{
    const uint8_t *data;
    size_t bytes;
    int rc = byte_stream_find_next(self->in, "BZh", &self->in_stream, err);
    if (rc || !self->in_stream || (rc = byte_stream_peek(self->in, 4, &data, &bytes, err)))
        return rc;
    if (bytes < 4 || data[3] < '1' || data[3] > '9')
        return damaged(self->in, bytes < 4 ? "is cut short" : "is corrupt", err);
    self->bit = 8 * (shared_view_tell(self->in) + 4);
    self->stream_crc = 0;
    return 0;
}

/* Ends the stream, takes a worker's block, or opens one. */
static int pass_mark(struct bzip2_bytes *self, const uint8_t **data, size_t *bytes,
                     struct error *err)
{
    uint64_t mark;
    uint32_t crc;
    int rc = read_mark(self->in, self->bit, &mark, &crc, err);
    if (rc)
        return rc;
    if (mark == END_MARK) {
        self->in_stream = false;
        shared_view_seek(self->in, (self->bit + MARK_BITS + 32 + 7) / 8);
        return crc == self->stream_crc ? 0 : damaged(self->in, "fails the CRC check", err);
    }
    if (mark != BLOCK_MARK)
        return damaged(self->in, "is corrupt", err);
    self->stream_crc = (self->stream_crc << 1 | self->stream_crc >> 31) ^ crc;

    const struct decoded_run *run;
    struct lookahead_place place = {self->bit, self->decoded_bytes};
    if ((rc = lookahead_take(self->ahead, &place, &run, data, err)))
        return rc;
    if (!run)
        return block_open(&self->block, self->in, self->bit, &self->bit, err);
    *bytes = run->bytes;
    self->bit = run->end_bit;
    return 0;
}

static int lend(struct byte_stream *in, const uint8_t **data, size_t *bytes, struct error *err)
{
    struct bzip2_bytes *self = (struct bzip2_bytes *)in;
    int rc = 0;
    for (*bytes = 0; !rc && !*bytes;) {
        *data = self->out;
        if (self->block.is_open)
            rc = block_read(&self->block, in, self->out, sizeof self->out, bytes, err);
        else if (self->in_stream)
            rc = pass_mark(self, data, bytes, err);
        else if (!(rc = begin_stream(self, err)) && !self->in_stream)
            break;
    }
    self->decoded_bytes += *bytes;
    return rc;
}

static void release(struct byte_stream *in)
{
    struct bzip2_bytes *self = (struct bzip2_bytes *)in;
    lookahead_close(self->ahead);
    block_close(&self->block);
}

bool decode_bzip2_matches(const uint8_t *head, size_t bytes)
{
    uint64_t mark = bytes >= 10 ? bits_at(head, 32, MARK_BITS) : 0;
    return mark == BLOCK_MARK || mark == END_MARK;
}

int decode_bzip2(struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {.release = release, .lend = lend};
    static const struct lookahead_codec codec = {sizeof(struct block_decoder), block_close,
                                                 decode_segment};
    int rc = byte_stream_stack(&methods, sizeof(struct bzip2_bytes), in, err);
    if (rc)
        return rc;
    struct bzip2_bytes *self = (struct bzip2_bytes *)*in;
    return lookahead_open(&codec, self->base.below, &self->ahead, &self->in, err);
}
