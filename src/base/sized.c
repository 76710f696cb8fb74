#include "base/sized.h"

#include "base/buf.h"

#include <string.h>

#define MAX_STRUCT_BYTES 4096

int sized_copy(const void *given, const char *type, size_t first_bytes, void *out, size_t out_bytes,
               struct error *err)
{
    size_t given_bytes = *(const size_t *)given;
    if (given_bytes < first_bytes || given_bytes > MAX_STRUCT_BYTES)
        return error_set(err, ERR_USAGE, "`size` is %zu: set it to sizeof(struct %s)", given_bytes,
                         type);
    for (size_t i = out_bytes; i < given_bytes; i++)
        if (((const uint8_t *)given)[i])
            return error_set(err, ERR_TOO_NEW,
                             "struct %s sets an option of a later release: upgrade hpcstage", type);

    memset(out, 0, out_bytes);
    memcpy(out, given, MIN_OF(given_bytes, out_bytes));
    return 0;
}
