#include "load/image/codec/entropy.h"

#include <jerror.h>

/* `blocks` is NULL in rows that are being skipped. */
static boolean decode_mcu(j_decompress_ptr codec, JBLOCKROW *blocks)
{
    _Static_assert(D_MAX_BLOCKS_IN_MCU <= HUFFMAN_BLOCKS_UNCHECKED, "the padding is too short");
    struct entropy *entropy = codec->client_data;
    bool wanted = blocks && entropy->column >= entropy->first_column &&
                  entropy->column <= entropy->last_column;
    if (++entropy->column == codec->MCUs_per_row)
        entropy->column = 0;

    for (int i = 0; i < codec->blocks_in_MCU; i++) {
        int member = codec->MCU_membership[i];
        const jpeg_component_info *component = codec->cur_comp_info[member];
        if (!huffman_read_block(&entropy->scan, &entropy->dc[component->dc_tbl_no],
                                &entropy->ac[component->ac_tbl_no], &entropy->dc_before[member],
                                wanted ? *blocks[i] : NULL))
            ERREXIT(codec, JWRN_HUFF_BAD_CODE);
    }
    if (huffman_overran(&entropy->scan))
        ERREXIT(codec, JWRN_HIT_MARKER);
    return TRUE;
}

int entropy_take_over(struct entropy *entropy, j_decompress_ptr codec, JDIMENSION left,
                      struct error *err)
{
    if (jpeg_has_multiple_scans(codec) || codec->arith_code || codec->restart_interval ||
        codec->Ss != 0 || codec->Se != DCTSIZE2 - 1)
        return 0;

    /* libjpeg checked these tables when it started the scan. */
    for (int i = 0; i < codec->comps_in_scan; i++) {
        int dc = codec->cur_comp_info[i]->dc_tbl_no, ac = codec->cur_comp_info[i]->ac_tbl_no;
        const JHUFF_TBL *dc_lists = codec->dc_huff_tbl_ptrs[dc];
        const JHUFF_TBL *ac_lists = codec->ac_huff_tbl_ptrs[ac];
        huffman_table_set(&entropy->dc[dc], dc_lists->bits, dc_lists->huffval);
        huffman_table_set(&entropy->ac[ac], ac_lists->bits, ac_lists->huffval);
        entropy->dc_before[i] = 0;
    }
    JDIMENSION mcu_pixels = DCTSIZE * (codec->comps_in_scan > 1 ? codec->max_h_samp_factor : 1);
    entropy->column = 0;
    entropy->first_column = left / mcu_pixels;
    entropy->last_column = (left + codec->output_width - 1) / mcu_pixels;
    codec->client_data = entropy;
    ((struct entropy_module *)codec->entropy)->decode_mcu = decode_mcu;
    return huffman_start(&entropy->scan, codec->src->next_input_byte, codec->src->bytes_in_buffer,
                         err);
}
