#include "load/image/codec/jpeg_trial.h"

#include "load/image/codec/entropy.h"
#include "load/image/codec/jpeg.h"

#include <setjmp.h>
#include <string.h>

/* Of the trial's image, and of room for it that is never outgrown. */
enum {
    WIDTH = 80,
    HEIGHT = 48,
    FILE_BYTES = 16384
};

struct trial {
    struct jpeg_error_mgr errors; /* first, for the callbacks */
    jmp_buf escape;
    struct jpeg_compress_struct writer;
    struct jpeg_decompress_struct reader;
    uint8_t file[FILE_BYTES];
    unsigned long bytes;
};

static void on_error(j_common_ptr codec)
{
    longjmp(((struct trial *)codec->err)->escape, 1);
}

static void on_message(j_common_ptr codec, int level)
{
    if (level < 0)
        on_error(codec);
}

static void write_image(struct trial *trial, bool progressive)
{
    struct jpeg_compress_struct *codec = &trial->writer;
    uint8_t *file = trial->file;
    trial->bytes = sizeof trial->file;
    jpeg_mem_dest(codec, &file, &trial->bytes);
    codec->image_width = WIDTH;
    codec->image_height = HEIGHT;
    codec->input_components = 3;
    codec->in_color_space = JCS_RGB;
    jpeg_set_defaults(codec);
    codec->optimize_coding = TRUE; /* or the second image would get the first one's tables */
    if (progressive)
        jpeg_simple_progression(codec);

    jpeg_start_compress(codec, TRUE);
    for (unsigned y = 0; y < HEIGHT; y++) {
        uint8_t row[WIDTH * 3];
        for (unsigned i = 0; i < sizeof row; i++)
            row[i] = (uint8_t)(i * (i + y) / 7 + y * 5);
        jpeg_write_scanlines(codec, (JSAMPROW[]){row}, 1);
    }
    jpeg_finish_compress(codec);
}

/* Each kind of progressive scan has its own function for an MCU. So when the first scan gives way
 * to the second, that member changes from one address to another, and the one before it stays. */
static bool has_known_layout(struct trial *trial)
{
    struct jpeg_decompress_struct *codec = &trial->reader;
    write_image(trial, true);
    jpeg_mem_src(codec, trial->file, trial->bytes);
    jpeg_read_header(codec, TRUE);
    codec->buffered_image = TRUE;
    jpeg_start_decompress(codec);

    struct entropy_module first, second;
    memcpy(&first, codec->entropy, sizeof first);
    int status;
    do
        status = jpeg_consume_input(codec);
    while (status == JPEG_ROW_COMPLETED || status == JPEG_SCAN_COMPLETED);
    memcpy(&second, codec->entropy, sizeof second);

    return status == JPEG_REACHED_SOS && first.start_pass == second.start_pass &&
           first.decode_mcu && second.decode_mcu && first.decode_mcu != second.decode_mcu;
}

/* The region leaves blocks out on every side. */
static bool gives_same_pixels(const struct trial *trial)
{
    const struct region region = {20, 19, 30, 12};
    struct jpeg_reader *readers[] = {jpeg_reader_new(false), jpeg_reader_new(true)};
    struct pixels got[2];
    bool same = true;

    for (size_t i = 0; same && i < COUNT_OF(readers); i++) {
        struct image_info info;
        struct error ignored;
        same = readers[i] &&
               !jpeg_reader_open(readers[i], trial->file, trial->bytes, &info, &ignored) &&
               !jpeg_reader_read(readers[i], &region, &got[i], &ignored);
    }
    for (size_t y = 0; same && y < region.height; y++)
        same = !memcmp(pixels_row(&got[0], y), pixels_row(&got[1], y), (size_t)region.width * 3);
    jpeg_reader_free(readers[0]);
    jpeg_reader_free(readers[1]);
    return same;
}

static enum jpeg_verdict judge(struct trial *trial)
{
    unsigned long year = jpeg_release_year();
    if (!year || year > JPEG_TRIAL_LAST_YEAR)
        return JPEG_UNKNOWN_RELEASE;
    if (setjmp(trial->escape))
        return JPEG_OTHER_PIXELS;
    jpeg_create_compress(&trial->writer);
    jpeg_create_decompress(&trial->reader);
    if (!has_known_layout(trial))
        return JPEG_OTHER_LAYOUT;
    write_image(trial, false);
    return gives_same_pixels(trial) ? JPEG_TRUSTED : JPEG_OTHER_PIXELS;
}

enum jpeg_verdict jpeg_trial_run(void)
{
    struct trial trial = {0};
    trial.writer.err = trial.reader.err = jpeg_std_error(&trial.errors);
    trial.errors.error_exit = on_error;
    trial.errors.emit_message = on_message;

    enum jpeg_verdict verdict = judge(&trial);
    jpeg_destroy_compress(&trial.writer);
    jpeg_destroy_decompress(&trial.reader);
    return verdict;
}
