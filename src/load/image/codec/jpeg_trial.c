#include "load/image/codec/entropy.h"
#include "load/image/codec/jpeg.h"

#include <pthread.h>
#include <setjmp.h>
#include <string.h>

#define WIDTH 80
#define HEIGHT 48

/* Static, so that a callback finds it without trusting its arguments. */
static struct {
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    bool call_is_known;
    struct jpeg_compress_struct writer;
    struct jpeg_decompress_struct reader;
    uint8_t file[32768]; /* never outgrown */
    unsigned long bytes;

    /* The memory that libjpeg has taken for the reader. */
    void *(*allocate)(j_common_ptr codec, int pool, size_t bytes);
    uintptr_t starts[64], ends[64];
    size_t allocations;
} trial;

static void on_error(j_common_ptr codec)
{
    (void)codec;
    longjmp(trial.escape, 1);
}

static void on_message(j_common_ptr codec, int level)
{
    if (level < 0)
        on_error(codec);
}

/* Smooth on the left and noisy on the right, for short codes and long ones. */
static void write_image(int channels, int h_sampling, int v_sampling, bool progressive)
{
    struct jpeg_compress_struct *codec = &trial.writer;
    trial.bytes = sizeof trial.file;
    uint8_t *file = trial.file, row[WIDTH * 3];
    jpeg_mem_dest(codec, &file, &trial.bytes);
    codec->image_width = WIDTH;
    codec->image_height = HEIGHT;
    codec->input_components = channels;
    codec->in_color_space = channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_set_defaults(codec);
    jpeg_set_quality(codec, 95, TRUE);
    codec->comp_info->h_samp_factor = h_sampling;
    codec->comp_info->v_samp_factor = v_sampling;
    codec->optimize_coding = TRUE; /* or an image would get the tables of the one before */
    if (progressive)
        jpeg_simple_progression(codec);

    jpeg_start_compress(codec, TRUE);
    for (unsigned y = 0; y < HEIGHT; y++) {
        for (unsigned i = 0; i < sizeof row; i++)
            row[i] = (uint8_t)(i * i * (i + y) / 997 + y * 5);
        jpeg_write_scanlines(codec, (JSAMPROW[]){row}, 1);
    }
    jpeg_finish_compress(codec);
}

static void start_reading(bool by_scans)
{
    jpeg_mem_src(&trial.reader, trial.file, trial.bytes);
    jpeg_read_header(&trial.reader, TRUE);
    trial.reader.buffered_image = by_scans;
    jpeg_start_decompress(&trial.reader);
}

/* Each kind of progressive scan has its own function for an MCU. So when the first scan gives way
 * to the second, that member changes from one address to another, and the one before it stays. */
static bool has_known_layout(void)
{
    write_image(3, 2, 2, true);
    start_reading(true);
    struct entropy_module first, second;
    memcpy(&first, trial.reader.entropy, sizeof first);
    int status;
    do
        status = jpeg_consume_input(&trial.reader);
    while (status == JPEG_ROW_COMPLETED || status == JPEG_SCAN_COMPLETED);
    memcpy(&second, trial.reader.entropy, sizeof second);
    jpeg_abort_decompress(&trial.reader);

    return status == JPEG_REACHED_SOS && first.start_pass == second.start_pass &&
           first.decode_mcu && second.decode_mcu && first.decode_mcu != second.decode_mcu;
}

static void *allocate_and_note(j_common_ptr codec, int pool, size_t bytes)
{
    void *memory = trial.allocate(codec, pool, bytes);
    if (trial.allocations < COUNT_OF(trial.starts)) {
        trial.starts[trial.allocations] = (uintptr_t)memory;
        trial.ends[trial.allocations++] = (uintptr_t)memory + bytes;
    }
    return memory;
}

static bool is_allocated(const void *memory, size_t bytes)
{
    uintptr_t at = (uintptr_t)memory;
    for (size_t i = 0; i < trial.allocations; i++)
        if (at >= trial.starts[i] && at < trial.ends[i] && bytes <= trial.ends[i] - at)
            return true;
    return false;
}

