/* A folder is read and its names sorted by one thread; any thread may then take a batch of those
 * names to stat. Batches land in one array as they finish, and a last pass moves them into order,
 * so there is no sort of the whole and no second copy of it. */
#include "tree/walk.h"

#include "base/path.h"
#include "os/cpu.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BATCH_NAMES 128

struct name {
    const char *path;
    uint8_t type; /* as readdir told it; ENTRY_NONE if it did not */
};

/* A folder to read, or one batch of its names. */
struct job {
    struct job *next;
    struct folder *folder;
    struct name *names; /* NULL for reading the folder */
    size_t count;       /* of names; afterwards, of the entries that they gave */
    size_t landed_at;   /* where those entries are */
};

struct folder {
    struct job reading;
    const struct folder *parent;
    const char *path;
    struct selection_scope scope;
    bool on_the_way, through_link, vanished;
    uint64_t device, inode; /* only when following links */
    struct name *names;
    struct job *batches;
    size_t batch_count;
    atomic_size_t batches_left;
};

struct walk {
    const char *root;
    const struct walk_options *options;
    int root_fd;
    struct error_latch failure;

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t wake;
    struct job *jobs;
    int busy;
    /* Until the last pass, the `target` of a folder's entry holds its struct folder. */
    struct tree_list *list;
    size_t entries_cap, skipped_cap;
    struct arena scaffolding;
};

struct worker {
    struct walk *walk;
    struct arena strings, scaffolding;
    struct job *new_jobs;
};

static void fail(struct walk *walk, int code, int sys, const char *action)
{
    struct error err;
    error_record(&err, code, sys, "%s %s", action, walk->root);
    error_latch_trip(&walk->failure, &err);
}

static bool stopped(struct walk *walk)
{
    if (walk->options->cancel && *walk->options->cancel)
        fail(walk, ERR_CANCELLED, 0, "stopped listing");
    return error_latch_tripped(&walk->failure);
}

static void note_skip(struct walk *walk, struct tree_skip skip)
{
    struct tree_list *list = walk->list;
    pthread_mutex_lock(&walk->lock);
    struct tree_skip *skipped =
        array_grow(list->skipped, &walk->skipped_cap, list->skipped_count + 1, sizeof skip);
    if (skipped) {
        list->skipped = skipped;
        skipped[list->skipped_count++] = skip;
        list->fault_count += skip.cause == SKIP_FAULT;
    } else {
        fail(walk, ERR_NOMEM, 0, "cannot list");
    }
    pthread_mutex_unlock(&walk->lock);
}

static void note_fault(struct walk *walk, const char *path, bool is_dir, int sys)
{
    if (sys == ENOMEM)
        fail(walk, ERR_NOMEM, 0, "cannot list");
    else if (sys != ENOENT)
        note_skip(walk, (struct tree_skip){path, SKIP_FAULT, sys, is_dir});
}

static void add_job(struct worker *worker, struct job *job)
{
    job->next = worker->new_jobs;
    worker->new_jobs = job;
}

/* Call with the lock held. */
static void publish_jobs(struct worker *worker)
{
    struct walk *walk = worker->walk;
    while (worker->new_jobs) {
        struct job *job = worker->new_jobs;
        worker->new_jobs = job->next;
        job->next = walk->jobs;
        walk->jobs = job;
        pthread_cond_signal(&walk->wake);
    }
}

/* ---- One entry. These return 0 or an errno. ---- */

static int look(int dir_fd, struct tree_entry *entry, int flags)
{
    struct stat st;
    if (fstatat(dir_fd, path_base(entry->path), &st, flags))
        return errno;
    tree_entry_from_stat(entry, &st);
    return 0;
}

