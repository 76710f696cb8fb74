/* JPEG, through libjpeg-turbo, which never gets to print or exit. */
#ifndef HPC_JPEG_H
#define HPC_JPEG_H

#include "load/image/pixels/image_spec.h"
#include "load/image/pixels/pixels.h"

/* Each scan of a progressive file is a pass over the whole image. Encoders write about ten. */
#define JPEG_MAX_SCANS 500

/* No call gives the version of the libjpeg-turbo that is loaded, but each release has its year in
 * its copyright. Any other libjpeg gives 0. */
unsigned long jpeg_release_year(void);

struct jpeg_reader;

/* NULL when memory runs out. `own_huffman` is faster, and needs the consent of jpeg_trial.h. */
struct jpeg_reader *jpeg_reader_new(bool own_huffman);
void jpeg_reader_free(struct jpeg_reader *reader);

/* Reads the header. `data` must last until the read. */
int jpeg_reader_open(struct jpeg_reader *reader, const uint8_t *data, size_t bytes,
                     struct image_info *info, struct error *err);

/* Decodes a region of the open image, into memory that lasts until the next open. A cut file is
 * always refused; other damage is seen only down to the region's last row. */
int jpeg_reader_read(struct jpeg_reader *reader, const struct region *region, struct pixels *out,
                     struct error *err);

#endif
