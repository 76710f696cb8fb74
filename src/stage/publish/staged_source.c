#include "stage/publish/staged_source.h"

#include "os/platform.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* What local file systems allocate. GPFS reports megabytes, but packs small files together. */
#define BLOCK_BYTES 4096
#define OPEN_SOURCES_MAX 8

int dataset_identify(struct dataset *dataset, struct error *err)
{
    if (dataset->source)
        return 0;

    const struct staging *staging = dataset->staging;
    struct hash128 fingerprint;
    bool known;
    int rc =
        source_open(dataset->operand, &staging->options, staging->progress, &dataset->source, err);
    if (!rc)
        rc = source_fingerprint(dataset->source, &fingerprint, &known, err);
    if (rc)
        return rc;

    if (dataset->name) {
        if (known && hash128_equal(fingerprint, dataset->fingerprint))
            return 0;
        (void)error_set(err, ERR_CONFLICT, "%s changed while it was staged", dataset->operand);
        return error_hint(err, "wait until it is complete, then run the command again");
    }
    dataset->repeatable = known;
    dataset->tells_size = source_tells_size(dataset->source);
    dataset->fingerprint =
        known ? fingerprint : (struct hash128){platform_random(), platform_random()};
    dataset->name = strdup(source_name(dataset->source));
    return dataset->name ? 0 : error_set(err, ERR_NOMEM, "cannot open %s", dataset->operand);
}

int dataset_identify_all(struct dataset *datasets, size_t count, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        rc = datasets[i].name ? 0 : dataset_identify(&datasets[i], err);
        if (rc && i && err->sys == ENOENT && !datasets[i].source)
            (void)error_hint(err, "each operand is a source: a destination takes -C DIR, and "
                                  "members take --include");
        if (i >= OPEN_SOURCES_MAX)
            dataset_rest(&datasets[i]);
    }
    return rc;
}

int dataset_measure(struct dataset *dataset, struct error *err)
{
    if (dataset->measured)
        return 0;
    bool rested = !dataset->source;
    int rc = dataset_identify(dataset, err);
    if (!rc)
        rc = source_measure(dataset->source, BLOCK_BYTES, &dataset->size, err);
    dataset->measured = !rc;
    if (rested)
        dataset_rest(dataset);
    return rc;
}

void dataset_rest(struct dataset *dataset)
{
    if (dataset->source && dataset->repeatable) {
        source_close(dataset->source);
        dataset->source = NULL;
    }
}

int dataset_locate(struct dataset *dataset, const char *dir, struct error *err)
{
    free(dataset->path);
    dataset->path = path_join(dir, dataset->result.top);
    return dataset->path ? 0 : error_set(err, ERR_NOMEM, "cannot stage %s", dataset->operand);
}

/* As a word of its own, for "data" is in many a path. */
static bool mentions(const char *message, const char *name)
{
    size_t len = strlen(name);
    for (const char *at = message; len && (at = strstr(at, name)); at++)
        if ((at == message || at[-1] == ' ') && strchr(" :", at[len]))
            return true;
    return false;
}

int dataset_blame(const struct dataset *dataset, struct error *err)
{
    const char *name = strcmp(dataset->operand, "-") ? dataset->operand : "standard input";
    return mentions(err->message, name) ? err->code : error_prefix(err, "cannot stage %s", name);
}

void dataset_close(struct dataset *dataset)
{
    if (dataset->source)
        source_close(dataset->source);
    free(dataset->name);
    free(dataset->path);
    *dataset = (struct dataset){.staging = dataset->staging, .operand = dataset->operand};
}
