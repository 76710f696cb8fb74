/* The data frames of a pack. */
#include "archive/pack/pack_format.h"

#include <stdlib.h>
#include <xxhash.h>
#include <zstd.h>
#include <zstd_errors.h>

/* One segment, a four-byte content size and a checksum. */
#define STORED_DESCRIPTOR 0xA4
/* ZSTD_d_forceIgnoreChecksum. Before 1.4.7 zstd refuses it, and merely checks more than it need. */
#define ZSTD_IGNORE_CHECKSUM ((ZSTD_dParameter)1002)

#define NEAR_FRAMES 2

struct pack_decoder {
    ZSTD_DCtx *zstd;
    struct buf encoded;
};

size_t frame_stored_bytes(size_t content_bytes)
{
    size_t blocks = (content_bytes + PACK_BLOCK_BYTES - 1) / PACK_BLOCK_BYTES;
    return PACK_STORED_HEADER_BYTES + blocks * PACK_BLOCK_HEADER_BYTES + content_bytes +
           PACK_CHECKSUM_BYTES;
}

void frame_put_stored(struct buf *out, const uint8_t *content, size_t bytes)
{
    buf_put_u32(out, PACK_MAGIC_ZSTD);
    buf_put_u8(out, STORED_DESCRIPTOR);
    buf_put_u32(out, (uint32_t)bytes);
    for (size_t at = 0; at < bytes; at += PACK_BLOCK_BYTES) {
        size_t block_bytes = MIN_OF(bytes - at, PACK_BLOCK_BYTES);
        uint32_t header = (uint32_t)block_bytes << 3 | (at + block_bytes == bytes);
        buf_put_u16(out, (uint16_t)header);
        buf_put_u8(out, (uint8_t)(header >> 16));
        buf_put(out, content + at, block_bytes);
    }
    buf_put_u32(out, (uint32_t)XXH64(content, bytes, 0));
}

struct pack_frame pack_frame(const struct pack *pack, size_t number)
{
    const struct pack_start *start = &pack->starts[number];
    return (struct pack_frame){
        .position = start->position,
        .bytes = start[1].position - start->position,
        .stored = pack->root.stored[number / 8] >> number % 8 & 1,
        .offset = start->offset,
        .encoded_bytes = start[1].offset - start->offset,
    };
}

size_t pack_frame_at(const struct pack *pack, uint64_t position)
{
    /* Frames are of much the same size, and the loader asks for each window of tokens. */
    size_t low = 0, high = pack->info.frame_count;
    size_t guess = (size_t)((double)position / (double)pack->info.tar_bytes * (double)high);
    if (guess >= NEAR_FRAMES && guess < high &&
        pack->starts[guess - NEAR_FRAMES].position <= position)
        low = guess - NEAR_FRAMES;
    if (guess + NEAR_FRAMES < high && pack->starts[guess + NEAR_FRAMES].position > position)
        high = guess + NEAR_FRAMES;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (pack->starts[middle].position <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

struct pack_decoder *pack_decoder_new(void)
{
    struct pack_decoder *decoder = calloc(1, sizeof *decoder);
    if (decoder && !(decoder->zstd = ZSTD_createDCtx())) {
        free(decoder);
        return NULL;
    }
    return decoder;
}

void pack_decoder_free(struct pack_decoder *decoder)
{
    if (!decoder)
        return;
    ZSTD_freeDCtx(decoder->zstd);
    buf_free(&decoder->encoded);
    free(decoder);
}

/* Reads a range of one stored frame, dropping the block headers that lie within it. */
static int read_blocks(const struct pack *pack, size_t number, size_t from, uint8_t *data,
                       size_t bytes, struct error *err)
{
    struct iovec slices[2 * (PACK_FRAME_LIMIT_BYTES / PACK_BLOCK_BYTES)];
    uint8_t block_header[PACK_BLOCK_HEADER_BYTES];
    int count = 0;
    for (size_t done = 0; done < bytes;) {
        size_t share = MIN_OF(bytes - done, PACK_BLOCK_BYTES - (from + done) % PACK_BLOCK_BYTES);
        if (done)
            slices[count++] = (struct iovec){block_header, sizeof block_header};
        slices[count++] = (struct iovec){data + done, share};
        done += share;
    }
    uint64_t offset = pack->starts[number].offset + PACK_STORED_HEADER_BYTES +
                      (from / PACK_BLOCK_BYTES + 1) * PACK_BLOCK_HEADER_BYTES + from;
    return input_read_scattered(&pack->input, offset, slices, count, err);
}

static int decode(const struct pack *pack, struct pack_decoder *decoder, struct pack_frame frame,
                  enum pack_check check, const void *encoded, void *content, struct error *err)
{
    ZSTD_DCtx_reset(decoder->zstd, ZSTD_reset_session_only);
    ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_IGNORE_CHECKSUM, check == PACK_CHECK_NOTHING);
    size_t got =
        ZSTD_decompressDCtx(decoder->zstd, content, frame.bytes, encoded, frame.encoded_bytes);
    if (got == frame.bytes)
        return 0;
    error_record(err, ERR_DAMAGED, 0, "the frame at byte %llu %s", (unsigned long long)frame.offset,
                 ZSTD_getErrorCode(got) == ZSTD_error_checksum_wrong ? "fails its checksum"
                                                                     : "cannot be decoded");
    return pack_blame(pack, err);
}

int pack_frame_decode(const struct pack *pack, struct pack_decoder *decoder, size_t number,
                      const void *encoded, void *content, struct error *err)
{
    return decode(pack, decoder, pack_frame(pack, number), PACK_CHECK_FRAME, encoded, content, err);
}

int pack_frame_read(const struct pack *pack, struct pack_decoder *decoder, size_t number,
                    enum pack_check check, void *content, struct error *err)
{
    struct pack_frame frame = pack_frame(pack, number);
    if (frame.stored && check == PACK_CHECK_NOTHING)
        return read_blocks(pack, number, 0, content, frame.bytes, err);

    buf_clear(&decoder->encoded);
    uint8_t *encoded = buf_reserve(&decoder->encoded, frame.encoded_bytes);
    if (!encoded)
        return error_set(err, ERR_NOMEM, "reading %s", pack->name);
    int rc = input_read(&pack->input, frame.offset, encoded, frame.encoded_bytes, err);
    return rc ? rc : decode(pack, decoder, frame, check, encoded, content, err);
}

int pack_read_stored(const struct pack *pack, uint64_t position, void *data, size_t bytes,
                     struct error *err)
{
    if (bytes > pack->info.tar_bytes || position > pack->info.tar_bytes - bytes)
        return error_set(err, ERR_USAGE, "a read runs past the end of %s", pack->name);

    int rc = 0;
    for (size_t number = pack_frame_at(pack, position), done = 0; done < bytes && !rc; number++) {
        struct pack_frame frame = pack_frame(pack, number);
        size_t from = position + done - frame.position;
        size_t share = MIN_OF(bytes - done, frame.bytes - from);
        rc = frame.stored ? read_blocks(pack, number, from, (uint8_t *)data + done, share, err)
                          : error_set(err, ERR_USAGE, "that part of %s is compressed", pack->name);
        done += share;
    }
    return rc;
}
