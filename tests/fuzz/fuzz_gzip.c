/* gzip, on one thread and on several with tiny segments, against zlib. */
#include "fuzz.h"

#include "../source/gzip_streams.h"

#include <zlib.h>

void fuzz_start(void)
{
    static const struct gzip_recipe recipes[] = {
        {6, 1, Z_DEFAULT_STRATEGY},
        {9, 2, Z_DEFAULT_STRATEGY, Z_SYNC_FLUSH, 3000},
        {6, 1, Z_FIXED, Z_BLOCK, 5000},
        {6, 1, Z_HUFFMAN_ONLY},
        {0, 1, Z_DEFAULT_STRATEGY, Z_FULL_FLUSH, 300},
    };
    struct buf text = {0}, members = {0};
    for (unsigned i = 0; text.len < 80000; i++)
        buf_printf(&text, "%0*u,", (int)(i * i % 301), i * 7 % 23);
    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        struct buf gzip = {0};
        gzip_append(&gzip, &recipes[i], text.data, i < 3 ? text.len : 3000);
        gzip_append(&members, &recipes[i], text.data, 1000);
        fuzz_seed(gzip.data, gzip.len);
        buf_free(&gzip);
    }
    fuzz_seed(members.data, members.len);
    buf_free(&members);
    buf_free(&text);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct decoding_setup setup = {decode_gzip, bytes % 3 ? 2 : 1, 512 << bytes % 5, bytes % 2};
    fuzz_assert(gzip_agrees_with_zlib(&setup, data, bytes));
}
