#include "load/files/node_cache.h"

#include "base/strmap.h"
#include "base/text.h"
#include "load/files/block_file.h"
#include "os/thread.h"

#include <stdio.h>
#include <stdlib.h>

#define LAYOUT_VERSION 1 /* of the file, which processes of other releases may ask for */
#define RUN_BLOCKS 8     /* that a filler reads at once */
#define SHARED_FILLERS 4 /* one stream leaves a network idle between its requests */

struct kept_block {
    uint64_t offset; /* in the block file */
    uint32_t source, number;
    atomic_bool damaged; /* its sound members can still be read from the pack */
};

struct node_cache {
    struct file_source *const *sources;
    size_t source_count;
    uint32_t *firsts;  /* for each source, the first that is the same file and so stands for it */
    uint32_t **places; /* for each source NULL, or for each block 0 or 1 + its index in `blocks` */
    struct kept_block *blocks; /* in the order of the sources' bytes */
    size_t count;
    uint64_t bytes;
    uint64_t compressed_bytes, compressed_count; /* of those, as they are kept */
    uint64_t shared_bytes, shared_raw_bytes;

    struct node_cache_settings settings;
    struct block_file *file;
    char shortage[160]; /* why there is none, though it is needed */

    pthread_t fillers[SHARED_FILLERS];
    int filler_count;
    atomic_size_t next_to_fill;
    atomic_bool stopping;
};

/* Each field opens its arrays for itself. */
static bool find_firsts(struct node_cache *cache)
{
    struct strmap files = {0};
    const uint32_t count = cache->source_count;
    uint32_t i = 0;
    for (; i < count; i++) {
        const struct file_source *source = cache->sources[i];
        const uint64_t facts[] = {source->device, source->good_stamp, source->probes_hash};
        struct strmap_item *item = strmap_add(&files, (const char *)facts, sizeof facts);
        if (!item)
            break;
        item->number = item->number ? item->number : i + 1;
        cache->firsts[i] = item->number - 1;
    }
    strmap_free(&files);
    return i == count;
}

struct node_cache *node_cache_new(struct file_source *const *sources, size_t count)
{
    struct node_cache *cache = calloc(1, sizeof *cache);
    if (cache && (cache->places = calloc(count, sizeof *cache->places))) {
        cache->sources = sources;
        cache->source_count = count;
        if ((cache->firsts = calloc(count, sizeof *cache->firsts)) && find_firsts(cache))
            return cache;
    }
    node_cache_free(cache);
    return NULL;
}

void node_cache_free(struct node_cache *cache)
{
    if (!cache)
        return;
    cache->stopping = true;
    for (int i = 0; i < cache->filler_count; i++)
        pthread_join(cache->fillers[i], NULL);
    block_file_close(cache->file);
    for (size_t i = 0; i < cache->source_count; i++)
        free(cache->places[i]);
    free(cache->places);
    free(cache->firsts);
    free(cache->blocks);
    free(cache);
}

static uint32_t **places_of(const struct node_cache *cache, const struct file_source *source)
{
    return &cache->places[cache->firsts[source->number]];
}

int node_cache_want(struct node_cache *cache, const struct file_source *source, uint64_t position,
                    uint64_t bytes, struct error *err)
{
    if (!bytes || !(source->is_shared || source->pack))
        return 0;
    uint32_t **places = places_of(cache, source);
    size_t count = file_source_block_count(source);
    for (size_t number = file_source_block_at(source, position); number < count; number++) {
        struct pack_frame block = file_source_block(source, number);
        if (block.position >= position + bytes)
            break;
        if ((block.stored && !source->is_shared) || (*places && (*places)[number]))
            continue;
        if (!*places && !(*places = calloc(count, sizeof **places)))
            return error_set(err, ERR_NOMEM, "opening %s", source->path);
        (*places)[number] = 1;
        cache->count++;
        cache->bytes += block.bytes;
        cache->compressed_count += !block.stored;
        cache->compressed_bytes += block.stored ? 0 : block.bytes;
        cache->shared_bytes += source->is_shared ? block.encoded_bytes : 0;
        cache->shared_raw_bytes += block.stored ? block.encoded_bytes : 0;
    }
    return 0;
}

