/* Takes batches from a data set and prints what it found, for the end-to-end tests.
 *
 *     drain PATH [crop] [hash] [epochs=N] [threads=N] [batch=N] [suffix=S] [device=D]
 *           [cache=BYTES] [file=NAME] [window=N] [rank=N] [ranks=N] [only=N] [in_order] [hold]
 *
 * `only` takes one sample, on one thread. `hold` keeps the loader open until a signal
 * ends it. */
#include "base/hash.h"
#include "base/text.h"
#include "os/platform.h"

#include <hpcload.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *argument(char **argv, const char *name, const char *otherwise)
{
    for (argv += 2; *argv; argv++)
        if (text_starts_with(*argv, name))
            return *argv + strlen(name);
    return otherwise;
}

static int number(char **argv, const char *name, const char *otherwise)
{
    return (int)strtol(argument(argv, name, otherwise), NULL, 10);
}

static int check(int status)
{
    if (status < 0) {
        fprintf(stderr, "drain: %s\n", hpcload_last_error());
        exit(1);
    }
    return status;
}

static uint64_t add_to_hash(uint64_t hash, const struct hpcload_batch *batch)
{
    const struct hpcload_field *field;
    for (size_t i = 0; (field = hpcload_batch_field(batch, i)); i++) {
        void *copy = malloc(field->bytes + 1);
        check(hpcload_batch_to_host(batch, i, NULL, copy));
        hash = hash * 31 + hash64(copy, field->bytes);
        free(copy);
    }
    return hash;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    const struct hpcload_image_options crops = {
        .size = sizeof crops,
        .transform = HPCLOAD_RANDOM_RESIZED_CROP,
        .width = 224,
        .height = 224,
        .flip = true,
        .mean = {0.485f, 0.456f, 0.406f},
        .std = {0.229f, 0.224f, 0.225f},
    };
    const struct hpcload_field_options field = {
        .size = sizeof field,
        .suffix = argument(argv, "suffix=", NULL),
        .file = argument(argv, "file=", NULL),
        .window = number(argv, "window=", "0"),
    };
    const bool one = argument(argv, "only=", NULL);
    const uint64_t only = number(argv, "only=", "0");
    const struct hpcload_options options = {
        .size = sizeof options,
        .path = argv[1],
        .fields = &field,
        .field_count = field.suffix || field.window,
        .indices = one ? &only : NULL,
        .index_count = one,
        .image = argument(argv, "crop", NULL) ? &crops : NULL,
        .batch_size = number(argv, "batch=", "64"),
        .shuffle = !argument(argv, "in_order", NULL),
        .rank = number(argv, "rank=", "0"),
        .world_size = number(argv, "ranks=", "0"),
        .cache_bytes = number(argv, "cache=", "0"),
        .device = argument(argv, "device=", "cpu"),
        .threads = one ? 1 : number(argv, "threads=", "0"),
    };

    struct hpcload *loader;
    struct hpcload_batch *batch;
    struct hpcload_stats stats = {.size = sizeof stats};
    uint64_t start_ns = platform_now_ns(), hash = 0;
    check(hpcload_open(&options, &loader));
    double open_seconds = (double)(platform_now_ns() - start_ns) / 1e9;
    check(hpcload_get_stats(loader, &stats));
    printf("note %s\n", stats.advice);
    for (int epoch = 0; epoch < number(argv, "epochs=", "1"); epoch++)
        while (check(hpcload_next(loader, NULL, &batch))) {
            if (argument(argv, "hash", NULL))
                hash = add_to_hash(hash, batch);
            check(hpcload_release(batch, NULL));
        }

    struct rusage usage;
    check(hpcload_get_stats(loader, &stats));
    getrusage(RUSAGE_SELF, &usage);
    printf("samples %" PRIu64 "\nhash %016" PRIx64 "\npeak_kb %ld\n",
           hpcload_get_info(loader)->samples, hash, usage.ru_maxrss);
    printf("open_seconds %.3f\nsamples_a_second %.0f\nread_seconds %.2f\ndecode_seconds "
           "%.2f\nadvice %s\n",
           open_seconds, (double)stats.samples / stats.elapsed_seconds, stats.read_seconds,
           stats.decode_seconds, stats.advice);
    printf("misses %" PRIu64 "\n", stats.cache_misses);
    if (argument(argv, "hold", NULL) && !fflush(stdout))
        pause();
    hpcload_close(loader);
    return 0;
}
