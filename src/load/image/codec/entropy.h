/* Puts huffman.h's loop in the place of libjpeg's. libjpeg has no public way to do that, so this
 * sets a member of one of its private structures: use it only where the trial allows. */
#pragma once

#include "load/image/codec/huffman.h"

#include <stdio.h>

#include <jpeglib.h>

/* How libjpeg's struct jpeg_entropy_decoder begins. */
struct entropy_module {
    void (*start_pass)(j_decompress_ptr codec);
    boolean (*decode_mcu)(j_decompress_ptr codec, JBLOCKROW *blocks);
};

/* Zero-initialise it. It keeps its tables and `scan.memory` from one image to the next. */
struct entropy {
    struct huffman_scan scan;
    struct huffman_table dc[NUM_HUFF_TBLS], ac[NUM_HUFF_TBLS];
    uint16_t dc_before[MAX_COMPS_IN_SCAN];
    JDIMENSION column, first_column, last_column; /* in MCUs: the next, and those of the crop */
};

/* For a codec that is started, cropped to begin at `left`, and has read no row. It takes over the
 * usual kind of file, with the codec's `client_data`, and leaves other kinds to libjpeg. */
int entropy_take_over(struct entropy *entropy, j_decompress_ptr codec, JDIMENSION left,
                      struct error *err);
