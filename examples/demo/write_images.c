/* Writes the demo's data set as DEST/{train,test}/CLASS/N.png.
 *
 *   write_images DEST FASHION_MNIST_DIR    Fashion-MNIST, by Zalando Research, from its idx files
 *   write_images DEST                      noisy patterns in ten classes
 */
#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
    SIDE = 28,
    CLASSES = 10,
    PATH_BYTES = 4096
};

struct sample {
    uint8_t label, pixels[SIDE][SIDE];
};

static _Noreturn void die(const char *action, const char *path, const char *cause)
{
    fprintf(stderr, "write_images: cannot %s %s: %s\n", action, path, cause);
    exit(1);
}

static void put_big_endian(struct buf *png, uLong value)
{
    buf_put_u32(png, __builtin_bswap32((uint32_t)value));
}

static void put_chunk(struct buf *png, const char type[4], const uint8_t *data, uInt bytes)
{
    put_big_endian(png, bytes);
    buf_put(png, type, 4);
    buf_put(png, data, bytes);
    put_big_endian(png, crc32(crc32(0, (const uint8_t *)type, 4), data, bytes));
}

static void write_png(const char *path, const struct sample *sample)
{
    static const uint8_t header[13] = {0, 0, 0, SIDE, 0, 0, 0, SIDE, 8}; /* 8-bit grey */
    uint8_t rows[SIDE][1 + SIDE] = {{0}}, packed[2 * sizeof rows];
    for (int y = 0; y < SIDE; y++)
        memcpy(&rows[y][1], sample->pixels[y], SIDE);
    uLong packed_bytes = sizeof packed;
    bool compressed = compress2(packed, &packed_bytes, rows[0], sizeof rows, 1) == Z_OK;

    struct buf png = {0};
    buf_puts(&png, "\x89PNG\r\n\x1a\n");
    put_chunk(&png, "IHDR", header, sizeof header);
    put_chunk(&png, "IDAT", packed, compressed ? (uInt)packed_bytes : 0);
    put_chunk(&png, "IEND", header, 0);
    if (!compressed || png.failed)
        die("encode", path, strerror(ENOMEM));
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (fd < 0 || io_write(fd, png.data, png.len) || close(fd))
        die("write", path, strerror(errno));
    buf_free(&png);
}

static void make_class_folders(const char *dest, const char *split)
{
    for (int label = 0; label < CLASSES; label++) {
        char path[PATH_BYTES];
        struct error err;
        snprintf(path, sizeof path, "%s/%s/%d", dest, split, label);
        if (io_make_dirs(path, 0777, &err))
            die("make", path, strerror(err.sys));
    }
}

static void write_sample(const char *dest, const char *split, int index,
                         const struct sample *sample)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s/%d/%05d.png", dest, split, sample->label, index);
    write_png(path, sample);
}

/* Opens an idx file and passes over its header. */
static gzFile open_idx(const char *dir, const char *stem, const char *kind, int header_bytes)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s-%s-ubyte.gz", dir, stem, kind);
    gzFile file = gzopen(path, "rb");
    if (!file || gzseek(file, header_bytes, SEEK_SET) != header_bytes)
        die("read", path, strerror(errno));
    return file;
}

static void convert(const char *dest, const char *split, int count, const char *dir,
                    const char *stem)
{
    gzFile images = open_idx(dir, stem, "images-idx3", 16);
    gzFile labels = open_idx(dir, stem, "labels-idx1", 8);
    make_class_folders(dest, split);
    for (int i = 0; i < count; i++) {
        struct sample sample;
        if (gzread(labels, &sample.label, 1) != 1 || sample.label >= CLASSES ||
            gzread(images, sample.pixels, sizeof sample.pixels) != sizeof sample.pixels)
            die("read", dir, "its files are cut short or damaged");
        write_sample(dest, split, i, &sample);
    }
    gzclose(images);
    gzclose(labels);
}

/* Each class has a faint stripe of its own under heavy noise. */
static void generate(const char *dest, const char *split, int count, unsigned seed)
{
    make_class_folders(dest, split);
    for (int i = 0; i < count; i++) {
        struct sample sample = {(uint8_t)(i % CLASSES)};
        int stripe = 2 + 5 * (sample.label / 2);
        for (int y = 0; y < SIDE; y++) {
            for (int x = 0; x < SIDE; x++) {
                int across = sample.label % 2 ? x : y;
                bool lit = across >= stripe && across < stripe + 3;
                sample.pixels[y][x] = (uint8_t)(rand_r(&seed) % 190 + (lit ? 60 : 0));
            }
        }
        write_sample(dest, split, i, &sample);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        convert(argv[1], "train", 60000, argv[2], "train");
        convert(argv[1], "test", 10000, argv[2], "t10k");
    } else if (argc == 2) {
        generate(argv[1], "train", 6000, 1);
        generate(argv[1], "test", 1000, 2);
    } else {
        fputs("usage: write_images DEST [FASHION_MNIST_DIR]\n", stderr);
        return 2;
    }
    return 0;
}
