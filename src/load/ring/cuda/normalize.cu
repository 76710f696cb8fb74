/* The kernel that turns uint8 images into floats, and erases. `make ptx` compiles it to
 * normalize.ptx.
 *
 * It looks each result up in the host's table, 256 entries a channel, so the two agree to the bit.
 * It keeps to what is also C, so that the tests can run this very source on the host. */
#ifdef __CUDA__
#include <__clang_cuda_builtin_vars.h>
#define KERNEL extern "C" __attribute__((global))
#endif

/* In words: see struct erasures, and the tables of struct normalizer. */
#define ERASURES_WORDS 129
#define BOX_WORDS 8
#define NOISE_AT 768

/* The grid's y strides over images and its x over the `values` of one. The channel changes after
 * every `run` values: 1 for NHWC, or height * width for NCHW. Results have 4 bytes if `wide`,
 * else 2. Images lie `stride` bytes apart, and if there is a `width`, each ends with erasures. */
KERNEL void hpcload_normalize(const unsigned char *__restrict__ in, void *__restrict__ out,
                              const unsigned *__restrict__ table, unsigned images, unsigned values,
                              unsigned run, unsigned channels, unsigned wide, unsigned stride,
                              unsigned width)
{
    unsigned first = blockIdx.x * blockDim.x + threadIdx.x;

    for (unsigned i = first; i < values; i += gridDim.x * blockDim.x) {
        unsigned channel = i / run % channels, pixel = run == 1 ? i / channels : i % run;
        unsigned y = width ? pixel / width : 0, x = pixel - y * width;
        unsigned planar = channel * (values / channels) + pixel;

        for (unsigned image = blockIdx.y; image < images; image += gridDim.y) {
            const unsigned char *bytes = in + (unsigned long long)image * stride;
            unsigned result = table[channel * 256 + bytes[i]];

            const unsigned *erasures =
                width ? (const unsigned *)(bytes + stride) - ERASURES_WORDS : 0;
#ifdef __CUDA__
#pragma nounroll
#endif
            for (unsigned b = 0; width && b < erasures[0]; b++) {
                const unsigned *box = erasures + 1 + b * BOX_WORDS;
                if (x - box[0] >= box[2] || y - box[1] >= box[3])
                    continue;
                unsigned key = box[4] + planar;
                key = (key ^ key >> 16) * 0x85ebca6b;
                key = (key ^ key >> 13) * 0xc2b2ae35;
                result = box[4] ? table[NOISE_AT + (key >> 20)] : box[5 + channel];
            }

            unsigned long long at = (unsigned long long)image * values + i;
            if (wide)
                ((unsigned *)out)[at] = result;
            else
                ((unsigned short *)out)[at] = (unsigned short)result;
        }
    }
}
