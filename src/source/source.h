/* A SOURCE of any kind (pack, tar, zip, 7z, RAR, split parts, stdin, folder, single file) behind
 * one interface. Where its contents end up, and who shares them, is decided above this. */
#pragma once

#include "archive/read_settings.h"
#include "base/buf.h"
#include "base/hash.h"
#include "base/path.h"
#include "os/node/free_space.h"

struct source;

/* Tells the kind by content and reads as little as it can, because a staged copy may be reused.
 * `options` and `progress` must outlive the source. */
int source_open(const char *path, const struct source_options *options, struct progress *progress,
                struct source **out, struct error *err);
void source_close(struct source *source);

/* Of paths that are parts of one archive, keeps the first. */
int source_drop_further_parts(const char **paths, size_t *count,
                              const struct source_options *options, struct error *err);

/* The size of its file or files; 0 for a folder or a pipe. */
uint64_t source_input_bytes(const struct source *source);
/* A short name for people: "imagenet" for /project/imagenet.tar.zst. */
const char *source_name(const struct source *source);

/* Appends the options that shape the result. */
void source_put_options(struct buf *out, const struct source_options *options);
/* Changes whenever the source, or an option that shapes the result, does. It is the same on every
 * node that sees the same source. *known is false for a stream, which is never reused. */
int source_fingerprint(struct source *source, struct hash128 *out, bool *known, struct error *err);

/* Whether source_measure is likely to be exact. Unlike that, this reads nothing. */
bool source_tells_size(const struct source *source);
int source_measure(struct source *source, uint64_t block_bytes, struct source_size *out,
                   struct error *err);

struct source_result {
    uint64_t files, folders, links, bytes;
    uint64_t mac_files; /* left out */
    uint64_t damaged;   /* left out under `salvage`; at least 1 if the source is damaged at all */
    /* The name that stands for the data set: the single top folder, whatever the filters chose
     * (it exists even if empty), or the copy of a single file. Else "". */
    char top[PATH_NAME_MAX_BYTES + 1];
    /* Of one of several sources: a bit for each of the first 64 includes that matches nothing. */
    uint64_t unmatched;
};

/* ERR_REFUSED if any bit is set, as one is that all sources have in common. */
int source_check_includes(const struct source_options *options, const char *name,
                          uint64_t unmatched, struct error *err);
/* ERR_REFUSED if the options chose no file of `name`. Reading checks it, unless `is_shard`. */
int source_check_selection(const struct source_options *options, const char *name,
                           const struct source_result *result, struct error *err);

/* Writes the members into `dir`, an empty folder that nobody else sees, where tar would put them,
 * and checks them in the same pass. After a failure the caller removes `dir`. Messages call it
 * `shown`. Call it once. */
int source_extract(struct source *source, const char *dir, const char *shown,
                   struct source_result *out, struct error *err);
