#include "load/files/frame_cache.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct cached_frame {
    _Atomic(struct cached_frame *) *home; /* its place in its pack's table */
    struct cached_frame *older, *newer;   /* among the unused ones, while `users` is 0 */
    unsigned users;
    bool loaded;
    size_t bytes;
    uint8_t content[];
};

struct pack_frames {
    const struct pack *pack;
    _Atomic(struct cached_frame *) *frames;
};

struct frame_cache {
    struct pack_frames *tables;
    size_t table_count, table_cap;
    uint64_t limit_bytes;
    uint64_t wanted_bytes; /* if every frame were held */
    _Atomic pid_t process; /* whose threads use it; negated while one of them starts it anew */

    pthread_mutex_t lock; /* guards the rest, the frames' links and users, and writes to tables */
    pthread_cond_t changed;
    struct cached_frame *oldest, *newest;
    uint64_t held_bytes;
};

int frame_cache_user_prepare(struct frame_cache_user *user, const struct pack *pack,
                             struct error *err)
{
    if (!user->decoder)
        user->decoder = pack_decoder_new();
    buf_clear(&user->content);
    return user->decoder && buf_reserve(&user->content, pack_info(pack)->frame_bytes_limit)
               ? 0
               : error_set(err, ERR_NOMEM, "reading %s", pack_info(pack)->name);
}

void frame_cache_user_free(struct frame_cache_user *user)
{
    pack_decoder_free(user->decoder);
    buf_free(&user->fetched);
    buf_free(&user->content);
}

struct frame_cache *frame_cache_new(uint64_t limit_bytes)
{
    struct frame_cache *cache = malloc(sizeof *cache);
    if (cache)
        *cache = (struct frame_cache){
            .limit_bytes = limit_bytes,
            .process = getpid(),
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .changed = PTHREAD_COND_INITIALIZER,
        };
    return cache;
}

void frame_cache_free(struct frame_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->table_count; i++) {
        const struct pack_frames *table = &cache->tables[i];
        for (size_t j = 0; table->frames && j < pack_info(table->pack)->frame_count; j++)
            free(table->frames[j]);
        free(table->frames);
    }
    pthread_cond_destroy(&cache->changed);
    pthread_mutex_destroy(&cache->lock);
    free(cache->tables);
    free(cache);
}

int frame_cache_add_pack(struct frame_cache *cache, uint32_t number, const struct pack *pack,
                         struct error *err)
{
    const struct pack_info *info = pack_info(pack);
    struct pack_frames *tables =
        array_grow(cache->tables, &cache->table_cap, number + 1, sizeof *tables);
    if (!tables)
        return error_set(err, ERR_NOMEM, "opening %s", info->name);
    cache->tables = tables;
    while (cache->table_count <= number)
        tables[cache->table_count++] = (struct pack_frames){0};

    tables[number] =
        (struct pack_frames){pack, calloc(info->frame_count + 1, sizeof *tables->frames)};
    cache->wanted_bytes += info->tar_bytes - info->stored_bytes;
    return tables[number].frames ? 0 : error_set(err, ERR_NOMEM, "opening %s", info->name);
}

/* The parent's workers may have been anywhere in the lock and the lists, so nothing of those is
 * touched again. The frames stay behind in pages that the two processes share. */
static void start_anew(struct frame_cache *cache)
{
    for (size_t i = 0; i < cache->table_count; i++) {
        const struct pack_frames *table = &cache->tables[i];
        for (size_t j = 0; table->frames && j < pack_info(table->pack)->frame_count; j++)
            table->frames[j] = NULL;
    }
    cache->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cache->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    cache->oldest = cache->newest = NULL;
    cache->held_bytes = 0;
}

void frame_cache_follow_fork(struct frame_cache *cache)
{
    for (pid_t self = getpid(), seen; (seen = cache->process) != self;) {
        if (seen == -self) {
            sched_yield();
        } else if (atomic_compare_exchange_strong(&cache->process, &seen, -self)) {
            start_anew(cache);
            cache->process = self;
        }
    }
}

