#include "source/serial/inflater.h"

#include <stdlib.h>
#include <string.h>

#ifdef HAVE_ISAL

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

struct inflater {
    struct inflate_state state;
    struct isal_gzip_header header;
    bool gzip, in_header;
};

struct inflater *inflater_new(bool gzip)
{
    struct inflater *inflater = malloc(sizeof *inflater);
    if (inflater) {
        inflater->gzip = gzip;
        inflater_restart(inflater);
    }
    return inflater;
}

void inflater_restart(struct inflater *inflater)
{
    isal_inflate_init(&inflater->state);
    inflater->header = (struct isal_gzip_header){0};
    inflater->state.crc_flag = inflater->gzip ? ISAL_GZIP_NO_HDR_VER : ISAL_DEFLATE;
    inflater->in_header = inflater->gzip;
}

void inflater_free(struct inflater *inflater)
{
    free(inflater);
}

enum inflate_result inflater_run(struct inflater *inflater, struct inflation *io)
{
    struct inflate_state *state = &inflater->state;
    state->next_in = (uint8_t *)io->in;
    state->avail_in = (uint32_t)io->in_bytes;
    state->next_out = io->out;
    state->avail_out = (uint32_t)io->out_bytes;

    /* isal_inflate can read the header itself, but loses its place if that spans two inputs. */
    int rc = 0;
    if (inflater->in_header)
        inflater->in_header = (rc = isal_read_gzip_header(state, &inflater->header)) != 0;
    if (!inflater->in_header)
        rc = isal_inflate(state);
    *io = (struct inflation){state->next_in, state->avail_in, state->next_out, state->avail_out};

    if (rc < 0)
        return rc == ISAL_INCORRECT_CHECKSUM ? INFLATE_BAD_CRC : INFLATE_CORRUPT;
    return state->block_state == ISAL_BLOCK_FINISH ? INFLATE_END : INFLATE_MORE;
}

uint32_t inflater_crc32(uint32_t crc, const uint8_t *data, size_t bytes)
{
    return crc32_gzip_refl(crc, data, bytes);
}

#else

#define ZLIB_CONST
#include <zlib.h>

struct inflater {
    z_stream state;
};

struct inflater *inflater_new(bool gzip)
{
    struct inflater *inflater = calloc(1, sizeof *inflater);
    if (inflater && inflateInit2(&inflater->state, gzip ? 16 + MAX_WBITS : -MAX_WBITS) != Z_OK) {
        free(inflater);
        return NULL;
    }
    return inflater;
}

void inflater_restart(struct inflater *inflater)
{
    inflateReset(&inflater->state);
}

void inflater_free(struct inflater *inflater)
{
    if (inflater)
        inflateEnd(&inflater->state);
    free(inflater);
}

enum inflate_result inflater_run(struct inflater *inflater, struct inflation *io)
{
    z_stream *state = &inflater->state;
    state->next_in = io->in;
    state->avail_in = (uInt)io->in_bytes;
    state->next_out = io->out;
    state->avail_out = (uInt)io->out_bytes;
    int rc = inflate(state, Z_NO_FLUSH);
    *io = (struct inflation){state->next_in, state->avail_in, state->next_out, state->avail_out};

    if (rc == Z_OK || rc == Z_BUF_ERROR)
        return INFLATE_MORE;
    if (rc == Z_STREAM_END)
        return INFLATE_END;
    return state->msg && strstr(state->msg, " check") ? INFLATE_BAD_CRC : INFLATE_CORRUPT;
}

uint32_t inflater_crc32(uint32_t crc, const uint8_t *data, size_t bytes)
{
    return bytes ? (uint32_t)crc32(crc, data, (uInt)bytes) : crc;
}

#endif