/* Makes a link's entry that of its target: of any kind if `wanted`, else of a named folder. */
static int follow(const struct walk_options *options, bool wanted, int dir_fd,
                  struct tree_entry *entry)
{
    if (!wanted && !selection_leads_to_named(options->selection, entry->path))
        return 0;
    struct tree_entry target = *entry;
    int sys = look(dir_fd, &target, 0);
    if (!sys && (wanted || target.type == ENTRY_DIR ||
                 (options->follow_named_files && target.type == ENTRY_FILE)))
        *entry = target;
    return sys == ENOENT || sys == ENOTDIR || !wanted ? 0 : sys;
}

static int read_link(const struct walk_options *options, const struct folder *parent, int dir_fd,
                     const char *path, struct walk_link *link)
{
    ssize_t len = readlinkat(dir_fd, path_base(path), link->target, sizeof link->target);
    if (len < 0)
        return errno;
    if ((size_t)len == sizeof link->target)
        return ENAMETOOLONG;
    link->target[len] = '\0';
    link->path = path;
    link->dir_fd = dir_fd;
    link->follow = false;
    for (link->depth = 0; parent->parent && !parent->through_link; parent = parent->parent)
        link->depth++;
    return options->judge_link ? options->judge_link(options->judge_state, link) : 0;
}

static int plan_folder(struct worker *worker, struct folder planned, struct tree_entry *entry)
{
    struct folder *folder = arena_alloc(&worker->scaffolding, sizeof *folder);
    if (!folder)
        return ENOMEM;
    *folder = planned;
    folder->reading.folder = folder;
    add_job(worker, &folder->reading);
    entry->target = (const char *)folder;
    return 0;
}

/* Completes an entry that has its path and perhaps its type. ENOENT: it is not to be listed. */
static int examine(struct worker *worker, const struct folder *parent, int dir_fd,
                   struct tree_entry *entry)
{
    const struct walk_options *options = worker->walk->options;
    /* Where readdir tells the type, an ignored entry costs no stat. */
    bool looked = entry->type == ENTRY_NONE || entry->type == ENTRY_SYMLINK;
    int sys = looked ? look(dir_fd, entry, AT_SYMLINK_NOFOLLOW) : 0;
    bool was_link = entry->type == ENTRY_SYMLINK;
    struct walk_link link;
    if (!sys && was_link)
        sys = follow(options, options->follow_links, dir_fd, entry);
    if (!sys && entry->type == ENTRY_SYMLINK &&
        !(sys = read_link(options, parent, dir_fd, entry->path, &link)) && link.follow)
        sys = follow(options, true, dir_fd, entry);

    bool is_dir = entry->type == ENTRY_DIR;
    struct folder folder = {.parent = parent, .path = entry->path, .scope = parent->scope};
    enum verdict verdict =
        selection_step(options->selection, &folder.scope, entry->path, is_dir, NULL);
    if (verdict == VERDICT_IGNORED) {
        if (options->note_ignored)
            note_skip(worker->walk, (struct tree_skip){entry->path, SKIP_IGNORED, 0, is_dir});
        return ENOENT;
    }
    if (!looked && entry->type == ENTRY_FILE && options->recall_file)
        looked = options->recall_file(options->recall_state, entry);
    if (!sys && !looked && !options->names_only)
        sys = look(dir_fd, entry, AT_SYMLINK_NOFOLLOW);
    if (sys)
        return sys;
    if (is_dir != (entry->type == ENTRY_DIR) || (entry->type == ENTRY_SYMLINK && !was_link))
        return EBUSY; /* it was replaced after being judged as what it was */

    folder.on_the_way = verdict == VERDICT_ON_THE_WAY;
    folder.through_link = was_link;
    if (is_dir)
        return plan_folder(worker, folder, entry);
    if (entry->type == ENTRY_SYMLINK &&
        !(entry->target = arena_strdup(&worker->strings, link.target)))
        return ENOMEM;
    return 0;
}

/* ---- One batch ---- */

static int open_folder(const struct walk *walk, const struct folder *folder, int flags)
{
    return io_open_at(walk->root_fd, *folder->path ? folder->path : ".",
                      flags | (folder->through_link ? 0 : O_NOFOLLOW));
}

