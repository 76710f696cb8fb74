#include "stage/publish/shard_set.h"

#include "os/node/own_path.h"
#include "os/platform.h"
#include "stage/publish/receipt.h"
#include "stage/publish/shard_fold.h"
#include "tree/entry.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* What the shards' names start with, less any counter: "train" for train-0000 to train-0999. */
static char *common_name(const struct staged_source *set)
{
    const char *first = set->shards[0].name;
    size_t len = strlen(first);
    for (size_t i = 1; i < set->shard_count; i++)
        while (strncmp(first, set->shards[i].name, len))
            len--;
    while (len && !isalpha((unsigned char)first[len - 1]))
        len--;
    return len ? strndup(first, len) : strdup("shards");
}

int shard_set_open(struct staged_source *set, struct error *err)
{
    if (set->name)
        return 0;
    for (size_t i = 0; i < set->shard_count; i++)
        set->shards[i].is_shard = set->shards[i].options.is_shard = true;
    int rc = staged_source_open_all(set->shards, set->shard_count, err);
    if (rc)
        return rc;

    struct buf fingerprints = {0};
    buf_put_u8(&fingerprints, set->later_wins);
    set->repeatable = set->tells_size = true;
    for (size_t i = 0; i < set->shard_count; i++) {
        const struct staged_source *shard = &set->shards[i];
        buf_put_u64(&fingerprints, shard->fingerprint.low);
        buf_put_u64(&fingerprints, shard->fingerprint.high);
        set->origin += shard->origin;
        set->repeatable &= shard->repeatable;
        set->tells_size &= shard->tells_size;
    }
    set->origin = set->repeatable ? set->origin : 0;
    if (!fingerprints.failed && (set->name = common_name(set)))
        set->fingerprint = hash128(fingerprints.data, fingerprints.len);
    buf_free(&fingerprints);
    return set->name ? 0 : error_set(err, ERR_NOMEM, "cannot open %s", set->operand);
}

static int measure_one(void *context, struct staged_source *shard, struct error *err)
{
    (void)context;
    return staged_source_measure(shard, err);
}

int shard_set_measure(struct staged_source *set, struct error *err)
{
    int rc = staged_source_each(set->shards, set->shard_count, measure_one, NULL, err);
    set->size = (struct source_size){.exact = true};
    for (size_t i = 0; !rc && i < set->shard_count; i++) {
        const struct source_size *size = &set->shards[i].size;
        set->size.exact &= size->exact;
        set->size.bytes += MIN_OF(size->bytes, UINT64_MAX - set->size.bytes);
        set->size.inodes += size->inodes;
    }
    return rc;
}

struct shard_extraction {
    struct staged_source *set;
    const char *dir, *shown;
    struct written_files *written;
    uint32_t tag; /* of the shards' folders, which no member can then be named like */

    pthread_mutex_t lock; /* guards the rest */
    bool *extracted;
    size_t folded;
    bool is_folding;
};

static struct own_path folder_of(const struct shard_extraction *work, size_t number)
{
    return own_path(TREE_TEMP_PREFIX "%08" PRIx32 "%08zx", work->tag, number);
}

/* One thread at a time folds all whose turn has come, while the others go on extracting. */
static int fold_ready(struct shard_extraction *work, size_t extracted, struct error *err)
{
    const struct staged_source *set = work->set;
    int rc = 0;
    pthread_mutex_lock(&work->lock);
    work->extracted[extracted] = true;
    while (!rc && !work->is_folding && work->extracted[work->folded]) {
        size_t number = work->folded++;
        work->is_folding = true;
        pthread_mutex_unlock(&work->lock);
        rc = shard_fold(work->dir, folder_of(work, number).text, set->shards[number].operand,
                        set->later_wins, err);
        pthread_mutex_lock(&work->lock);
        work->is_folding = rc;
    }
    pthread_mutex_unlock(&work->lock);
    return rc;
}

static int extract_one(void *context, struct staged_source *shard, struct error *err)
{
    struct shard_extraction *work = context;
    size_t number = (size_t)(shard - work->set->shards);
    struct own_path dir = own_path_in(work->dir, folder_of(work, number).text);
    int rc = mkdir(dir.text, 0777) ? error_sys(err, errno, "cannot write in %s", work->shown)
                                   : staged_source_open(shard, err);
    if (!rc)
        rc = staged_source_extract(shard, dir.text, work->shown, work->written, err);
    staged_source_suspend(shard);
    return rc ? rc : fold_ready(work, number, err);
}

static void add_up(struct staged_source *set)
{
    struct source_result *sum = &set->result;
    *sum = (struct source_result){.unmatched = UINT64_MAX};
    memcpy(sum->top, set->shards[0].result.top, sizeof sum->top);
    for (size_t i = 0; i < set->shard_count; i++) {
        const struct source_result *result = &set->shards[i].result;
        sum->files += result->files;
        sum->folders += result->folders;
        sum->links += result->links;
        sum->bytes += result->bytes;
        sum->mac_files += result->mac_files;
        sum->damaged += result->damaged;
        sum->unmatched &= result->unmatched;
        if (strcmp(sum->top, result->top))
            sum->top[0] = '\0';
    }
}

int shard_set_extract(struct staged_source *set, const char *dir, const char *shown,
                      struct written_files *written, struct error *err)
{
    struct shard_extraction work = {set,
                                    dir,
                                    shown,
                                    written,
                                    (uint32_t)platform_random(),
                                    PTHREAD_MUTEX_INITIALIZER,
                                    calloc(set->shard_count + 1, sizeof(bool))};
    int rc = work.extracted
                 ? staged_source_each(set->shards, set->shard_count, extract_one, &work, err)
                 : error_set(err, ERR_NOMEM, "cannot stage %s", set->operand);
    free(work.extracted);
    if (rc)
        return rc;
    add_up(set);
    const struct source_options *options = &set->staging->options;
    rc = source_check_includes(options, set->operand, set->result.unmatched, err);
    return rc ? rc : source_check_selection(options, set->operand, &set->result, err);
}

void shard_set_put_results(const struct staged_source *set, struct buf *out)
{
    for (size_t i = 0; i < set->shard_count; i++)
        receipt_put_result(out, &set->shards[i].result);
}

bool shard_set_take_results(struct staged_source *set, struct cursor in)
{
    for (size_t i = 0; i < set->shard_count; i++)
        if (!receipt_take_result(&in, &set->shards[i].result))
            return false;
    return !in.left;
}
