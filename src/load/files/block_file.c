/* The blocks go to the file's parts in turn. A part holds the memory to leave free, a place for
 * each block's mark, and then its blocks. A mark is written after its block and never taken back,
 * so a writer may die anywhere. Nothing is mapped, and so a full or failing disk is no SIGBUS.
 *
 * Claims only keep two from doing the same work. Among processes a claim is a lock on the mark,
 * which the kernel lifts when its owner dies; among threads it is the block's state. Since such
 * locks are a process's, its loaders share one struct block_file. */
#include "load/files/block_file.h"

#include "base/hash.h"
#include "os/io.h"
#include "os/memory.h"
#include "os/node/site.h"
#include "os/node/slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define MARKS_OFFSET sizeof(uint64_t)
#define ALIGNMENT_BYTES 4096
#define PATIENCE_MS 10000 /* with a claim whose owner may have been stopped */
#define FIRST_PAUSE_NS 125000
#define LONGEST_PAUSE_NS 2000000
#define MEMORY_LOOK_BYTES (16 << 20)
/* A job opens its loaders before it has grown, and a tmpfs gives nothing back. So one that the user
 * did not name gets only this fraction of the job's free memory. */
#define UNASKED_MEMORY_SHARE 4

#define STATE_READY ((pid_t)-1)

struct block_file {
    struct block_file *_Atomic next;
    uint64_t key;
    unsigned users;
    struct shared_file shared;
    uint64_t blocks_offset, part_bytes[SHARED_FILE_PARTS];
    uint64_t spare_memory_bytes; /* 0 on a disk */
    _Atomic uint64_t written_bytes;
    atomic_bool full;
    /* 0, STATE_READY, or the process whose thread has the claim: so a parent's is void after fork.
     */
    _Atomic pid_t states[];
};

static pthread_mutex_t open_files_lock = PTHREAD_MUTEX_INITIALIZER; /* guards `users` too */
static struct block_file *_Atomic open_files;

/* Else a child that outlives its parent would keep newcomers waiting for an answer. */
static void follow_fork(void)
{
    open_files_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (struct block_file *file = open_files; file; file = file->next)
        shared_file_follow_fork(&file->shared);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, follow_fork);
}

static int part_of(const struct block_file *file, size_t number)
{
    return file->shared.parts[number % SHARED_FILE_PARTS];
}

uint64_t block_file_plan_add(struct block_file_plan *plan, size_t bytes)
{
    uint64_t *end = &plan->part_bytes[plan->count++ % SHARED_FILE_PARTS];
    *end += bytes;
    return *end - bytes;
}

/* ---- Choosing its place ---- */

/* What this process's other files have yet to take of the job's memory. */
static uint64_t promised_memory_bytes(void)
{
    uint64_t bytes = 0;
    struct stat st;
    for (const struct block_file *file = open_files; file; file = file->next)
        for (int i = 0; file->spare_memory_bytes && i < SHARED_FILE_PARTS; i++)
            if (!fstat(part_of(file, i), &st))
                bytes +=
                    file->part_bytes[i] - MIN_OF(file->part_bytes[i], (uint64_t)st.st_blocks * 512);
    return bytes;
}

struct attempt {
    const uint64_t *part_bytes;
    struct site site;
    struct site_candidate candidate;
    struct own_path dir; /* the part of the site's folder that exists */
};

/* A disk's room is taken at once, so that others see it gone. On a tmpfs that would take as long as
 * filling it. */
static bool make_file(struct shared_file *shared, void *context)
{
    struct attempt *attempt = context;
    struct site_candidate *candidate = &attempt->candidate;
    struct free_space *space = &candidate->space;
    bool in_memory = space->fs.kind == FS_MEMORY;
    uint64_t spare_bytes = free_space_count_memory(space);
    if (in_memory) {
        if (!(attempt->site.traits & SITE_NAMED))
            space->memory_bytes = (space->memory_bytes + spare_bytes) / UNASKED_MEMORY_SHARE;
        uint64_t promised = promised_memory_bytes();
        space->memory_bytes -= MIN_OF(space->memory_bytes, promised);
        space->fs.free_bytes -= MIN_OF(space->fs.free_bytes, promised);
    }
    if (site_judge(candidate) != FLAW_NONE)
        return false;

    bool made = shared_file_create(shared, attempt->dir.text);
    for (int i = 0; made && i < SHARED_FILE_PARTS; i++)
        made = (in_memory || !platform_reserve(shared->parts[i], attempt->part_bytes[i])) &&
               !io_pwrite(shared->parts[i], &spare_bytes, sizeof spare_bytes, 0);
    if (!made)
        candidate->sys = errno;
    return made;
}

