/* The requests that an endpoint carries out, in batches. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "sync/endpoint/path_state.h"

#define OP_MAX_BYTES (4 * CHUNK_BYTES) /* of file data in one op */
#define OP_MAX_HASH_BYTES (64 * CHUNK_BYTES)
#define OP_MAX_WINDOW_BYTES (16 * CHUNK_BYTES)
#define BATCH_MAX_OPS 1024

/* No op goes through a link, other than the root and named paths: ERR_REFUSED. Those that write
 * make missing parent folders, and apply the far umask where they can.
 *
 * Guarded ops look at `path` at the last moment, and fail with ERR_CONFLICT unless that is
 * path_state_unchanged from `expected`. They first move what is there to `backup`, if that is set.
 * Of those that race to put a file there, one succeeds. If the file's tree_lock_name is taken,
 * `sys` is EBUSY; an OP_PURGE of the lock frees it, and at worst costs its holder the race.
 *
 * A partial file is a hidden one beside `path`, whose name follows from it and the resume key. */
enum op_kind {
    /* Sets `seen`, to ENTRY_NONE if nothing is there. A named link to a folder is a folder. */
    OP_STAT,
    /* Sets `result` to `length` bytes from `offset`, or fewer if the file ends, and `seen` to the
     * file's state after the read. If `expected` is a link, `result` is its target. */
    OP_READ,
    /* Guarded. Puts a whole file or link in place in one step, with `data` as its contents and the
     * type, mode and mtime of `wanted`. Sets `seen`.
     * Computing: with `basis`, the contents are that file's, and must have `hash`. */
    OP_PUT,
    /* Makes a folder with the mode of `wanted`, or accepts the one that is there. Sets `seen`.
     * Alone in its batch, its path may be "": then the root's new parents get that mode too. */
    OP_MKDIR,
    /* Guarded. Gives a file the mode and mtime of `wanted`. A folder only loses the
     * permissions that `wanted` lacks. Sets `seen`. */
    OP_RESTAMP,
    /* Guarded. Removes a file, a link or an empty folder. Nothing there is no error. */
    OP_REMOVE,
    /* Removes what a scan noted as stale, with all below it. */
    OP_PURGE,

    /* Makes the partial file unless it exists, and sets seen.size to its size. No other op makes
     * it. Computing: `fresh` tells whether it had to. */
    OP_BEGIN,
    /* Writes `data` at `offset` of the partial file.
     * Computing: with `basis`, writes `length` bytes that come from that file instead: those at
     * `offset`, or with `data` those that this delta makes from the window. Either way, `result`
     * has the content_hash of what was written. */
    OP_WRITE,
    /* Guarded. Cuts the partial file to the size of `wanted` (a shorter one is ERR_DAMAGED), gives
     * it that mode and mtime, and renames it to `path`. Sets `seen`.
     * Computing: contents that do not have `hash` are ERR_DAMAGED. With `length`, so many bytes
     * were checked as they were written, and the storage is only asked whether it has lost any. */
    OP_COMMIT,
    /* Removes the partial file, if there is one. */
    OP_DISCARD,

    /* The rest are computing. Like OP_READ, but `result` has the content_hash of each chunk. */
    OP_HASH,
    OP_HASH_PARTIAL,
    /* Sets `result` to librsync's signature of the window of `path`. */
    OP_SIGN,
    /* Like OP_READ, but `result` is a delta against the signature in `data`. */
    OP_DELTA,
    OP_KINDS,
};

struct bytes {
    const uint8_t *data;
    size_t len;
};

struct op {
    enum op_kind kind;
    const char *path; /* this and the next two are tree paths */
    const char *backup;
    const char *basis;
    struct path_state expected, wanted;
    uint64_t offset, length;
    uint64_t window_offset, window_length;
    uint64_t hash;
    struct bytes data;
    size_t tag; /* the caller's own */
    /* Only a local endpoint heeds these: a file is to reach the disk before it gets its name; and
     * nobody sees its folder yet, so a new one needs no temporary name. */
    bool durable, unseen;

    /* The outcome. What it points to lives in the batch. */
    struct error *error; /* NULL on success. A missing file has `sys` ENOENT. */
    struct bytes result;
    struct path_state seen;
    bool racy;  /* `seen` is so recent that another write could leave its stamp the same */
    bool fresh; /* it was written to within about the last second */
    bool held; /* a writer has it open, and used it in the last minute; told only on this machine */
};

/* Zero-initialise it. */
struct batch {
    struct op *ops;
    size_t count, cap;
    struct arena memory;
    struct buf reply; /* for an endpoint that receives all outcomes in one piece */
    bool failed;      /* memory ran out in batch_add, so the batch must not be executed */
    struct op spare;
};

/* A zeroed op, valid until the next is added. It is never NULL: see `failed`. */
struct op *batch_add(struct batch *batch, enum op_kind kind, const char *path, size_t tag);
/* Leaves it empty and usable. */
void batch_free(struct batch *batch);

/* Whether an op of this kind can change the tree. */
bool op_writes(enum op_kind kind);
/* The most that `result` may hold. */
size_t op_result_limit(const struct op *op);

/* The content_hash of what the op read, hashed or wrote. */
uint64_t op_result_hash(const struct op *op);
/* Tells an OP_COMMIT what the contents must be. `written_hash` sums the results of all the writes
 * to a fresh partial file, and is 0 for any other. */
void op_expect_contents(struct op *commit, uint64_t hash, uint64_t written_hash);

/* The tree path of the tree_lock_name for `path`, in the batch's memory. NULL without that. */
const char *op_lock_path(struct batch *batch, const char *path);

/* Records that one op failed. */
void op_fail(struct batch *batch, struct op *op, const struct error *why);
