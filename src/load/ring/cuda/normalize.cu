/* The kernel that turns uint8 images into floats. `make ptx` compiles it to normalize.ptx.
 *
 * It looks each result up in the host's table, 256 entries a channel, so the two agree to the bit.
 * It keeps to what is also C, so that the tests can run this very source on the host. */
#ifdef __CUDA__
#include <__clang_cuda_builtin_vars.h>
#define KERNEL extern "C" __attribute__((global))
#endif

/* The grid's y strides over images and its x over the `values` of one. The channel changes after
 * every `run` values: 1 for NHWC, or height * width for NCHW. Results have 4 bytes if `wide`,
 * else 2. */
KERNEL void hpcload_normalize(const unsigned char *__restrict__ in, void *__restrict__ out,
                              const unsigned *__restrict__ table, unsigned images, unsigned values,
                              unsigned run, unsigned channels, unsigned wide)
{
    unsigned first = blockIdx.x * blockDim.x + threadIdx.x;

    for (unsigned i = first; i < values; i += gridDim.x * blockDim.x) {
        const unsigned *results = table + i / run % channels * 256;

        for (unsigned image = blockIdx.y; image < images; image += gridDim.y) {
            unsigned long long at = (unsigned long long)image * values + i;
            if (wide)
                ((unsigned *)out)[at] = results[in[at]];
            else
                ((unsigned short *)out)[at] = (unsigned short)results[in[at]];
        }
    }
}