/* Jobs share a file only on a disk that outlasts them. Containers may each have their own tmpfs. */
static uint64_t key_at(const struct site_candidate *candidate, uint64_t key)
{
    bool in_memory = candidate->space.fs.kind == FS_MEMORY;
    const uint64_t facts[] = {
        key,
        hash64(candidate->dir, strlen(candidate->dir)),
        in_memory ? 0 : candidate->device,
        in_memory || site_is_cleaned(candidate) ? slurm_job_id() : 0,
    };
    return hash64(facts, sizeof facts);
}

static uint64_t room_at(const struct site_candidate *candidate)
{
    return MIN_OF(candidate->space.fs.free_bytes, candidate->space.memory_bytes);
}

static bool find_place(struct block_file *file, const struct block_file_plan *plan,
                       struct buf *reason)
{
    bool found = false;
    uint64_t most_room = 0;
    struct source_size need = {true, 0, SHARED_FILE_PARTS};
    for (int i = 0; i < SHARED_FILE_PARTS; i++)
        need.bytes += file->part_bytes[i];
    for (const struct site *site = site_list(); !found && site->pattern; site++) {
        struct attempt attempt = {file->part_bytes, *site, {.site = &attempt.site}};
        struct site_candidate *candidate = &attempt.candidate;
        struct error ignored;
        bool seen = !site_inspect(candidate, &attempt.dir, &ignored);
        if (plan->idle_device && *plan->idle_device == candidate->device)
            attempt.site.traits &= ~SITE_NAMED; /* the user's word does not make it local */

        /* A file that is there already needs no room. */
        bool usable = seen && site_judge(candidate) == FLAW_NONE;
        candidate->need = need;
        found = usable &&
                shared_file_get(&file->shared, key_at(candidate, plan->key), make_file, &attempt);
        if (!found &&
            (usable ? room_at(candidate) >= most_room : seen && site->traits & SITE_NAMED)) {
            most_room = room_at(candidate);
            buf_clear(reason);
            site_explain(candidate, reason);
        }
        free(candidate->dir);
        free(candidate->exposed);
    }
    return found;
}

static void discard(struct block_file *file)
{
    struct block_file *_Atomic *link = &open_files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    shared_file_close(&file->shared);
    free(file);
}

static struct block_file *add_file(const struct block_file_plan *plan, struct buf *reason)
{
    uint64_t blocks_offset =
        (MARKS_OFFSET + plan->count) / ALIGNMENT_BYTES * ALIGNMENT_BYTES + ALIGNMENT_BYTES;
    struct rlimit limit;
    for (int i = 0; i < SHARED_FILE_PARTS; i++)
        if (!getrlimit(RLIMIT_FSIZE, &limit) &&
            limit.rlim_cur < blocks_offset + plan->part_bytes[i]) {
            buf_puts(reason, "`ulimit -f` allows no such file"); /* which would be a SIGXFSZ */
            return NULL;
        }

    struct block_file *file = calloc(1, sizeof *file + plan->count * sizeof *file->states);
    if (!file)
        return NULL;
    file->key = plan->key;
    file->shared = SHARED_FILE_NONE;
    file->blocks_offset = blocks_offset;
    for (int i = 0; i < SHARED_FILE_PARTS; i++)
        file->part_bytes[i] = blocks_offset + plan->part_bytes[i];
    file->next = open_files;
    open_files = file;

    uint64_t *spare = &file->spare_memory_bytes;
    if (find_place(file, plan, reason) &&
        io_pread(part_of(file, 0), spare, sizeof *spare, 0) == sizeof *spare)
        return file;
    discard(file);
    return NULL;
}

