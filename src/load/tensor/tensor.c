#include "load/tensor/tensor.h"

#include "base/buf.h"

#include <assert.h>
#include <string.h>

bool tensor_detect(const void *file, size_t bytes)
{
    const uint8_t *start = file;
    bool zip = bytes && start[0] == 'P' && (bytes == 1 || start[1] == 'K'); /* not a PPM image */
    return zip || (bytes && (start[0] == 0x93 || start[0] == 0x80));        /* .npy, pickle */
}

int tensor_parse(const void *file, size_t bytes, struct tensor_view *out, struct error *err)
{
    const uint8_t *start = file;
    if (bytes == 0)
        return error_set(err, ERR_DAMAGED, "the tensor file is empty");
    if (!tensor_detect(file, bytes))
        return error_set(err, ERR_UNSUPPORTED, "not a .npy or .pt file");
    return start[0] == 0x93 ? npy_parse(file, bytes, bytes, out, err)
                            : pt_parse(file, bytes, out, err);
}

bool tensor_fits(const struct tensor_view *view, uint64_t available_bytes)
{
    uint64_t element_bytes = dtype_bytes(view->type), bytes = element_bytes;
    bool empty = false;
    for (uint32_t d = 0; d < view->dims; d++) {
        empty |= view->shape[d] == 0;
        if (__builtin_mul_overflow(bytes, MAX_OF(view->shape[d], 1), &bytes) || bytes > INT64_MAX)
            return false;
    }
    if (empty)
        return true;

    uint64_t last = 0;
    for (uint32_t d = 0; d < view->dims; d++) {
        uint64_t span;
        if (__builtin_mul_overflow(view->shape[d] - 1, view->strides[d], &span) ||
            __builtin_add_overflow(last, span, &last))
            return false;
    }
    return last < available_bytes / element_bytes;
}

uint64_t tensor_bytes(const struct tensor_view *view)
{
    uint64_t bytes = dtype_bytes(view->type);
    for (uint32_t d = 0; d < view->dims; d++)
        bytes *= view->shape[d];
    return bytes;
}

/* The last dimensions often form one run in the file. Returns how many come before that run. */
static uint32_t outer_dims(const struct tensor_view *view, uint64_t *run_elements)
{
    uint32_t d = view->dims;
    for (*run_elements = 1; d > 0; d--) {
        if (view->shape[d - 1] != 1 && view->strides[d - 1] != *run_elements)
            break;
        *run_elements *= view->shape[d - 1];
    }
    return d;
}

bool tensor_is_contiguous(const struct tensor_view *view)
{
    uint64_t run_elements;
    return !view->swapped && outer_dims(view, &run_elements) == 0;
}

__attribute__((always_inline)) static inline void
gather(uint8_t *out, const uint8_t *in, size_t count, size_t step_bytes, size_t run_bytes)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * run_bytes, in + i * step_bytes, run_bytes);
}

/* Copies dimensions `d` to `outer`, whose items are runs. Returns the end of what it wrote. */
static uint8_t *copy_runs(const struct tensor_view *view, uint32_t d, uint32_t outer,
                          size_t run_bytes, const uint8_t *in, uint8_t *out)
{
    size_t count = view->shape[d], step_bytes = view->strides[d] * dtype_bytes(view->type);
    if (d + 1 < outer) {
        for (size_t i = 0; i < count; i++)
            out = copy_runs(view, d + 1, outer, run_bytes, in + i * step_bytes, out);
        return out;
    }
    /* A transposed tensor has runs of one element, for which a call to memcpy is too slow. */
    if (run_bytes == 1)
        gather(out, in, count, step_bytes, 1);
    else if (run_bytes == 2)
        gather(out, in, count, step_bytes, 2);
    else if (run_bytes == 4)
        gather(out, in, count, step_bytes, 4);
    else
        gather(out, in, count, step_bytes, run_bytes);
    return out + count * run_bytes;
}

void tensor_swap_bytes(enum hpcload_dtype type, uint8_t *data, size_t bytes)
{
    bool complex = type == HPCLOAD_COMPLEX64 || type == HPCLOAD_COMPLEX128;
    size_t width = dtype_bytes(type) / (complex ? 2 : 1);
    for (uint8_t *number = data; number < data + bytes; number += width) {
        for (size_t i = 0; i < width / 2; i++) {
            uint8_t byte = number[i];
            number[i] = number[width - 1 - i];
            number[width - 1 - i] = byte;
        }
    }
}

void tensor_copy(const struct tensor_view *view, const void *file, void *out)
{
    size_t bytes = tensor_bytes(view);
    if (bytes == 0)
        return;
    const uint8_t *first = (const uint8_t *)file + view->offset_bytes;
    uint64_t run_elements;
    uint32_t outer = outer_dims(view, &run_elements);
    if (outer == 0)
        memcpy(out, first, bytes);
    else
        copy_runs(view, 0, outer, run_elements * dtype_bytes(view->type), first, out);
    if (view->swapped)
        tensor_swap_bytes(view->type, out, bytes);
}

struct tensor_view tensor_row(const struct tensor_view *view, uint64_t row)
{
    assert(view->dims > 0 && row < view->shape[0]);
    struct tensor_view result = {
        .type = view->type,
        .dims = view->dims - 1,
        .offset_bytes = view->offset_bytes,
        .swapped = view->swapped,
    };
    memcpy(result.shape, view->shape + 1, result.dims * sizeof *view->shape);
    memcpy(result.strides, view->strides + 1, result.dims * sizeof *view->strides);
    if (tensor_bytes(&result) > 0) /* the strides of an empty tensor are unchecked */
        result.offset_bytes += row * view->strides[0] * dtype_bytes(view->type);
    return result;
}
