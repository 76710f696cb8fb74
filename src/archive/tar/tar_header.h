/* The layout of a tar header, and writing the GNU ones that packs hold. */
#pragma once

#include "archive/tar/tar_scan.h"

#define TAR_END_BYTES (2 * TAR_BLOCK_BYTES)

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
    char type, target[100], magic[8];
    char user[32], group[32], major[8], minor[8], prefix[155], unused[12];
};

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK_BYTES, "a header fills one block");

/* Rounded up to whole blocks. */
uint64_t tar_padded(uint64_t bytes);
/* The sum of a header's bytes, with spaces in place of the checksum. */
unsigned tar_checksum(const struct tar_header *header);

/* All that stands before a member's content: its header, after entries for any long names. */
size_t tar_header_bytes(const struct member *member);
void tar_header_write(const struct member *member, uint8_t *out);
