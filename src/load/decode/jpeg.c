#include "load/decode/jpeg.h"

#include "load/decode/huffman.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum {
    MARKER_START_OF_SCAN = 0xda,
    MARKER_END = 0xd9,
    /* Colour is interpolated between neighbours, so a crop's outer columns come out differently;
     * and libjpeg does not interpolate at all in a very narrow one. */
    MARGIN_PIXELS = 2,
    NARROWEST_PIXELS = 16,
    ROWS_AT_ONCE = 16,
};

struct jpeg_reader {
    struct jpeg_decompress_struct codec; /* first, for the callbacks */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    const uint8_t *data;
    size_t bytes;
    struct buf memory;

    struct huffman_scan scan;
    struct huffman_table dc[NUM_HUFF_TBLS], ac[NUM_HUFF_TBLS];
    uint16_t dc_before[MAX_COMPS_IN_SCAN];
    JDIMENSION column, first_column, last_column; /* in MCUs: the next, and those of the crop */
};

/* How libjpeg's struct jpeg_entropy_decoder begins. That is declared in jpegint.h, which not every
 * distribution installs, and is the same from libjpeg 6b to libjpeg-turbo 3. */
struct entropy_module {
    void (*start_pass)(j_decompress_ptr codec);
    boolean (*decode_mcu)(j_decompress_ptr codec, JBLOCKROW *blocks);
};

#if defined(LIBJPEG_TURBO_VERSION_NUMBER) && LIBJPEG_TURBO_VERSION_NUMBER < 4000000
#define ENTROPY_MODULE_IS_KNOWN true
#else
#define ENTROPY_MODULE_IS_KNOWN false
#endif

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

struct jpeg_reader *jpeg_reader_new(void)
{
    struct jpeg_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return NULL;
    reader->codec.err = jpeg_std_error(&reader->errors);
    reader->errors.error_exit = on_error;
    reader->errors.emit_message = on_message;
    return reader;
}

void jpeg_reader_free(struct jpeg_reader *reader)
{
    if (!reader)
        return;
    jpeg_destroy_decompress(&reader->codec);
    buf_free(&reader->memory);
    buf_free(&reader->scan.memory);
    free(reader);
}

int jpeg_reader_open(struct jpeg_reader *reader, const uint8_t *data, size_t bytes,
                     struct image_info *info, struct error *err)
{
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
    *info = (struct image_info){IMAGE_JPEG, codec->image_width, codec->image_height};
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

/* `blocks` is NULL in rows that are being skipped. */
static boolean decode_mcu(j_decompress_ptr codec, JBLOCKROW *blocks)
{
    _Static_assert(D_MAX_BLOCKS_IN_MCU <= HUFFMAN_BLOCKS_UNCHECKED, "the padding is too short");
    struct jpeg_reader *reader = (struct jpeg_reader *)codec;
    bool wanted =
        blocks && reader->column >= reader->first_column && reader->column <= reader->last_column;
    if (++reader->column == codec->MCUs_per_row)
        reader->column = 0;

    for (int i = 0; i < codec->blocks_in_MCU; i++) {
        int member = codec->MCU_membership[i];
        const jpeg_component_info *component = codec->cur_comp_info[member];
        if (!huffman_read_block(&reader->scan, &reader->dc[component->dc_tbl_no],
                                &reader->ac[component->ac_tbl_no], &reader->dc_before[member],
                                wanted ? *blocks[i] : NULL))
            ERREXIT(codec, JWRN_HUFF_BAD_CODE);
    }
    if (huffman_overran(&reader->scan))
        ERREXIT(codec, JWRN_HIT_MARKER);
    return TRUE;
}

/* Takes over the Huffman decoding of the usual kind of file, whose tables libjpeg has checked. */
static int use_own_huffman(struct jpeg_reader *reader, JDIMENSION left, struct error *err)
{
    struct jpeg_decompress_struct *codec = &reader->codec;
    if (!ENTROPY_MODULE_IS_KNOWN || jpeg_has_multiple_scans(codec) || codec->arith_code ||
        codec->restart_interval || codec->Ss != 0 || codec->Se != DCTSIZE2 - 1)
        return 0;
    for (int i = 0; i < codec->comps_in_scan; i++) {
        int dc = codec->cur_comp_info[i]->dc_tbl_no, ac = codec->cur_comp_info[i]->ac_tbl_no;
        const JHUFF_TBL *dc_lists = codec->dc_huff_tbl_ptrs[dc];
        const JHUFF_TBL *ac_lists = codec->ac_huff_tbl_ptrs[ac];
        huffman_table_set(&reader->dc[dc], dc_lists->bits, dc_lists->huffval);
        huffman_table_set(&reader->ac[ac], ac_lists->bits, ac_lists->huffval);
        reader->dc_before[i] = 0;
    }
    JDIMENSION mcu_pixels = DCTSIZE * (codec->comps_in_scan > 1 ? codec->max_h_samp_factor : 1);
    reader->column = 0;
    reader->first_column = left / mcu_pixels;
    reader->last_column = (left + codec->output_width - 1) / mcu_pixels;
    ((struct entropy_module *)codec->entropy)->decode_mcu = decode_mcu;
    return huffman_start(&reader->scan, codec->src->next_input_byte, codec->src->bytes_in_buffer,
                         err);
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
    JDIMENSION left = narrow_to(codec, region);
    int rc = pixels_init(out, &reader->memory, codec->output_width, region->height,
                         codec->output_components, err);
    if (!rc)
        rc = use_own_huffman(reader, left, err);
    if (rc)
        return rc;

    if (region->top)
        jpeg_skip_scanlines(codec, region->top);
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

int jpeg_reader_read(struct jpeg_reader *reader, const struct region *region, struct pixels *out,
                     struct error *err)
{
    if (check_whole(reader->data, reader->data + reader->bytes, err))
        return err->code;
    if (setjmp(reader->escape))
        return explain(reader, err);
    return read_region(reader, region, out, err);
}
