/* A user's program, built against an installed libhpcload: adds up the numbers in .cls files. */
#include <hpcload.h>

#include <inttypes.h>
#include <stdio.h>

static int add_up(struct hpcload *loader, int64_t *sum)
{
    struct hpcload_batch *batch;
    int status;
    while ((status = hpcload_next(loader, NULL, &batch)) > 0) {
        const int64_t *numbers = hpcload_batch_field(batch, 0)->data;
        for (size_t i = 0; i < hpcload_batch_samples(batch); i++)
            *sum += numbers[i];
        status = hpcload_release(batch, NULL);
        if (status)
            break;
    }
    return status;
}

int main(int argc, char **argv)
{
    const struct hpcload_field_options field = {
        .size = sizeof field, .kind = HPCLOAD_INTEGER, .suffix = "cls"};
    const struct hpcload_options options = {
        .size = sizeof options,
        .path = argv[argc - 1],
        .format = HPCLOAD_FILES,
        .fields = &field,
        .field_count = 1,
        .batch_size = 16,
        .shuffle = true,
        .device = "cpu",
    };
    struct hpcload *loader = NULL;
    int64_t sum = 0;
    int failed = hpcload_open(&options, &loader) || add_up(loader, &sum);
    if (failed)
        fprintf(stderr, "add_up: %s\n", hpcload_last_error());
    else
        printf("%" PRId64 "\n", sum);
    hpcload_close(loader);
    return failed;
}
