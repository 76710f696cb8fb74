/* An open pack, as the files behind pack/reader.h share it. */
#ifndef PACK_LAYOUT_H
#define PACK_LAYOUT_H

#include "pack/format.h"

/* Where a frame starts, in the file and in the tar stream. */
struct pack_start {
    uint64_t offset, position;
};

struct pack {
    struct input input;
    char *name;
    uint8_t *root_frame;
    struct pack_root root;
    struct pack_info info;
    struct pack_start *starts; /* of the data frames, then the pages, then the root */
};

#endif
