#include "load/decode/unfilter.h"

#include <stdlib.h>

enum {
    FILTER_NONE,
    FILTER_SUB,
    FILTER_UP,
    FILTER_AVERAGE,
    FILTER_PAETH
};

/* With a constant pixel size, the neighbours stay in registers. */
#define SPECIALISED __attribute__((always_inline)) inline

/* Whichever neighbour is nearest to left + up - corner. Written as selects, because a branch here
 * is a coin toss. */
SPECIALISED static int paeth(int left, int up, int corner)
{
    int from_left = abs(up - corner), from_up = abs(left - corner);
    int from_corner = abs(left + up - 2 * corner);
    int nearer = from_up < from_left ? up : left;
    int distance = from_up < from_left ? from_up : from_left;
    return nearer ^ ((nearer ^ corner) & -(from_corner < distance));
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
        for (size_t i = 0; i < bytes; i++)
            row[i] += above[i];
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
