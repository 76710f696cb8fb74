/* The data of gpu-check's scaling rows: DEST/photos/CLASS/N.jpg, of about ImageNet's mean size,
 * and as many tables of numbers in DEST/tables, which compress.
 *
 *     write_corpus DEST COUNT */
#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <jpeglib.h>

enum {
    WIDTH = 500,
    HEIGHT = 375,
    CLASSES = 10,
    TABLE_BYTES = 64 << 10,
    DISTINCT = 127 /* files repeat, but further apart than gzip or a pack looks back */
};

/* Waves under grain. */
static void make_photo(struct buf *file, unsigned seed)
{
    struct jpeg_compress_struct codec;
    struct jpeg_error_mgr errors;
    unsigned char *data = NULL, row[WIDTH * 3];
    unsigned long bytes = 0;
    codec.err = jpeg_std_error(&errors);
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &data, &bytes);
    codec.image_width = WIDTH;
    codec.image_height = HEIGHT;
    codec.input_components = 3;
    codec.in_color_space = JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, 92, TRUE);
    jpeg_start_compress(&codec, TRUE);
    float pace = 0.01f + (float)(rand_r(&seed) % 100) / 2000;
    for (int y = 0; y < HEIGHT; y++) {
        for (int i = 0; i < WIDTH * 3; i++) {
            float wave = sinf(pace * (float)(i + y * (i % 3)));
            row[i] = (unsigned char)((int)(100 + 80 * wave) + rand_r(&seed) % 56);
        }
        jpeg_write_scanlines(&codec, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&codec);
    jpeg_destroy_compress(&codec);
    buf_put(file, data, bytes);
    free(data);
}

static void make_table(struct buf *file, unsigned seed)
{
    for (int row = 0; file->len < TABLE_BYTES && !file->failed; row++) {
        char line[64];
        int draw = rand_r(&seed);
        snprintf(line, sizeof line, "%d,station-%d,0.%03d,%s\n", row, draw % 40, draw / 40 % 1000,
                 draw % 7 ? "measured" : "estimated");
        buf_puts(file, line);
    }
}

static void write_file(const char *dest, const char *kind, int number, const char *suffix,
                       const struct buf *file)
{
    char folder[4096], path[sizeof folder + 32];
    struct error err;
    snprintf(folder, sizeof folder, "%s/%s/%d", dest, kind, number % CLASSES);
    snprintf(path, sizeof path, "%s/%05d.%s", folder, number, suffix);
    int fd = file->failed || io_make_dirs(folder, 0777, &err)
                 ? -1
                 : open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (fd < 0 || io_write(fd, file->data, file->len) || close(fd)) {
        fprintf(stderr, "write_corpus: cannot write %s: %s\n", path, strerror(errno));
        exit(1);
    }
}

int main(int argc, char **argv)
{
    int count = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (count <= 0) {
        fputs("usage: write_corpus DEST COUNT\n", stderr);
        return 2;
    }
    size_t bytes = 0;
    for (int kind = 0; kind < DISTINCT && kind < count; kind++) {
        struct buf photo = {0}, table = {0};
        make_photo(&photo, (unsigned)kind);
        make_table(&table, (unsigned)kind);
        for (int number = kind; number < count; number += DISTINCT) {
            write_file(argv[1], "photos", number, "jpg", &photo);
            write_file(argv[1], "tables", number, "csv", &table);
            bytes += photo.len + table.len;
        }
        buf_free(&photo);
        buf_free(&table);
    }
    printf("megabytes %.0f\n", (double)bytes / 1e6);
    return 0;
}
