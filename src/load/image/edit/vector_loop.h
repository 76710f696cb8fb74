/* Loops that are written once, for the compiler to vectorise, and chosen at run time.
 *
 *     VECTOR_LOOP(halve, (uint8_t *bytes, size_t count), (bytes, count)) { ... }
 *
 * defines a static halve(). On x86-64 it has a second copy for AVX2; elsewhere the baseline has
 * vectors enough. Nothing is fused or reordered, so all copies give the same bytes. */
#pragma once

#define ALWAYS_INLINE __attribute__((always_inline)) inline

#ifdef __x86_64__
#define VECTOR_LOOP(name, parameters, arguments)                       \
    static ALWAYS_INLINE void name##_body parameters;                  \
    __attribute__((target("avx2"))) static void name##_avx2 parameters \
    {                                                                  \
        name##_body arguments;                                         \
    }                                                                  \
    static void name parameters                                        \
    {                                                                  \
        if (__builtin_cpu_supports("avx2"))                            \
            name##_avx2 arguments;                                     \
        else                                                           \
            name##_body arguments;                                     \
    }                                                                  \
    static ALWAYS_INLINE void name##_body parameters
#else
#define VECTOR_LOOP(name, parameters, arguments) static void name parameters
#endif

/* Pillow's way from a float to a level: clipped, then rounded down. */
static ALWAYS_INLINE int level_of(float value)
{
    value = value > 0 ? value : 0;
    return (int)(value < 255 ? value : 255);
}

/* Image.blend: from `base`, `factor` of the way to `level`. */
static ALWAYS_INLINE int level_blend(float base, float level, float factor)
{
    return level_of(base + factor * (level - base));
}