/* ---- Filling ---- */

static const void *content_of(struct kept_block *kept, const struct file_source *source,
                              struct frame_cache_user *user, const uint8_t *encoded)
{
    struct error err;
    if (!source->pack)
        return encoded;
    if (frame_cache_user_prepare(user, source->pack, &err))
        return NULL;
    if (!pack_frame_decode(source->pack, user->decoder, kept->number, encoded, user->content.data,
                           &err))
        return user->content.data;
    kept->damaged = true;
    return NULL;
}

/* Reads neighbours that the caller has claimed with one request, and puts each or gives it up.
 * Returns false if their source could not be read, or is no longer what was opened. */
static bool fetch(struct node_cache *cache, struct frame_cache_user *user, size_t first, size_t end)
{
    struct file_source *source = cache->sources[cache->blocks[first].source];
    uint64_t start = file_source_block(source, cache->blocks[first].number).offset;
    struct pack_frame last = file_source_block(source, cache->blocks[end - 1].number);
    size_t bytes = last.offset + last.encoded_bytes - start;

    struct error ignored; /* whoever needs these blocks meets it again */
    buf_clear(&user->fetched);
    uint8_t *run = buf_reserve(&user->fetched, bytes);
    bool sound = run && !input_read(&source->input, start, run, bytes, &ignored) &&
                 !file_source_check(source, &ignored);
    for (size_t i = first; i < end; i++) {
        struct kept_block *kept = &cache->blocks[i];
        struct pack_frame block = file_source_block(source, kept->number);
        const void *content =
            sound ? content_of(kept, source, user, run + (block.offset - start)) : NULL;
        if (content)
            block_file_put(cache->file, i, kept->offset, content, block.bytes);
        else
            block_file_give_up(cache->file, i);
    }
    return sound;
}

static bool follows(const struct kept_block *block)
{
    return block->source == block[-1].source && block->number == block[-1].number + 1;
}

/* Every process goes through all blocks, and passes over those that another has or had. */
static void *fill_ahead(void *context)
{
    struct node_cache *cache = context;
    struct frame_cache_user user = {0};
    for (size_t at; !cache->stopping && !block_file_is_full(cache->file) &&
                    (at = atomic_fetch_add(&cache->next_to_fill, RUN_BLOCKS)) < cache->count;) {
        for (size_t limit = MIN_OF(at + RUN_BLOCKS, cache->count), end; at < limit; at = end) {
            for (end = at; end < limit && (end == at || follows(&cache->blocks[end])) &&
                           block_file_claim(cache->file, end, false) == BLOCK_CLAIMED;)
                end++;
            if (end == at)
                end++;
            else if (!fetch(cache, &user, at, end))
                cache->stopping = true;
        }
    }
    frame_cache_user_free(&user);
    return NULL;
}

/* ---- Starting ---- */

static uint64_t chain(uint64_t hash, uint64_t number)
{
    const uint64_t both[] = {hash, number};
    return hash64(both, sizeof both);
}

/* Puts the wanted blocks end to end. The key follows from them, not from any path. */
static struct block_file_plan lay_out(struct node_cache *cache)
{
    struct block_file_plan plan = {.key = LAYOUT_VERSION};
    for (uint32_t i = 0; i < cache->source_count; i++) {
        const struct file_source *source = cache->sources[i];
        uint32_t *places = cache->places[i];
        if (!places)
            continue;
        plan.key = chain(chain(plan.key, source->good_stamp), source->probes_hash);
        plan.key = chain(plan.key, source->pack ? pack_info(source->pack)->root_hash : 0);
        plan.idle_device = cache->compressed_bytes ? NULL : &source->device;
        for (uint32_t number = 0; number < file_source_block_count(source); number++) {
            if (!places[number])
                continue;
            uint64_t offset = block_file_plan_add(&plan, file_source_block(source, number).bytes);
            cache->blocks[plan.count - 1] = (struct kept_block){offset, i, number};
            places[number] = (uint32_t)plan.count;
            plan.key = chain(plan.key, number);
        }
    }
    return plan;
}

