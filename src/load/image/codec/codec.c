#include "load/image/codec/codec.h"

#include <pthread.h>
#include <string.h>

const struct image_codec *const codec_rows[CODEC_MAX_ROWS] = {&jpeg_codec, &png_codec, &webp_codec,
                                                              &raw_pixels_codec};

#define FOREIGN_SUFFIXES "bmp;ppm;pgm;tif;tiff;gif;avif;heic;heif;jxl;jp2"

static struct codec_summary summary;

static void summarise(void)
{
    char *name = summary.names, *suffix = summary.suffixes;
    for (size_t i = 0; codec_rows[i] && codec_rows[i]->suffixes; i++) {
        const char *joint = !i                                                 ? ""
                            : codec_rows[i + 1] && codec_rows[i + 1]->suffixes ? ", "
                                                                               : " or ";
        name = stpcpy(stpcpy(name, joint), codec_rows[i]->name);
        suffix = stpcpy(stpcpy(suffix, i ? ";" : ""), codec_rows[i]->suffixes);
    }
    stpcpy(stpcpy(summary.image_suffixes, summary.suffixes), ";" FOREIGN_SUFFIXES);
}

const struct codec_summary *codec_summary(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, summarise);
    return &summary;
}

static bool has_magic(const uint8_t *data, size_t bytes, size_t offset, const char *magic)
{
    return bytes >= offset + strlen(magic) && !memcmp(data + offset, magic, strlen(magic));
}

int codec_find(const uint8_t *data, size_t bytes, size_t *row, struct error *err)
{
    /* What else turns up under an image's name. */
    static const struct {
        size_t offset;
        const char *magic, *what;
    } others[] = {
        {0, "GIF8", "a GIF image"},
        {0, "BM", "a BMP image"},
        {0, "II*", "a TIFF image"},
        {0, "MM", "a TIFF image"},
        {4, "ftyp", "a HEIF or AVIF image"},
        {0, "<", "an HTML or XML page"},
        {0, "version https://git-lfs", "a Git LFS pointer"},
    };
    for (*row = 0; codec_rows[*row]; ++*row)
        if (has_magic(data, bytes, codec_rows[*row]->magic_offset, codec_rows[*row]->magic))
            return 0;
    if (!bytes)
        return error_set(err, ERR_DAMAGED, "the image file is empty");
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (has_magic(data, bytes, others[i].offset, others[i].magic))
            return error_set(err, ERR_UNSUPPORTED, "not a %s image, but %s", codec_summary()->names,
                             others[i].what);
    return error_set(err, ERR_UNSUPPORTED, "not a %s image", codec_summary()->names);
}
