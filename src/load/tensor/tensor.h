/* Tensor files: NumPy's .npy and PyTorch's .pt. Parsing gives a view of the file's bytes, and
 * nothing in a file is ever executed. Errors are ERR_DAMAGED or ERR_UNSUPPORTED, and say what is
 * wrong with the bytes: the caller adds the sample's name with error_prefix. */
#pragma once

#include "base/buf.h"
#include "load/tensor/dtype.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TENSOR_MAX_DIMS 8
#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
/* The longest .npy header that we read, with its magic. */
#define NPY_MAX_HEADER_BYTES 4096

/* Every element lies inside the file, and the size of a contiguous copy fits in 63 bits. */
struct tensor_view {
    enum hpcload_dtype type;
    uint32_t dims; /* 0 for a scalar */
    uint64_t shape[TENSOR_MAX_DIMS];
    uint64_t strides[TENSOR_MAX_DIMS]; /* in elements */
    uint64_t offset_bytes;             /* of the first element, from the start of the file */
    bool swapped;                      /* stored in the other byte order than the host's */
};

/* Whether a file starts as one of either kind does. */
bool tensor_detect(const void *file, size_t bytes);

/* Parses a whole file of either kind, told apart by content. */
int tensor_parse(const void *file, size_t bytes, struct tensor_view *out, struct error *err);

/* Whether a file starts as a .npy file does. */
bool npy_detect(const void *head, size_t head_bytes);

/* Parses a .npy file of `file_bytes` from its start alone: `head` holds the whole header, for
 * which NPY_MAX_HEADER_BYTES (or all of a shorter file) is always enough. */
int npy_parse(const void *head, size_t head_bytes, uint64_t file_bytes, struct tensor_view *out,
              struct error *err);

/* Appends a header that npy_parse reads as a dense array of this type and shape. */
void npy_put_header(struct buf *out, const struct tensor_view *view);

/* Parses what torch.save wrote for one plain, dense tensor or parameter. */
int pt_parse(const void *file, size_t bytes, struct tensor_view *out, struct error *err);

/* For the parsers: whether the shape is sound, and every element lies within `available_bytes`
 * of the first. */
bool tensor_fits(const struct tensor_view *view, uint64_t available_bytes);

/* The size of a contiguous copy. */
uint64_t tensor_bytes(const struct tensor_view *view);

/* Whether the file holds that copy already, at `offset_bytes`, so that it can be read straight
 * into its place. */
bool tensor_is_contiguous(const struct tensor_view *view);

/* Writes tensor_bytes(view) bytes: C order, in the host's byte order. */
void tensor_copy(const struct tensor_view *view, const void *file, void *out);

/* Turns elements of `type` into the other byte order, in place. */
void tensor_swap_bytes(enum hpcload_dtype type, uint8_t *data, size_t bytes);

/* The view of one index of the first dimension, which must exist and hold `row`. */
struct tensor_view tensor_row(const struct tensor_view *view, uint64_t row);