/* Stands where our loop would. It follows no pointer that leaves libjpeg's memory, writes through
 * none, and never returns. */
static boolean inspect_call(j_decompress_ptr codec, JBLOCKROW *blocks)
{
    static const JBLOCK zeros;
    size_t count = trial.reader.blocks_in_MCU;
    bool known = codec == &trial.reader && is_allocated(blocks, count * sizeof *blocks);
    for (size_t i = 0; known && i < count; i++)
        known = is_allocated(blocks[i], sizeof zeros) && !memcmp(blocks[i], zeros, sizeof zeros);
    trial.call_is_known = known;
    longjmp(trial.escape, 1);
}

static bool has_known_call(void)
{
    uint8_t row[WIDTH * 3];
    if (setjmp(trial.escape))
        return trial.call_is_known;
    write_image(3, 2, 2, false);
    trial.allocate = trial.reader.mem->alloc_large;
    trial.reader.mem->alloc_small = trial.reader.mem->alloc_large = allocate_and_note;
    start_reading(false);
    ((struct entropy_module *)trial.reader.entropy)->decode_mcu = inspect_call;
    jpeg_read_scanlines(&trial.reader, (JSAMPROW[]){row}, 1);
    return false;
}

static bool gives_same_pixels(const struct region *region)
{
    void *readers[] = {jpeg_reader_new(false), jpeg_reader_new(true)};
    struct pixels got[2];
    struct image_info info;
    struct error ignored;
    bool same = readers[0] && readers[1];
    for (size_t i = 0; same && i < COUNT_OF(readers); i++)
        same = !jpeg_codec.open(readers[i], trial.file, trial.bytes, &info, &ignored) &&
               !jpeg_codec.read(readers[i], region, false, &got[i], &ignored);
    for (size_t y = 0; same && y < region->height; y++)
        same = !memcmp(pixels_row(&got[0], y), pixels_row(&got[1], y),
                       (size_t)region->width * got->channels);
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        if (readers[i])
            jpeg_codec.free_reader(readers[i]);
    return same;
}

static enum jpeg_verdict judge(void)
{
    /* Grey, 4:4:4, 4:2:2 and 4:2:0, whole and with blocks left out on every side. */
    static const int kinds[][3] = {{1, 1, 1}, {3, 1, 1}, {3, 2, 1}, {3, 2, 2}};
    static const struct region whole = {0, 0, WIDTH, HEIGHT}, inner = {20, 19, 30, 12};
    if (setjmp(trial.escape))
        return JPEG_OTHER_LAYOUT;
    jpeg_create_compress(&trial.writer);
    jpeg_create_decompress(&trial.reader);
    if (!has_known_layout())
        return JPEG_OTHER_LAYOUT;
    if (!has_known_call())
        return JPEG_OTHER_CALL;

    if (setjmp(trial.escape))
        return JPEG_OTHER_PIXELS;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        write_image(kinds[i][0], kinds[i][1], kinds[i][2], false);
        if (!gives_same_pixels(&whole) || !gives_same_pixels(&inner))
            return JPEG_OTHER_PIXELS;
    }
    return JPEG_TRUSTED;
}

enum jpeg_verdict jpeg_trial_run(void)
{
    memset(&trial, 0, sizeof trial);
    trial.writer.err = trial.reader.err = jpeg_std_error(&trial.errors);
    trial.errors.error_exit = on_error;
    trial.errors.emit_message = on_message;
    enum jpeg_verdict verdict = judge();
    jpeg_destroy_compress(&trial.writer);
    jpeg_destroy_decompress(&trial.reader);
    return verdict;
}

static bool passed;

static void run_once(void)
{
    passed = jpeg_trial_run() == JPEG_TRUSTED;
}

bool jpeg_trial_passed(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, run_once);
    return passed;
}
