/* Undoes the prediction of one PNG row. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Works in place. `above` is the finished row before, or zeros. `pixel_bytes` is from 1 to 8 and
 * divides `bytes`. Returns false if there is no such `type` of filter. */
bool unfilter_row(uint8_t type, uint8_t *row, const uint8_t *above, size_t bytes,
                  size_t pixel_bytes);
