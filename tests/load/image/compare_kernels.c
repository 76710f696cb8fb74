/* Resamples seeded random images with the scalar kernels and with this CPU's best, and fails if a
 * byte differs. It prints their name and a hash of all the output, to compare between machines.
 * It does without cmocka, so that a bare cross compiler can build it. */
#include "load/image/pixels/resample.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CASES = 1500,
    LONGEST_IN = 150,
    LONGEST_OUT = 70,
    GUARD_BYTES = 64
};
enum {
    OUT_BYTES = LONGEST_OUT * LONGEST_OUT * 3 + GUARD_BYTES
};

static uint32_t below(uint64_t *state, uint32_t bound)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (*state >> 33) % bound;
}

static struct image_spec random_spec(uint64_t *state)
{
    struct image_spec spec = {
        .scale_min = 0.08, .scale_max = 1, .ratio_min = 0.5, .ratio_max = 2, .flip_chance = 0.5};
    spec.transform = HPCLOAD_RANDOM_RESIZED_CROP + below(state, 3);
    spec.layout = below(state, 2);
    spec.channels = below(state, 4) ? 3 : 1;
    spec.width = 1 + below(state, LONGEST_OUT);
    spec.height = 1 + below(state, LONGEST_OUT);
    spec.resize = below(state, 2) ? 0 : 1 + below(state, 2 * LONGEST_OUT);
    return spec;
}

/* Makes up the case that `seed` stands for. Half are black and white, to reach the extremes. */
static int run_case(const struct kernels *kernels, uint64_t seed, uint8_t *out, struct error *err)
{
    uint64_t state = seed * UINT64_C(0x9e3779b97f4a7c15);
    struct image_spec spec = random_spec(&state);
    uint32_t width = 1 + below(&state, LONGEST_IN), height = 1 + below(&state, LONGEST_IN);
    uint32_t channels = below(&state, 4) ? spec.channels : 1;
    struct crop crop = crop_plan(&spec, width, height, seed);
    do
        crop.interpolation = below(&state, HPCLOAD_BILINEAR_ALIASED + 1);
    while (crop.interpolation == HPCLOAD_BILINEAR_OR_BICUBIC);

    struct resampler resampler = {.kernels = kernels};
    struct buf memory = {0};
    struct region region;
    struct pixels in;
    int rc = resampler_prepare(&resampler, &crop, &region, err);
    if (!rc)
        rc = pixels_init(&in, &memory, region.width, region.height, channels, err);
    if (!rc) {
        for (size_t i = 0; i < in.stride_bytes * in.height; i++)
            in.data[i] = seed % 2 ? below(&state, 256) : below(&state, 8) ? 255 : 0;
        memset(out, 0x55, OUT_BYTES);
        rc = resampler_run(&resampler, &in, &spec, out, err);
    }
    buf_free(&memory);
    resampler_free(&resampler);
    return rc;
}

int main(void)
{
    static uint8_t expected[OUT_BYTES], got[OUT_BYTES];
    const struct kernels *best = kernels_best();
    uint64_t hash = 0;
    for (uint64_t seed = 1; seed <= CASES; seed++) {
        struct error err;
        if (run_case(&kernels_scalar, seed, expected, &err) || run_case(best, seed, got, &err)) {
            fprintf(stderr, "case %" PRIu64 ": %s\n", seed, err.message);
            return EXIT_FAILURE;
        }
        if (memcmp(expected, got, OUT_BYTES) != 0) {
            fprintf(stderr, "case %" PRIu64 ": %s differs from scalar\n", seed, best->name);
            return EXIT_FAILURE;
        }
        for (size_t i = 0; i < OUT_BYTES; i++)
            hash = (hash ^ got[i]) * UINT64_C(0x100000001b3);
    }
    printf("%s %016" PRIx64 "\n", best->name, hash);
    return EXIT_SUCCESS;
}
