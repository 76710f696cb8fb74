#include "load/image/codec/jpeg.h"

#include "load/image/codec/entropy.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <jerror.h>

enum {
    MARKER_START_OF_SCAN = 0xda,
    MARKER_END = 0xd9,
    /* Colour is interpolated between neighbours, so a crop's outer columns come out differently;
     * and libjpeg does not interpolate at all in a very narrow one. */
    MARGIN_PIXELS = 2,
    NARROWEST_PIXELS = 16,
    ROWS_AT_ONCE = 16,
    /* libjpeg-turbo 1.5, which RHEL 8 has, gives wrong pixels when it crops a grey image that
     * claims to be subsampled, and when it skips rows of a progressive one. */
    FIRST_SOUND_YEAR = 2019,
};

struct jpeg_reader {
    struct jpeg_decompress_struct codec; /* first, for the callbacks */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    const uint8_t *data;
    size_t bytes;
    struct buf memory;
    bool own_huffman, old_library;
    struct entropy entropy;
};

static void on_error(j_common_ptr codec)
{
    longjmp(((struct jpeg_reader *)codec)->escape, 1);
}

/* libjpeg only warns of lost data, and makes up pixels. Other warnings are about harmless oddities,
 * which real data sets are full of. */
static void on_message(j_common_ptr codec, int level)
{
    if (level >= 0)
        return;
    switch (codec->err->msg_code) {
    case JWRN_ADOBE_XFORM:
    case JWRN_BOGUS_PROGRESSION:
    case JWRN_EXTRANEOUS_DATA:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
        return;
    default:
        on_error(codec);
    }
}

static int cut_short(struct error *err)
{
    return error_set(err, ERR_DAMAGED, "the JPEG image is cut short");
}

static int explain(struct jpeg_reader *reader, struct error *err)
{
    char text[JMSG_LENGTH_MAX];
    reader->errors.format_message((j_common_ptr)&reader->codec, text);
    switch (reader->errors.msg_code) {
    case JERR_OUT_OF_MEMORY:
        return error_set(err, ERR_NOMEM, "cannot decode the JPEG image");
    case JWRN_JPEG_EOF:
        return cut_short(err);
    case JERR_BAD_PRECISION:
    case JERR_CONVERSION_NOTIMPL:
    case JERR_FRACT_SAMPLE_NOTIMPL:
    case JERR_NOTIMPL:
    case JERR_SOF_UNSUPPORTED:
        return error_set(err, ERR_UNSUPPORTED, "this kind of JPEG cannot be decoded (%s)", text);
    default:
        return error_set(err, ERR_DAMAGED, "the JPEG image is damaged (%s)", text);
    }
}

/* No call gives the version that is loaded, but each release has its year in its copyright. */
static unsigned long release_year(void)
{
    struct jpeg_error_mgr errors;
    const char *text = jpeg_std_error(&errors)->jpeg_message_table[JMSG_COPYRIGHT];
    unsigned long latest = 0;
    for (const char *at = text; *(at += strcspn(at, "0123456789"));) {
        char *end;
        unsigned long year = strtoul(at, &end, 10);
        latest = MAX_OF(latest, year);
        at = end;
    }
    return latest;
}

void *jpeg_reader_new(bool own_huffman)
{
    struct jpeg_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return NULL;
    reader->own_huffman = own_huffman;
    reader->old_library = release_year() < FIRST_SOUND_YEAR;
    reader->codec.err = jpeg_std_error(&reader->errors);
    reader->errors.error_exit = on_error;
    reader->errors.emit_message = on_message;
    return reader;
}

static void *new_reader(void)
{
    return jpeg_reader_new(jpeg_trial_passed());
}

static void free_reader(void *state)
{
    struct jpeg_reader *reader = state;
    jpeg_destroy_decompress(&reader->codec);
    buf_free(&reader->memory);
    buf_free(&reader->entropy.scan.memory);
    free(reader);
}

static int open_image(void *state, const uint8_t *data, size_t bytes, struct image_info *info,
                      struct error *err)
{
    struct jpeg_reader *reader = state;
    struct jpeg_decompress_struct *codec = &reader->codec;
    reader->data = data;
    reader->bytes = bytes;
    if (setjmp(reader->escape))
        return explain(reader, err);

    /* A used codec keeps its tables, and would lend them to a file that lacks its own: the pixels
     * would then depend on which thread got the file. */
    jpeg_destroy_decompress(codec);
    jpeg_create_decompress(codec);
    jpeg_mem_src(codec, data, bytes);
    jpeg_read_header(codec, TRUE);
    *info = (struct image_info){codec->image_width, codec->image_height,
                                .channels = codec->num_components, .depth = 8};
    return 0;
}

