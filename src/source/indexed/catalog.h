/* A source that can list its members first and then read any of them, on many threads: a pack,
 * a zip, a RAR, a plain tar, a folder or a single file. */
#pragma once

#include "archive/member_table.h"
#include "archive/pack/pack_reader.h"

struct catalog;

struct catalog_methods {
    /* Adds every member. `position` means what the catalog likes, but orders the reads. */
    int (*list)(struct catalog *catalog, struct member_table *table, struct error *err);

    /* A reader is one thread's state: `reader_bytes` of zeros at first. It fills the chunk's
     * buffer, or points `data` at memory of its own that lasts until its next call. */
    size_t reader_bytes;
    int (*read)(struct catalog *catalog, void *reader, struct member_chunk *chunk,
                struct error *err);
    void (*reader_release)(void *reader);

    /* Optional. Files up to the returned position are best read along with the one at this. */
    uint64_t (*extent_end)(const struct catalog *catalog, uint64_t position);
    /* Optional. Checks what reading the members did not, reports each fault and counts it. */
    int (*audit)(struct catalog *catalog, uint64_t *faults, struct error *err);
    /* Optional. Frees what the catalog holds, but not the catalog. */
    void (*release)(struct catalog *catalog);

    bool hashed;     /* members come with a hash, which the caller must check */
    bool sequential; /* one reader must read a file's chunks, in order */
};

/* Each kind starts with this. */
struct catalog {
    const struct catalog_methods *methods;
    const struct read_settings *settings;
    const struct input *input; /* NULL for a folder */
    int threads;               /* how many readers suit it */
    struct hash128 stamp;      /* of a listed folder: changes when anything in it does */
    long unsettled_ms;         /* of a listed folder: see source/indexed/file_version.h */
    /* Of a folder that has been read for a pack: something that not everyone may read belongs to
     * another group than the folder does. */
    atomic_bool mixed_groups;
    bool one_reader; /* of a listed catalog: only one that goes from start to end is quick */
    bool thorough;   /* go on past damage, and check all that can be checked */
};

/* These borrow their arguments. Close the catalog after a failure too. */
int catalog_open_pack(const struct read_settings *settings, const struct input *input,
                      struct catalog **out, struct error *err);
int catalog_open_zip(const struct read_settings *settings, const struct input *input,
                     struct catalog **out, struct error *err);
int catalog_open_rar(const struct read_settings *settings, const struct input *input,
                     struct catalog **out, struct error *err);
/* Its `list` fails with ERR_UNSUPPORTED where only a stream can read the tar. */
int catalog_open_tar(const struct read_settings *settings, const struct input *input,
                     struct catalog **out, struct error *err);
/* The whole input as the one member `file`. */
int catalog_open_file(const struct read_settings *settings, const struct input *input,
                      const struct member *file, struct catalog **out, struct error *err);
/* Names start with `top`. */
int catalog_open_folder(const struct read_settings *settings, const char *path, const char *top,
                        struct catalog **out, struct error *err);
void catalog_close(struct catalog *catalog);

/* The pack behind a catalog, or NULL. */
const struct pack *catalog_pack(const struct catalog *catalog);

/* For the kinds: a zeroed struct of `bytes` that starts with a catalog. */
int catalog_new(const struct catalog_methods *methods, size_t bytes,
                const struct read_settings *settings, const struct input *input,
                struct catalog **out, struct error *err);

/* `*reader` starts as NULL, and is made by the first read. */
int catalog_read(struct catalog *catalog, void **reader, struct member_chunk *chunk,
                 struct error *err);
void catalog_reader_free(const struct catalog *catalog, void *reader);

/* For a hashed catalog: whether `hash` is the one that the row came with. */
int catalog_check_hash(const struct catalog *catalog, const struct member_row *row, uint64_t hash,
                       struct error *err);

/* The wanted files, or with `all` every wanted member, in the order that reads best. Hard links
 * stay behind their files. The caller frees the array. */
int catalog_reading_order(const struct member_table *table, bool all, struct member_row ***out,
                          size_t *count, struct error *err);
