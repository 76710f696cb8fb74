/* The endpoint for a folder of this machine. The agent serves one of these too. */
#include "base/path.h"
#include "base/strmap.h"
#include "base/text.h"
#include "os/io.h"
#include "os/liveness.h"
#include "os/platform.h"
#include "os/queue.h"
#include "sync/endpoint/endpoint.h"
#include "sync/endpoint/local/local_op.h"
#include "tree/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct local_endpoint {
    struct endpoint base;
    int cpus;
    struct meter *meter;
    struct queue *cpu_tokens; /* one is held during each heavy op */
    struct strmap trusted;
    bool follows_files;
    uint64_t resume_key;

    pthread_mutex_t lock; /* guards `tree`, which is opened by the first batch that can */
    struct tree *tree;
};

/* Resolves the links in as much of the absolute `path` as exists. It cuts `path` up. */
static int resolve(char *path, char **out, bool *exists, struct error *err)
{
    path_tidy(path); /* which also drops the leading slash */
    size_t len = strlen(path), known = len;
    char *real = NULL;
    for (;;) {
        char *head = text_format("/%.*s", (int)known, path);
        if (!head)
            return error_set(err, ERR_NOMEM, "cannot open /%s", path);
        real = realpath(head, NULL);
        int cause = errno;
        free(head);
        if (real)
            break;
        if (cause != ENOENT || !known)
            return error_sys(err, cause, "cannot open /%s", path);
        while (known && path[--known] != '/')
            ;
    }
    const char *rest = path + known + (known && known < len);
    *exists = !*rest;
    if (*rest && path_fault(rest)) {
        free(real);
        return error_sys(err, ENOENT, "cannot open /%s", path);
    }
    *out = *rest ? text_format("%s/%s", strcmp(real, "/") ? real : "", rest) : strdup(real);
    free(real);
    return *out ? 0 : error_set(err, ERR_NOMEM, "cannot open /%s", path);
}

static int locate_root(struct endpoint *self, const char *dir, struct error *err)
{
    const char *home = getenv("HOME");
    if (dir[0] == '~' && dir[1] && dir[1] != '/') {
        error_record(err, ERR_REFUSED, 0, "cannot expand %s", dir);
        error_hint(err, "only ~/ is understood: give the full path");
        return ERR_REFUSED;
    }
    if (dir[0] != '/' && (!home || home[0] != '/'))
        return error_set(err, ERR_REFUSED, "cannot find %s, because HOME is not set", dir);
    char *full = dir[0] == '/' ? strdup(dir) : text_format("%s/%s", home, dir + (dir[0] == '~'));
    if (!full)
        return error_set(err, ERR_NOMEM, "cannot open %s", dir);
    int rc = resolve(full, &self->root, &self->root_exists, err);
    free(full);
    if (rc || !self->root_exists)
        return rc;

    struct stat root_stat;
    if (stat(self->root, &root_stat))
        return error_sys(err, errno, "cannot open %s", self->root);
    if (!S_ISDIR(root_stat.st_mode))
        return error_sys(err, ENOTDIR, "cannot open %s", self->root);
    self->root_mode = root_stat.st_mode & 0777;
    self->root_is_home = home && io_is_same_file(home, &root_stat);
    return 0;
}

