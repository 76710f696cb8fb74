/* Makes the .npy and .pt files that the parsers' tests read. */
#pragma once

#include "base/buf.h"

/* The data of every file: 0 to 11. */
extern const int16_t numbers[12];

#define NPY(descr, order, shape) \
    "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }  \n"

struct buf make_npy(int version, const char *dict);

struct zip_writer {
    struct buf file, directory;
    bool zip64, crcs;
    uint16_t count;
};

struct buf make_pt(struct zip_writer zip, const void *pickle, size_t bytes);

/* A two-dimensional view of `numbers`. */
struct view {
    int64_t offset, shape[2], strides[2];
};

/* What torch.save would pickle for it. */
struct buf make_pickle(struct view view);
struct buf make_pt_view(struct zip_writer zip, struct view view);
