/* What a scan finds, and the digest that saves sending it when the other side knows it already. */
#pragma once

#include "base/arena.h"
#include "sync/endpoint/path_state.h"

#define LISTING_BUCKETS 256
#define LISTING_MAX_ENTRIES ((size_t)16 << 20)
#define LISTING_MAX_NOTES ((size_t)1 << 20)
#define LISTING_MAX_LEFT_OUT 10000

#define TRASH_DAYS 14
#define PARTIAL_DAYS 7

struct listed {
    const char *path;
    struct path_state state;
};

enum note_kind {
    NOTE_FAULT,   /* `path` could not be read, so the listing is incomplete */
    NOTE_IGNORED, /* a folder at the top that the selection leaves out */
    /* A temporary file, a partial one untouched for PARTIAL_DAYS, or a folder of the trash for
     * which trash_expired holds. */
    NOTE_STALE,
    NOTE_ENVIRONMENT,   /* a virtual or conda environment, whose contents are left out */
    NOTE_ONLY_CACHES,   /* a listed folder that has a cache folder and no file */
    NOTE_HIDDEN_SOURCE, /* see selection_hides_source */
    NOTE_FILE_LEFT_OUT, /* of a named folder; only the first LISTING_MAX_LEFT_OUT are noted */
    NOTE_FOLDER_LEFT_OUT,
    NOTE_KINDS,
};

struct note {
    enum note_kind kind;
    const char *path;
    const char *message; /* of a fault, with its path and cause; else "" */
};

/* Paths are dealt into buckets by their hash, and each bucket sums its entries' hashes. */
struct listing_digest {
    uint64_t sums[LISTING_BUCKETS];
};

/* Zero-initialise it. */
struct listing {
    struct listed *entries; /* sorted by path_compare */
    size_t count, cap;
    struct note *notes;
    size_t note_count, note_cap;
    bool omitted[LISTING_BUCKETS]; /* these buckets are as the digest said, and are left out */
    struct arena strings;
};

/* These copy their texts. None is for several threads at once. */
int listing_add(struct listing *listing, const char *path, const struct path_state *state,
                struct error *err);
int listing_note(struct listing *listing, enum note_kind kind, const char *path,
                 const char *message, struct error *err);
int listing_note_left_out(struct listing *listing, const char *path, bool is_dir,
                          struct error *err);
void listing_sort(struct listing *listing);
void listing_free(struct listing *listing);

size_t listing_bucket(const char *path);
void listing_digest_add(struct listing_digest *digest, const char *path,
                        const struct path_state *state);
/* Drops the entries of every bucket that matches `known`. */
void listing_omit_known(struct listing *listing, const struct listing_digest *known);

void listing_encode(const struct listing *listing, struct buf *out);
/* Refuses entries that are out of order, or whose paths are not tree paths. */
int listing_decode(struct cursor *in, struct listing *out, struct error *err);

/* The folders of the trash are named for the time of their sync. */
struct trash_name {
    char text[40];
};

struct trash_name trash_name_now(void);
bool trash_expired(const char *name);