static void land(struct walk *walk, struct job *batch, const struct tree_entry *found, size_t count)
{
    struct tree_list *list = walk->list;
    pthread_mutex_lock(&walk->lock);
    struct tree_entry *entries =
        array_grow(list->entries, &walk->entries_cap, list->count + count, sizeof *entries);
    if (entries) {
        list->entries = entries;
        memcpy(entries + list->count, found, count * sizeof *entries);
        batch->landed_at = list->count;
        list->count += count;
    } else {
        fail(walk, ERR_NOMEM, 0, "cannot list");
    }
    pthread_mutex_unlock(&walk->lock);
    batch->count = count;
}

/* `dir_fd` is the folder, or -1 to open it here. */
static void run_batch(struct worker *worker, struct job *batch, int dir_fd)
{
    struct walk *walk = worker->walk;
    struct folder *folder = batch->folder;
    struct tree_entry found[BATCH_NAMES];
    size_t count = 0;
    int own_fd = -1;
    if (dir_fd < 0 && !stopped(walk)) {
        dir_fd = own_fd = open_folder(walk, folder, PLATFORM_O_SEARCH);
        if (dir_fd < 0)
            note_fault(walk, folder->path, true, errno);
    }
    for (size_t i = 0; dir_fd >= 0 && i < batch->count; i++) {
        struct tree_entry *entry = &found[count];
        *entry = (struct tree_entry){.path = batch->names[i].path, .type = batch->names[i].type};
        bool is_dir = entry->type == ENTRY_DIR;
        int sys = 0;
        if (tree_is_temp_name(path_base(entry->path)))
            note_skip(walk, (struct tree_skip){entry->path, SKIP_TEMPORARY, 0, is_dir});
        else if (strlen(entry->path) >= PATH_MAX_BYTES)
            sys = ENAMETOOLONG;
        else if (!(sys = examine(worker, folder, dir_fd, entry)))
            count++;
        if (sys)
            note_fault(walk, entry->path, is_dir, sys);
    }
    io_close(&own_fd);
    land(walk, batch, found, count);
    if (--folder->batches_left == 0)
        free(folder->names);
}

/* ---- One folder. These return 0 or an errno. ---- */

static int read_names(struct worker *worker, struct folder *folder, DIR *dir, size_t *count)
{
    char path[PATH_MAX_BYTES + sizeof(struct dirent)];
    size_t name_at = strlen(folder->path), cap = 0;
    memcpy(path, folder->path, name_at);
    if (name_at)
        path[name_at++] = '/';
    for (;;) {
        errno = 0;
        const struct dirent *item = readdir(dir);
        if (!item)
            return errno;
        if (!strcmp(item->d_name, ".") || !strcmp(item->d_name, ".."))
            continue;
        size_t len = strlen(item->d_name);
        if (len > sizeof path - name_at)
            return ENAMETOOLONG;
        memcpy(path + name_at, item->d_name, len);
        uint8_t type = tree_type_of_mode(DTTOIF(item->d_type));
        struct name name = {arena_strndup(&worker->strings, path, name_at + len),
                            type == ENTRY_OTHER ? ENTRY_NONE : type};
        struct name *names = array_grow(folder->names, &cap, *count + 1, sizeof name);
        if (names)
            folder->names = names;
        if (!names || !name.path)
            return ENOMEM;
        names[(*count)++] = name;
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct name *)a)->path, ((const struct name *)b)->path);
}

static int check_for_loop(struct folder *folder, int fd)
{
    struct stat st;
    if (fstat(fd, &st))
        return errno;
    folder->device = (uint64_t)st.st_dev;
    folder->inode = st.st_ino;
    for (const struct folder *above = folder->parent; above; above = above->parent) {
        if (above->device == folder->device && above->inode == folder->inode)
            return ELOOP;
    }
    return 0;
}

