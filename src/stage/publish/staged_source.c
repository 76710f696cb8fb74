#include "stage/publish/staged_source.h"

#include "os/platform.h"
#include "stage/publish/own_path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* What local file systems allocate. GPFS reports megabytes, but packs small files together. */
#define BLOCK_BYTES 4096
#define OPEN_SOURCES_MAX 8

int staged_source_open(struct staged_source *staged, struct error *err)
{
    if (staged->source)
        return 0;

    const struct staging *staging = staged->staging;
    struct hash128 fingerprint;
    bool known;
    int rc =
        source_open(staged->operand, &staging->options, staging->progress, &staged->source, err);
    if (!rc)
        rc = source_fingerprint(staged->source, &fingerprint, &known, err);
    if (rc)
        return rc;

    if (staged->name) {
        if (known && hash128_equal(fingerprint, staged->fingerprint))
            return 0;
        (void)error_set(err, ERR_CONFLICT, "%s changed while it was staged", staged->operand);
        return error_hint(err, "wait until it is complete, then run the command again");
    }
    staged->repeatable = known;
    staged->tells_size = source_tells_size(staged->source);
    staged->fingerprint =
        known ? fingerprint : (struct hash128){platform_random(), platform_random()};
    staged->name = strdup(source_name(staged->source));
    struct buf origin = {0};
    struct own_path path;
    if (known && !(rc = own_path_absolute(staged->operand, &path, err)))
        buf_put_string(&origin, path.text);
    source_put_options(&origin, &staging->options);
    if (!rc && (!staged->name || origin.failed))
        rc = error_set(err, ERR_NOMEM, "cannot open %s", staged->operand);
    if (!rc && known)
        staged->origin = hash64(origin.data, origin.len);
    buf_free(&origin);
    return rc;
}

int staged_source_open_all(struct staged_source *sources, size_t count, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        rc = sources[i].name ? 0 : staged_source_open(&sources[i], err);
        if (rc && i && err->sys == ENOENT && !sources[i].source)
            (void)error_hint(err, "each operand is a source: a destination takes -C DIR, and "
                                  "members take --include");
        if (i >= OPEN_SOURCES_MAX)
            staged_source_suspend(&sources[i]);
    }
    return rc;
}

int staged_source_measure(struct staged_source *staged, struct error *err)
{
    if (staged->measured)
        return 0;
    bool suspended = !staged->source;
    int rc = staged_source_open(staged, err);
    if (!rc)
        rc = source_measure(staged->source, BLOCK_BYTES, &staged->size, err);
    staged->measured = !rc;
    if (suspended)
        staged_source_suspend(staged);
    return rc;
}

void staged_source_suspend(struct staged_source *staged)
{
    if (staged->source && staged->repeatable) {
        source_close(staged->source);
        staged->source = NULL;
    }
}

int staged_source_locate(struct staged_source *staged, const char *dir, struct error *err)
{
    free(staged->path);
    staged->path = path_join(dir, staged->result.top);
    return staged->path ? 0 : error_set(err, ERR_NOMEM, "cannot stage %s", staged->operand);
}

int staged_source_name_in_error(const struct staged_source *staged, struct error *err)
{
    const char *name = strcmp(staged->operand, "-") ? staged->operand : "standard input";
    return error_prefix(err, "cannot stage %s", name);
}

void staged_source_close(struct staged_source *staged)
{
    source_close(staged->source);
    free(staged->name);
    free(staged->path);
    *staged = (struct staged_source){.staging = staged->staging, .operand = staged->operand};
}