static void start_using(struct frame_cache *cache, struct cached_frame *frame)
{
    if (frame->users++)
        return;
    *(frame->older ? &frame->older->newer : &cache->oldest) = frame->newer;
    *(frame->newer ? &frame->newer->older : &cache->newest) = frame->older;
}

static void stop_using(struct frame_cache *cache, struct cached_frame *frame)
{
    if (--frame->users)
        return;
    frame->older = cache->newest;
    frame->newer = NULL;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = frame;
    cache->newest = frame;
}

static void discard(struct frame_cache *cache, struct cached_frame *frame)
{
    *frame->home = NULL;
    cache->held_bytes -= frame->bytes;
    free(frame);
}

/* Frames that are in use stay, so the limit can be passed by one frame for each thread. */
static void shrink(struct frame_cache *cache, uint64_t to_bytes)
{
    while (cache->oldest && cache->held_bytes > to_bytes) {
        struct cached_frame *victim = cache->oldest;
        cache->oldest = victim->newer;
        *(victim->newer ? &victim->newer->older : &cache->newest) = NULL;
        discard(cache, victim);
    }
}

void frame_cache_empty(struct frame_cache *cache)
{
    shrink(cache, 0);
}

/* Called with the lock, which it lets go of while it decodes. */
static int load(struct frame_cache *cache, struct frame_cache_user *user,
                const struct pack_frames *table, size_t number, struct cached_frame **out,
                struct error *err)
{
    size_t bytes = pack_frame(table->pack, number).bytes;
    shrink(cache, cache->limit_bytes - MIN_OF(bytes, cache->limit_bytes));
    if (!user->decoder)
        user->decoder = pack_decoder_new();
    struct cached_frame *frame = user->decoder ? malloc(sizeof *frame + bytes) : NULL;
    if (!frame)
        return error_set(err, ERR_NOMEM, "reading %s", pack_info(table->pack)->name);
    *frame = (struct cached_frame){.home = &table->frames[number], .users = 1, .bytes = bytes};
    cache->held_bytes += bytes;

    /* Others find a stand-in while it loads, since a frame that fails is freed. */
    static struct cached_frame loading;
    *frame->home = &loading;
    pthread_mutex_unlock(&cache->lock);
    int rc =
        pack_frame_read(table->pack, user->decoder, number, PACK_CHECK_FRAME, frame->content, err);
    pthread_mutex_lock(&cache->lock);
    pthread_cond_broadcast(&cache->changed);

    if (rc) {
        discard(cache, frame);
        return rc;
    }
    frame->loaded = true;
    *frame->home = frame;
    *out = frame;
    return 0;
}

int frame_cache_read(struct frame_cache *cache, struct frame_cache_user *user, uint32_t pack_number,
                     size_t number, size_t offset, void *out, size_t bytes, struct error *err)
{
    const struct pack_frames *table = &cache->tables[pack_number];

    /* Where everything fits, a frame never goes again, and can be read without the lock. */
    struct cached_frame *frame =
        cache->wanted_bytes <= cache->limit_bytes ? table->frames[number] : NULL;
    if (frame && frame->loaded) {
        user->hits++;
        memcpy(out, frame->content + offset, bytes);
        return 0;
    }

    pthread_mutex_lock(&cache->lock);
    while ((frame = table->frames[number]) && !frame->loaded)
        pthread_cond_wait(&cache->changed, &cache->lock);
    int rc = 0;
    if (frame) {
        user->hits++;
        start_using(cache, frame);
    } else {
        user->misses++;
        rc = load(cache, user, table, number, &frame, err);
    }
    pthread_mutex_unlock(&cache->lock);
    if (rc)
        return rc;

    memcpy(out, frame->content + offset, bytes);
    pthread_mutex_lock(&cache->lock);
    stop_using(cache, frame);
    pthread_mutex_unlock(&cache->lock);
    return 0;
}
