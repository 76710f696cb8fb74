/* Reads packs (docs/pack-format.md). An open pack never changes, so any number of threads may
 * share it; each brings its own decoder. It caches nothing.
 *
 * What it hands out has been checked: paths are tree paths in path_compare order, and content lies
 * inside the tar stream. A hard link carries the size, position and hash of its target, so a
 * reader of content can treat it as a file. A folder need not be listed for its members to be. */
#pragma once

#include "archive/input.h"
#include "archive/member.h"
#include "base/arena.h"
#include "base/buf.h"
#include "base/hash.h"

struct pack;

/* Whether the input begins or ends as a pack does, whole or not. */
int pack_detect(const struct input *input, bool *is_pack, struct error *err);

/* It reads only the root of the index. Errors: ERR_UNSUPPORTED if it is no pack at all,
 * ERR_DAMAGED, ERR_TOO_NEW. It borrows what the input points to. */
int pack_open_input(const struct input *input, struct pack **out, struct error *err);
void pack_close(struct pack *pack);

struct pack_totals {
    uint64_t files, folders, symlinks, hardlinks;
    uint64_t bytes; /* of the files, hard links not counted again */
};

struct pack_info {
    const char *name; /* of the pack, for messages */
    uint32_t version, level;
    struct pack_totals totals;
    uint64_t members;        /* the sum of the four counts */
    struct hash128 identity; /* of names and contents */
    uint64_t root_hash;      /* changes with anything in the index, modes and mtimes too */
    const char *top;         /* the folder that holds every member, or "" */
    size_t page_count, frame_count;
    uint64_t pack_bytes, tar_bytes;
    uint64_t stored_bytes;    /* the part of `tar_bytes` that is not compressed */
    size_t frame_bytes_limit; /* no frame has more content */
};

const struct pack_info *pack_info(const struct pack *pack);

/* The index, a page of up to 4,096 members at a time. Zero-initialise a page; loading replaces
 * what it held. Its members' strings live in `strings`, which arena_adopt can take over. */
struct pack_page {
    struct member *members;
    size_t count;
    struct arena strings;
};

int pack_page_load(const struct pack *pack, size_t number, struct pack_page *page,
                   struct error *err);
void pack_page_free(struct pack_page *page);
/* Loads the one page that could hold `path`, and points into it; *out is NULL if it is absent. */
int pack_find(const struct pack *pack, const char *path, struct pack_page *page,
              const struct member **out, struct error *err);

/* Frames are consecutive ranges of the tar stream. A member over 1 MiB spans several. */
struct pack_frame {
    uint64_t position;
    size_t bytes;
    bool stored;     /* any range of it can be read alone */
    uint64_t offset; /* in the file */
    size_t encoded_bytes;
};

struct pack_frame pack_frame(const struct pack *pack, size_t number);
/* The frame that holds the byte at `position`, which must be below tar_bytes. */
size_t pack_frame_at(const struct pack *pack, uint64_t position);

/* A zstd context and room for one frame's compressed bytes. It serves any pack. */
struct pack_decoder;

struct pack_decoder *pack_decoder_new(void); /* NULL when memory runs out */
void pack_decoder_free(struct pack_decoder *decoder);

enum pack_check {
    PACK_CHECK_FRAME,   /* verify the frame's own checksum */
    PACK_CHECK_NOTHING, /* faster, for callers that verify each member's hash */
};

/* Fills `content` with the frame's `bytes`. After ERR_DAMAGED a part of them may still be right. */
int pack_frame_read(const struct pack *pack, struct pack_decoder *decoder, size_t number,
                    enum pack_check check, void *content, struct error *err);

/* The same, checked, from the frame's `encoded_bytes`, which the caller has read. */
int pack_frame_decode(const struct pack *pack, struct pack_decoder *decoder, size_t number,
                      const void *encoded, void *content, struct error *err);

/* Reads a range that lies wholly in stored frames, unchecked, with one system call for each. */
int pack_read_stored(const struct pack *pack, uint64_t position, void *data, size_t bytes,
                     struct error *err);

/* Turns the cause in `err` into "PACK is damaged: cause", with the remedy. Returns its code. */
int pack_blame(const struct pack *pack, struct error *err);