/* Offers all batches but the first to the other workers, and does that one here. */
static int deal_batches(struct worker *worker, struct folder *folder, size_t count, int dir_fd)
{
    size_t batch_count = (count + BATCH_NAMES - 1) / BATCH_NAMES;
    folder->batches = arena_alloc(&worker->scaffolding, batch_count * sizeof *folder->batches);
    if (!folder->batches)
        return ENOMEM;
    qsort(folder->names, count, sizeof *folder->names, compare_names);
    folder->batches_left = folder->batch_count = batch_count;
    for (size_t i = 0; i < batch_count; i++) {
        folder->batches[i] = (struct job){
            .folder = folder,
            .names = folder->names + i * BATCH_NAMES,
            .count = MIN_OF(count - i * BATCH_NAMES, BATCH_NAMES),
        };
        if (i)
            add_job(worker, &folder->batches[i]);
    }
    if (worker->new_jobs) {
        pthread_mutex_lock(&worker->walk->lock);
        publish_jobs(worker);
        pthread_mutex_unlock(&worker->walk->lock);
    }
    run_batch(worker, &folder->batches[0], dir_fd);
    return 0;
}

static int enter_folder(struct walk *walk, struct folder *folder, size_t count, int dir_fd)
{
    unsigned clues = 0;
    size_t name_at = strlen(folder->path) + 1;
    for (size_t i = 0; i < count; i++)
        clues |= folder_clue(folder->names[i].path + name_at, folder->names[i].type == ENTRY_DIR);
    struct error err;
    if (selection_enter_listed(walk->options->selection, &folder->scope, folder->path, clues,
                               &err)) {
        /* A folder that can be listed but not searched fails here, through no fault of its rules.
         */
        if (faccessat(dir_fd, ".", X_OK, 0))
            return errno;
        error_latch_trip(&walk->failure, &err);
        return ECANCELED;
    }
    bool is_environment = selection_in_environment(folder->scope);
    folder->on_the_way |= is_environment;
    if (walk->options->note_ignored && (is_environment || folder_clues_only_caches(clues)))
        note_skip(walk, (struct tree_skip){folder->path,
                                           is_environment ? SKIP_ENVIRONMENT : SKIP_ONLY_CACHES, 0,
                                           true});
    return 0;
}

static int list_folder(struct worker *worker, struct folder *folder, DIR *dir)
{
    struct walk *walk = worker->walk;
    bool may_loop = walk->options->follow_links || walk->options->judge_link;
    int sys = may_loop ? check_for_loop(folder, dirfd(dir)) : 0;
    if (sys)
        return sys;
    size_t count = 0;
    sys = read_names(worker, folder, dir, &count);
    if (!sys && folder->parent && walk->options->selection)
        sys = enter_folder(walk, folder, count, dirfd(dir));
    if (!sys && count)
        sys = deal_batches(worker, folder, count, dirfd(dir));
    if (sys)
        free(folder->names);
    return sys;
}

static void read_folder(struct worker *worker, struct folder *folder)
{
    struct walk *walk = worker->walk;
    if (stopped(walk))
        return;
    int fd = open_folder(walk, folder, O_RDONLY | O_DIRECTORY);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    int sys = dir ? list_folder(worker, folder, dir) : errno;
    if (dir)
        closedir(dir);
    else
        io_close(&fd);

    folder->vanished = sys == ENOENT;
    if (sys && !folder->parent)
        fail(walk, ERR_IO, sys, "cannot read the folder");
    else if (sys)
        note_fault(walk, folder->path, true, sys);
}