/* Decoding stops below the region, so follow the markers to see that the file has its end. */
static int check_whole(const uint8_t *at, const uint8_t *end, struct error *err)
{
    unsigned scans = 0;
    while ((at = memchr(at, 0xff, end - at)) && ++at < end) {
        if (*at == MARKER_END)
            return 0;
        bool has_length = *at >= 0xc0 && *at != 0xff && (*at < 0xd0 || *at > MARKER_END);
        if (!has_length)
            continue;
        if (*at == MARKER_START_OF_SCAN && ++scans > JPEG_MAX_SCANS)
            return error_set(err, ERR_REFUSED, "the JPEG image has over %d scans", JPEG_MAX_SCANS);
        if (end - at < 3 || (at[1] << 8 | at[2]) >= end - at)
            break;
        at += 1 + (at[1] << 8 | at[2]);
    }
    return cut_short(err);
}

/* A file of many scans takes memory for the whole image before any is read. A Huffman code takes at
 * least a bit for each block, and however they are sampled there is a block for 128 pixels. */
static int check_enough(const struct jpeg_reader *reader, struct error *err)
{
    const struct jpeg_decompress_struct *codec = &reader->codec;
    uint64_t blocks = (uint64_t)codec->image_width * codec->image_height / (2 * DCTSIZE2);
    if (codec->arith_code || blocks / 8 < reader->bytes)
        return 0;
    return error_set(err, ERR_DAMAGED, "the JPEG image is damaged (it holds too few pixels)");
}

/* Returns the first column that will be decoded. */
static JDIMENSION narrow_to(struct jpeg_decompress_struct *codec, const struct region *region)
{
    JDIMENSION right = MAX_OF(region->left + region->width + MARGIN_PIXELS, NARROWEST_PIXELS);
    right = MIN_OF(right, codec->output_width);
    JDIMENSION left = region->left - MIN_OF(region->left, MARGIN_PIXELS);
    left = MIN_OF(left, right - MIN_OF(right, NARROWEST_PIXELS));
    JDIMENSION width = right - left;
    jpeg_crop_scanline(codec, &left, &width);
    return left;
}

static int read_region(struct jpeg_reader *reader, const struct region *region, struct pixels *out,
                       struct error *err)
{
    struct jpeg_decompress_struct *codec = &reader->codec;
    if (codec->out_color_space == JCS_UNKNOWN)
        return error_set(err, ERR_UNSUPPORTED, "a JPEG image of %d channels cannot be decoded",
                         codec->num_components);
    jpeg_start_decompress(codec);
    bool crops = !reader->old_library || codec->num_components > 1 || codec->max_h_samp_factor == 1;
    bool skips = !reader->old_library || !jpeg_has_multiple_scans(codec);
    JDIMENSION left = crops ? narrow_to(codec, region) : 0;
    int rc = pixels_init(out, &reader->memory, codec->output_width, region->height,
                         codec->output_components, err);
    if (!rc && reader->own_huffman)
        rc = entropy_take_over(&reader->entropy, codec, left, err);
    if (rc)
        return rc;

    if (skips && region->top)
        jpeg_skip_scanlines(codec, region->top);
    for (uint32_t y = 0; !skips && y < region->top; y++)
        jpeg_read_scanlines(codec, &out->data, 1);
    for (uint32_t y = 0; y < region->height;) {
        JSAMPROW rows[ROWS_AT_ONCE];
        uint32_t wanted = MIN_OF(region->height - y, ROWS_AT_ONCE);
        for (uint32_t i = 0; i < wanted; i++)
            rows[i] = pixels_row(out, y + i);
        JDIMENSION got = jpeg_read_scanlines(codec, rows, wanted);
        if (!got)
            return cut_short(err);
        y += got;
    }

    out->data += (size_t)(region->left - left) * out->channels;
    out->width = region->width;
    if (out->channels == 4)
        pixels_cmyk_to_rgb(out);
    return 0;
}

/* A cut file is always refused; other damage is seen only down to the region's last row. */
static int read_image(void *state, const struct region *region, bool as_stored, struct pixels *out,
                      struct error *err)
{
    (void)as_stored; /* grey is */
    struct jpeg_reader *reader = state;
    if (check_whole(reader->data, reader->data + reader->bytes, err) || check_enough(reader, err))
        return err->code;
    if (setjmp(reader->escape))
        return explain(reader, err);
    return read_region(reader, region, out, err);
}

const struct image_codec jpeg_codec = {"JPEG",     "jpg;jpeg;jfif", "\xff\xd8\xff", 0,
                                       new_reader, free_reader,     open_image,     read_image};