int node_cache_start(struct node_cache *cache, struct node_cache_settings settings,
                     struct error *err)
{
    cache->settings = settings;
    if (cache->bytes <= settings.least_bytes)
        return 0;
    if (cache->count >= UINT32_MAX ||
        !(cache->blocks = calloc(cache->count, sizeof *cache->blocks)))
        return error_set(err, ERR_NOMEM, "opening the data");

    struct buf reason = {0};
    const struct block_file_plan plan = lay_out(cache);
    if (!(cache->file = block_file_open(&plan, &reason)))
        snprintf(cache->shortage, sizeof cache->shortage, "%s",
                 reason.len && buf_text(&reason) ? buf_text(&reason) : "none can be written");
    buf_free(&reason);

    struct error ignored; /* the readers fetch what they need */
    int wanted = !cache->file || !settings.fill_ahead ? 0
                 : cache->shared_bytes                ? SHARED_FILLERS
                                                      : 1;
    while (cache->filler_count < wanted &&
           !thread_start(&cache->fillers[cache->filler_count], fill_ahead, cache, &ignored))
        cache->filler_count++;
    return 0;
}

/* ---- Reading ---- */

bool node_cache_is_used(const struct node_cache *cache)
{
    return cache && cache->file;
}

bool node_cache_has(const struct node_cache *cache, const struct file_source *source)
{
    return node_cache_is_used(cache) && *places_of(cache, source);
}

bool node_cache_read(struct node_cache *cache, struct frame_cache_user *user,
                     const struct file_source *source, size_t number, size_t offset, void *out,
                     size_t bytes)
{
    size_t place = node_cache_has(cache, source) ? (*places_of(cache, source))[number] : 0;
    if (!place || cache->blocks[--place].damaged)
        return false;

    enum block_claim claim = block_file_claim(cache->file, place, true);
    user->hits += claim == BLOCK_READY;
    if (claim == BLOCK_CLAIMED) {
        user->misses++;
        fetch(cache, user, place, place + 1);
        if ((claim = block_file_claim(cache->file, place, false)) == BLOCK_CLAIMED)
            block_file_give_up(cache->file, place);
    }
    return claim == BLOCK_READY &&
           block_file_read(cache->file, place, cache->blocks[place].offset + offset, out, bytes);
}

void node_cache_advise(const struct node_cache *cache, char *text, size_t bytes)
{
    *text = '\0';
    if (!cache || !(cache->file ? block_file_is_full(cache->file) : *cache->shortage))
        return;
    uint64_t held = MIN_OF(cache->settings.frame_cache_bytes, cache->compressed_bytes);
    bool overflows = held < cache->compressed_bytes;
    bool thrashes = overflows && !cache->settings.in_order;
    uint64_t reread_bytes = overflows ? cache->shared_bytes : cache->shared_raw_bytes;

    char cost[160];
    const char *at_most = cache->file ? "up to " : "";
    if (thrashes)
        snprintf(cost, sizeof cost,
                 "%s%.0f%% of shuffled samples each cost decoding a frame of %s%s", at_most,
                 MAX_OF(100 - 100 * (double)held / (double)cache->compressed_bytes, 1),
                 text_size(cache->compressed_bytes / cache->compressed_count).text,
                 cache->shared_bytes ? " from shared storage" : "");
    else if (reread_bytes)
        snprintf(cost, sizeof cost, "each epoch may read %s%s from shared storage, piece by piece",
                 at_most, text_size(reread_bytes).text);
    else
        return;
    snprintf(text, bytes,
             "no scratch on this node can keep the data's %s (%s), so %s: ask for more local disk "
             "(--tmp) or memory (--mem), %sor name a folder in HPCSTAGE_SCRATCH",
             text_size(cache->bytes).text, cache->file ? "the room ran out" : cache->shortage, cost,
             thrashes ? "pack it with --level 0, " : "");
}