/* A folder on the file system that holds the tree path, or will; else -1. */
static int open_storage(const char *root, const char *path)
{
    int fd = -1;
    char *dir = path_join(root, path);
    while (dir && *dir && (fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        dir[path_dir_len(dir)] = '\0';
    free(dir);
    return fd;
}

static void size_up_storage(struct local_endpoint *self)
{
    int fd = open_storage(self->base.root, "");
    int threads = fd < 0 ? self->cpus : platform_io_threads(fd, self->cpus);
    self->base.parallel = MIN_OF(threads, MAX_OF(self->cpus, ENDPOINT_MAX_THREADS));

    struct fs_info fs;
    bool shared = fd >= 0 && !platform_fs_info(fd, &fs) && fs.kind == FS_SHARED;
    self->base.machine = shared ? 0 : liveness_space().host;
    io_close(&fd);
}

static void forget_root(struct local_endpoint *self)
{
    tree_close(self->tree);
    self->tree = NULL;
    strmap_free(&self->trusted);
    free(self->base.root);
    self->base.root = NULL;
    self->base.root_exists = self->base.root_is_home = false;
    self->base.root_mode = 0;
}

static int local_open(struct endpoint *endpoint, const struct endpoint_root *root,
                      struct error *err)
{
    struct local_endpoint *self = (struct local_endpoint *)endpoint;
    forget_root(self);
    int rc = locate_root(endpoint, root->dir, err);
    for (size_t i = 0; !rc && i < root->named_count; i++)
        if (!strmap_add(&self->trusted, root->named[i], strlen(root->named[i])))
            rc = error_set(err, ERR_NOMEM, "cannot open %s", root->named[i]);
    if (rc) {
        forget_root(self);
        return rc;
    }
    self->resume_key = root->resume_key;
    self->follows_files = root->follows_files;
    size_up_storage(self);
    return 0;
}

static bool is_stale(const char *root, const char *path)
{
    if (!text_starts_with(path_base(path), TREE_PARTIAL_PREFIX))
        return true;
    char *full = path_join(root, path);
    struct stat st;
    bool old = full && !lstat(full, &st) && st.st_ctime < time(NULL) - (time_t)PARTIAL_DAYS * 86400;
    free(full);
    return old;
}

static int note_skip(const char *root, struct selection *selection, const struct tree_skip *skip,
                     struct listing *out, struct error *err)
{
    struct error fault;
    if (skip->cause == SKIP_FAULT) {
        tree_skip_error(root, skip, &fault);
        return listing_note(out, NOTE_FAULT, skip->path, fault.message, err);
    }
    if (skip->cause == SKIP_ENVIRONMENT || skip->cause == SKIP_ONLY_CACHES)
        return listing_note(out,
                            skip->cause == SKIP_ENVIRONMENT ? NOTE_ENVIRONMENT : NOTE_ONLY_CACHES,
                            skip->path, "", err);
    struct selection_reason reason;
    if (skip->cause == SKIP_IGNORED &&
        selection_hides_source(selection, skip->path, skip->is_dir, &reason) &&
        listing_note(out, NOTE_HIDDEN_SOURCE, skip->path, "", err))
        return err->code;
    if (skip->cause == SKIP_IGNORED && selection_lies_in_named(selection, skip->path))
        return listing_note_left_out(out, skip->path, skip->is_dir, err);
    if (skip->cause == SKIP_IGNORED && skip->is_dir && !strchr(skip->path, '/'))
        return listing_note(out, NOTE_IGNORED, skip->path, "", err);
    if (skip->cause == SKIP_TEMPORARY && !skip->is_dir && is_stale(root, skip->path))
        return listing_note(out, NOTE_STALE, skip->path, "", err);
    return 0;
}

static int note_old_trash(const char *root, struct listing *out, struct error *err)
{
    char *path = path_join(root, SELECTION_TRASH_NAME);
    if (!path)
        return error_set(err, ERR_NOMEM, "cannot list %s", root);
    DIR *trash = opendir(path);
    free(path);
    int rc = 0;
    for (struct dirent *item; !rc && trash && (item = readdir(trash));) {
        if (!trash_expired(item->d_name) && !tree_is_temp_name(item->d_name))
            continue;
        path = path_join(SELECTION_TRASH_NAME, item->d_name);
        rc = path ? listing_note(out, NOTE_STALE, path, "", err)
                  : error_set(err, ERR_NOMEM, "cannot list %s", root);
        free(path);
    }
    if (trash)
        closedir(trash);
    return rc;
}

/* Rewrites the walker's entries in place, since a second array would double the peak of memory. */
static void take_entries(struct tree_list *list, struct listing *out)
{
    _Static_assert(sizeof(struct listed) <= sizeof(struct tree_entry), "it must fit in place");
    uint8_t *memory = (uint8_t *)list->entries;
    for (size_t i = 0; i < list->count; i++) {
        struct listed listed = {list->entries[i].path, path_state_from_entry(&list->entries[i])};
        memcpy(memory + i * sizeof listed, &listed, sizeof listed);
    }
    struct listed *smaller = realloc(memory, (list->count + 1) * sizeof *smaller);
    out->entries = smaller ? smaller : (struct listed *)memory;
    out->count = out->cap = list->count;
    list->entries = NULL;
    list->count = 0;
    arena_adopt(&out->strings, &list->strings);
}

static int local_scan(struct endpoint *endpoint, struct selection *selection,
                      const struct listing_digest *known, struct listing *out, struct error *err)
{
    (void)known;
    if (!endpoint->root_exists)
        return 0;
    struct walk_options options = {selection, endpoint->parallel, .note_ignored = true};
    options.follow_named_files = ((struct local_endpoint *)endpoint)->follows_files;
    struct tree_list list;
    if (tree_walk(endpoint->root, &options, &list, err))
        return err->code;
    int rc = note_old_trash(endpoint->root, out, err);
    for (size_t i = 0; !rc && i < list.skipped_count; i++)
        rc = note_skip(endpoint->root, selection, &list.skipped[i], out, err);
    if (!rc)
        take_entries(&list, out);
    tree_list_free(&list);
    return rc;
}

static int open_tree(struct local_endpoint *self, bool create, struct error *err)
{
    struct tree *tree;
    if (tree_open(self->base.root, create, &tree, err))
        return err->code;
    size_t position = 0;
    for (const struct strmap_item *item; (item = strmap_next(&self->trusted, &position));) {
        if (tree_trust_path(tree, item->key, err)) {
            tree_close(tree);
            return err->code;
        }
    }
    if (self->follows_files)
        tree_trust_files(tree);
    self->tree = tree;
    return 0;
}

static int new_writer(struct local_endpoint *self, bool create, struct tree_writer **out,
                      struct error *err)
{
    pthread_mutex_lock(&self->lock);
    int rc = self->tree ? 0 : open_tree(self, create, err);
    if (!rc)
        rc = tree_writer_new(self->tree, out, err);
    pthread_mutex_unlock(&self->lock);
    return rc;
}

static void run_op(struct local_endpoint *self, struct local_worker *worker, struct batch *batch,
                   struct op *op)
{
    struct error why;
    meter_sent(self->meter, op->data.len);
    void *token = local_op_is_heavy(op) ? queue_pop(self->cpu_tokens) : NULL;
    if (local_op_run(worker, op, &why))
        op_fail(batch, op, &why);
    if (token) {
        buf_free(&worker->scratch); /* so that only as many are held as there are CPUs */
        queue_push(self->cpu_tokens, token);
    }
    meter_received(self->meter, op->result.len);
}

static int make_root(const char *root, struct op *op, struct error *err)
{
    struct stat st;
    if (io_make_dirs(root, op->wanted.mode | S_IRWXU, err))
        return err->code;
    if (stat(root, &st))
        return error_sys(err, errno, "cannot open %s", root);
    op->seen = (struct path_state){.type = ENTRY_DIR, .mode = st.st_mode & 0777};
    return 0;
}

/* A FUSE mount that does not count reports zeros. */
static int local_measure(struct endpoint *endpoint, const char *path, struct space_left *out,
                         struct error *err)
{
    if (*path && path_fault(path))
        return error_set(err, ERR_REFUSED, "the name '%s' %s", path, path_fault(path));
    struct fs_info fs;
    int fd = open_storage(endpoint->root, path);
    bool counts = fd >= 0 && !platform_fs_info(fd, &fs) &&
                  (fs.free_bytes || fs.kind != FS_UNKNOWN || fs.free_inodes != UINT64_MAX);
    *out =
        counts ? (struct space_left){fs.free_bytes, fs.free_inodes, fs.block_bytes} : SPACE_UNKNOWN;
    io_close(&fd);
    return 0;
}

static int local_execute(struct endpoint *endpoint, struct batch *batch, struct error *err)
{
    struct local_endpoint *self = (struct local_endpoint *)endpoint;
    if (batch->count == 1 && batch->ops[0].kind == OP_MKDIR && !*batch->ops[0].path)
        return make_root(endpoint->root, batch->ops, err);
    bool writes = false;
    for (size_t i = 0; i < batch->count; i++)
        writes |= op_writes(batch->ops[i].kind);

    struct local_worker worker = {
        .resume_key = self->resume_key, .cpus = self->cpus, .memory = &batch->memory};
    if (new_writer(self, writes, &worker.writer, err)) {
        if (writes || err->sys != ENOENT)
            return err->code;
        for (size_t i = 0; i < batch->count; i++)
            if (batch->ops[i].kind != OP_STAT)
                op_fail(batch, &batch->ops[i], err);
        return 0;
    }
    for (size_t i = 0; i < batch->count; i++)
        run_op(self, &worker, batch, &batch->ops[i]);
    buf_free(&worker.scratch);
    tree_writer_free(worker.writer);
    return 0;
}

static void local_free(struct endpoint *endpoint)
{
    struct local_endpoint *self = (struct local_endpoint *)endpoint;
    forget_root(self);
    queue_free(self->cpu_tokens, NULL);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

int local_endpoint_new(int threads, struct meter *meter, struct endpoint **out, struct error *err)
{
    static const struct endpoint_methods methods = {local_open, local_scan, local_execute,
                                                    NULL,       local_free, local_measure};
    struct local_endpoint *self = malloc(sizeof *self);
    struct queue *tokens = self ? queue_new(threads) : NULL;
    if (!tokens) {
        free(self);
        return error_set(err, ERR_NOMEM, "cannot start the sync");
    }
    for (int i = 0; i < threads; i++)
        queue_push(tokens, self);
    *self = (struct local_endpoint){
        .base = {&methods, .parallel = threads, .computes = true},
        .cpus = threads,
        .meter = meter,
        .cpu_tokens = tokens,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    *out = &self->base;
    return 0;
}
