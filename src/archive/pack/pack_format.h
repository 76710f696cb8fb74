/* The constants of docs/pack-format.md, and the parts of the index as bytes. */
#pragma once

#include "archive/pack/pack_reader.h"

#define PACK_VERSION 1
#define PACK_REQUIRED_KNOWN 0 /* the required feature bits that this release understands */

#define PACK_MAGIC_ZSTD 0xFD2FB528u
#define PACK_MAGIC_PAGE 0x184D2A59u
#define PACK_MAGIC_ROOT 0x184D2A5Au
#define PACK_MAGIC_SEEK_TABLE 0x184D2A5Eu
#define PACK_MAGIC_SEEK_FOOTER 0x8F92EAB1u

/* An empty zstd frame, because tools do not recognise a file that starts with a skippable one,
 * then a skippable frame that marks the file as a pack even when its end is missing. */
#define PACK_LEAD                                          \
    "\x28\xB5\x2F\xFD\x24\x00\x01\x00\x00\x99\xE9\xD8\x51" \
    "\x58\x2A\x4D\x18\x08\x00\x00\x00hpcstage"
#define PACK_SIGNATURE "hpcstage"

enum {
    PACK_LEAD_BYTES = sizeof PACK_LEAD - 1,
    PACK_LEAD_EMPTY_FRAME_BYTES = 13,
    PACK_LEAD_FRAMES = 2,
    PACK_SIGNATURE_BYTES = sizeof PACK_SIGNATURE - 1,

    PACK_SKIPPABLE_HEADER_BYTES = 8,
    PACK_SEEK_ENTRY_BYTES = 8,
    PACK_SEEK_FOOTER_BYTES = 9,

    PACK_STORED_HEADER_BYTES = 9,
    PACK_BLOCK_HEADER_BYTES = 3,
    PACK_BLOCK_BYTES = 128 << 10,
    PACK_CHECKSUM_BYTES = 4,

    PACK_PAGE_MEMBERS = 4096,
    PACK_FRAME_LIMIT_BYTES = 8 << 20, /* of a data frame or a page, encoded or decoded */
    PACK_ROOT_LIMIT_BYTES = 256 << 20,
};

struct pack_page_ref {
    const char *first; /* the path of its first member */
    uint64_t hash;     /* of its whole frame */
    size_t members;
};

struct pack_root {
    uint32_t version, level;
    struct pack_totals totals;
    struct hash128 identity;
    uint64_t seek_hash; /* of the seek table's entries before the root's own */
    const char *top;
    size_t frame_count;
    const uint8_t *stored; /* a bit for each data frame */
    size_t page_count;
    struct pack_page_ref *pages;
    uint64_t hash; /* decoding sets it */
};

/* These append one skippable frame to `out`. */
void pack_root_encode(const struct pack_root *root, struct buf *out);
int pack_page_encode(const struct member *const *members, size_t count, struct buf *out,
                     struct error *err);

/* These take one whole frame. Their messages do not name the pack.
 * The root points into `frame`; the caller frees `pages`, after a failure too. */
int pack_root_decode(const uint8_t *frame, size_t bytes, struct pack_root *out, struct error *err);
int pack_page_decode(const uint8_t *frame, size_t bytes, uint64_t tar_bytes, struct pack_page *page,
                     struct error *err);

void pack_totals_add(struct pack_totals *totals, const struct member *member);

/* Stored frames: zstd frames of raw blocks, in which every byte has a known offset. */
size_t frame_stored_bytes(size_t content_bytes);
/* Appends the frame for some content, which must not be empty. */
void frame_put_stored(struct buf *out, const uint8_t *content, size_t bytes);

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
