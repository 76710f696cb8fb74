#include "base/hash.h"

#include <xxhash.h>

/* Some builds of the library also have forms that pick AVX2 at run time.
 * They give the same hashes. Where they are absent, a weak symbol is NULL. */
#ifdef __ELF__
extern __typeof__(XXH3_64bits) XXH3_64bits_dispatch __attribute__((weak));
extern __typeof__(XXH3_128bits) XXH3_128bits_dispatch __attribute__((weak));
extern __typeof__(XXH3_128bits_update) XXH3_128bits_update_dispatch __attribute__((weak));
#define FASTEST(function) (function##_dispatch ? function##_dispatch : (function))

/* They make their choice at the first call, without a lock. */
__attribute__((constructor)) static void choose_before_threads_start(void)
{
    static const char long_enough[1024];
    volatile uint64_t hash = hash64(long_enough, sizeof long_enough);
    (void)hash;
}
#else
#define FASTEST(function) (function)
#endif

uint64_t hash64(const void *data, size_t bytes)
{
    return FASTEST(XXH3_64bits)(data, bytes);
}

struct hash128 hash128(const void *data, size_t bytes)
{
    XXH128_hash_t hash = FASTEST(XXH3_128bits)(data, bytes);
    return (struct hash128){hash.low64, hash.high64};
}

bool hash128_equal(struct hash128 a, struct hash128 b)
{
    return a.low == b.low && a.high == b.high;
}

/* A hasher is xxHash's own state, which is the same for both widths. */
struct hasher *hasher_new(void)
{
    struct hasher *hasher = (struct hasher *)XXH3_createState();
    if (hasher)
        hasher_reset(hasher);
    return hasher;
}

void hasher_reset(struct hasher *hasher)
{
    XXH3_128bits_reset((XXH3_state_t *)hasher);
}

void hasher_add(struct hasher *hasher, const void *data, size_t bytes)
{
    FASTEST(XXH3_128bits_update)((XXH3_state_t *)hasher, data, bytes);
}

uint64_t hasher_64(const struct hasher *hasher)
{
    return XXH3_64bits_digest((const XXH3_state_t *)hasher);
}

struct hash128 hasher_128(const struct hasher *hasher)
{
    XXH128_hash_t hash = XXH3_128bits_digest((const XXH3_state_t *)hasher);
    return (struct hash128){hash.low64, hash.high64};
}

void hasher_free(struct hasher *hasher)
{
    if (hasher)
        XXH3_freeState((XXH3_state_t *)hasher);
}