struct block_file *block_file_open(const struct block_file_plan *plan, struct buf *reason)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    pthread_mutex_lock(&open_files_lock);
    struct block_file *file = open_files;
    while (file && !(file->key == plan->key && file->users))
        file = file->next;
    if (file || (file = add_file(plan, reason)))
        file->users++;
    pthread_mutex_unlock(&open_files_lock);
    return file;
}

void block_file_close(struct block_file *file)
{
    if (!file)
        return;
    pthread_mutex_lock(&open_files_lock);
    if (!--file->users)
        discard(file);
    pthread_mutex_unlock(&open_files_lock);
}

/* ---- Filling and reading it ---- */

/* Returns false only if another process has the lock: some file systems have none. */
static bool set_lock(const struct block_file *file, size_t number, short type)
{
    struct flock lock = {.l_type = type, .l_start = (off_t)(MARKS_OFFSET + number), .l_len = 1};
    return !fcntl(part_of(file, number), F_SETLK, &lock) || (errno != EAGAIN && errno != EACCES);
}

static bool is_marked(const struct block_file *file, size_t number)
{
    uint8_t mark;
    return io_pread(part_of(file, number), &mark, 1, MARKS_OFFSET + number) == 1 && mark;
}

void block_file_give_up(struct block_file *file, size_t number)
{
    pid_t self = getpid();
    set_lock(file, number, F_UNLCK);
    atomic_compare_exchange_strong(&file->states[number], &self, 0);
}

static void set_ready(struct block_file *file, size_t number)
{
    set_lock(file, number, F_UNLCK);
    file->states[number] = STATE_READY;
}

static enum block_claim try_claim(struct block_file *file, size_t number)
{
    pid_t seen = file->states[number];
    if (seen == STATE_READY)
        return BLOCK_READY;
    pid_t self = getpid();
    if (seen == self || !atomic_compare_exchange_strong(&file->states[number], &seen, self))
        return BLOCK_ABSENT;

    bool locked = !file->full && set_lock(file, number, F_WRLCK);
    if (is_marked(file, number)) {
        set_ready(file, number);
        return BLOCK_READY;
    }
    if (!locked)
        atomic_compare_exchange_strong(&file->states[number], &self, 0);
    return locked ? BLOCK_CLAIMED : BLOCK_ABSENT;
}

/* It polls, since a wait in the kernel has no limit and takes threads for deadlocks. */
enum block_claim block_file_claim(struct block_file *file, size_t number, bool wait)
{
    enum block_claim claim;
    long pause_ns = FIRST_PAUSE_NS;
    for (uint64_t end_ms = 0; (claim = try_claim(file, number)) == BLOCK_ABSENT;) {
        if (!wait || file->full)
            break;
        uint64_t now_ms = platform_now_ms();
        end_ms = end_ms ? end_ms : now_ms + PATIENCE_MS;
        if (now_ms > end_ms)
            return BLOCK_CLAIMED;
        nanosleep(&(struct timespec){0, pause_ns}, NULL);
        pause_ns = MIN_OF(2 * pause_ns, LONGEST_PAUSE_NS);
    }
    return claim;
}

/* The job has gone on to take memory for itself since the room was weighed. */
static bool would_crowd_job(struct block_file *file, size_t bytes)
{
    uint64_t before = atomic_fetch_add(&file->written_bytes, bytes);
    return file->spare_memory_bytes &&
           (!before || before / MEMORY_LOOK_BYTES != (before + bytes) / MEMORY_LOOK_BYTES) &&
           memory_available_bytes() < file->spare_memory_bytes;
}

bool block_file_put(struct block_file *file, size_t number, uint64_t offset, const void *data,
                    size_t bytes)
{
    if (file->full || would_crowd_job(file, bytes) ||
        io_pwrite(part_of(file, number), data, bytes, file->blocks_offset + offset) ||
        io_pwrite(part_of(file, number), "\1", 1, MARKS_OFFSET + number)) {
        file->full = true;
        block_file_give_up(file, number);
        return false;
    }
    set_ready(file, number);
    return true;
}

bool block_file_read(const struct block_file *file, size_t number, uint64_t offset, void *out,
                     size_t bytes)
{
    return io_pread(part_of(file, number), out, bytes, file->blocks_offset + offset) ==
           (ssize_t)bytes;
}

bool block_file_is_full(const struct block_file *file)
{
    return file->full;
}