static void work(void *context)
{
    struct walk *walk = context;
    struct worker worker = {.walk = walk};
    pthread_mutex_lock(&walk->lock);
    while (walk->jobs || walk->busy) {
        struct job *job = walk->jobs;
        if (!job) {
            pthread_cond_wait(&walk->wake, &walk->lock);
            continue;
        }
        walk->jobs = job->next;
        walk->busy++;
        pthread_mutex_unlock(&walk->lock);
        if (job->names)
            run_batch(&worker, job, -1);
        else
            read_folder(&worker, job->folder);
        pthread_mutex_lock(&walk->lock);
        walk->busy--;
        publish_jobs(&worker);
    }
    pthread_cond_broadcast(&walk->wake);
    arena_adopt(&walk->list->strings, &worker.strings);
    arena_adopt(&walk->scaffolding, &worker.scaffolding);
    pthread_mutex_unlock(&walk->lock);
}

/* ---- The last pass ---- */

struct ordering {
    struct tree_entry *entries;
    size_t *from;   /* for each final position, where its entry is now */
    size_t kept;    /* positions given out from the front */
    size_t dropped; /* the first of those given out from the back */
};

static void order_folder(struct ordering *ordering, const struct folder *folder)
{
    for (size_t b = 0; b < folder->batch_count; b++) {
        const struct job *batch = &folder->batches[b];
        for (size_t i = batch->landed_at; i < batch->landed_at + batch->count; i++) {
            struct tree_entry *entry = &ordering->entries[i];
            ordering->from[ordering->kept++] = i;
            if (entry->type != ENTRY_DIR)
                continue;
            const struct folder *child = (const struct folder *)entry->target;
            size_t before = ordering->kept;
            entry->target = NULL;
            order_folder(ordering, child);
            if (ordering->kept == before && (child->on_the_way || child->vanished))
                ordering->from[--ordering->dropped] = ordering->from[--ordering->kept];
        }
    }
}

static void permute(struct tree_entry *entries, size_t *from, size_t count)
{
    for (size_t start = 0; start < count; start++) {
        struct tree_entry first = entries[start];
        for (size_t at = start; from[at] != at;) {
            size_t source = from[at];
            entries[at] = source == start ? first : entries[source];
            from[at] = at;
            at = source;
        }
    }
}

static int compare_skips(const void *a, const void *b)
{
    return path_compare(((const struct tree_skip *)a)->path, ((const struct tree_skip *)b)->path);
}

static int put_in_order(struct walk *walk, const struct folder *root, struct error *err)
{
    struct tree_list *list = walk->list;
    struct ordering ordering = {list->entries, calloc(list->count + 1, sizeof(size_t)), 0,
                                list->count};
    if (!ordering.from)
        return error_set(err, ERR_NOMEM, "cannot list %s", walk->root);
    order_folder(&ordering, root);
    permute(list->entries, ordering.from, list->count);
    free(ordering.from);
    list->count = ordering.kept;
    if (list->skipped_count)
        qsort(list->skipped, list->skipped_count, sizeof *list->skipped, compare_skips);
    return 0;
}

int tree_walk(const char *root, const struct walk_options *options, struct tree_list *out,
              struct error *err)
{
    *out = (struct tree_list){.root.path = ""};
    struct stat st;
    int fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st)) {
        io_close(&fd);
        return error_sys(err, errno, "cannot read the folder %s", root);
    }
    tree_entry_from_stat(&out->root, &st);

    struct folder top = {.path = "", .scope = selection_root_scope(options->selection)};
    top.reading.folder = &top;
    struct walk walk = {root,
                        options,
                        fd,
                        .jobs = &top.reading,
                        .list = out,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .wake = PTHREAD_COND_INITIALIZER};
    thread_team_run(options->threads ? options->threads : platform_io_threads(fd, cpu_count()),
                    work, &walk);
    pthread_cond_destroy(&walk.wake);
    pthread_mutex_destroy(&walk.lock);
    io_close(&fd);

    int rc = error_latch_take(&walk.failure, err);
    if (!rc)
        rc = put_in_order(&walk, &top, err);
    arena_free(&walk.scaffolding);
    if (rc)
        tree_list_free(out);
    return rc;
}
