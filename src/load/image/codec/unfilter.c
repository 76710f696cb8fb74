#include "load/image/codec/unfilter.h"

#include <string.h>

enum {
    FILTER_NONE,
    FILTER_SUB,
    FILTER_UP,
    FILTER_AVERAGE,
    FILTER_PAETH
};

/* With a constant pixel size, the neighbours stay in registers. */
#define SPECIALISED __attribute__((always_inline)) inline

/* Whichever neighbour is nearest to left + up - corner. Each pixel waits for the one before, so
 * the standard's three distances are rearranged into two comparisons with one number. */
SPECIALISED static int paeth(int left, int up, int corner)
{
    int pivot = 3 * corner - up - left;
    int lesser = left < up ? left : up, greater = left < up ? up : left;
    int guess = pivot >= greater ? lesser : corner;
    return pivot <= lesser ? greater : guess;
}

SPECIALISED static void predict(int type, uint8_t *restrict row, const uint8_t *restrict above,
                                size_t bytes, size_t pixel_bytes)
{
    int left[8] = {0}, corner[8] = {0};
    for (size_t at = 0; at < bytes; at += pixel_bytes) {
#pragma GCC unroll 4
        for (size_t c = 0; c < pixel_bytes; c++) {
            int up = above[at + c];
            int guess = type == FILTER_SUB       ? left[c]
                        : type == FILTER_AVERAGE ? (left[c] + up) >> 1
                                                 : paeth(left[c], up, corner[c]);
            left[c] = row[at + c] = row[at + c] + guess;
            corner[c] = up;
        }
    }
}

SPECIALISED static void predict_by_size(int type, uint8_t *row, const uint8_t *above, size_t bytes,
                                        size_t pixel_bytes)
{
    if (pixel_bytes == 1)
        predict(type, row, above, bytes, 1);
    else if (pixel_bytes == 3)
        predict(type, row, above, bytes, 3);
    else if (pixel_bytes == 4)
        predict(type, row, above, bytes, 4);
    else
        predict(type, row, above, bytes, pixel_bytes);
}

static void add_above(uint8_t *row, const uint8_t *above, size_t bytes)
{
    uint8_t __attribute__((vector_size(16))) sum, up;
    size_t at = 0;
    for (; at + sizeof sum <= bytes; at += sizeof sum) {
        memcpy(&sum, row + at, sizeof sum);
        memcpy(&up, above + at, sizeof up);
        sum += up;
        memcpy(row + at, &sum, sizeof sum);
    }
    for (; at < bytes; at++)
        row[at] += above[at];
}

bool unfilter_row(uint8_t type, uint8_t *row, const uint8_t *above, size_t bytes,
                  size_t pixel_bytes)
{
    switch (type) {
    case FILTER_NONE:
        return true;
    case FILTER_SUB:
        predict_by_size(FILTER_SUB, row, above, bytes, pixel_bytes);
        return true;
    case FILTER_UP:
        add_above(row, above, bytes);
        return true;
    case FILTER_AVERAGE:
        predict_by_size(FILTER_AVERAGE, row, above, bytes, pixel_bytes);
        return true;
    case FILTER_PAETH:
        predict_by_size(FILTER_PAETH, row, above, bytes, pixel_bytes);
        return true;
    default:
        return false;
    }
}
