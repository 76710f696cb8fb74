/* An open pack, as the files behind archive/pack/pack_reader.h share it. */
#ifndef HPC_PACK_LAYOUT_H
#define HPC_PACK_LAYOUT_H

#include "archive/pack/pack_format.h"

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
