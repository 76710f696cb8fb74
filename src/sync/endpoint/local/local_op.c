#include "sync/endpoint/local/local_op.h"

#include "os/io.h"
#include "os/platform.h"
#include "os/thread.h"
#include "sync/endpoint/delta.h"

#include <errno.h>
#include <string.h>
#include <time.h>

/* File times advance in kernel ticks of up to 10 ms, or else in steps of one or two seconds. */
#define FINE_STEP_S 0.02
#define COARSE_STEP_S 2.02
#define FRESH_S 1.0
#define HELD_S 60

static bool within_s(double a, double b, double span)
{
    return a - b < span && b - a < span;
}

/* `since` is when we began to look, so that a long hash does not age the file. */
static void report_state(struct op *op, const struct tree_entry *entry, struct timespec since)
{
    op->seen = path_state_from_entry(entry);
    double now_s = (double)since.tv_sec + (double)since.tv_nsec / 1e9;
    double mtime_s = (double)entry->mtime_s + entry->mtime_ns / 1e9;

    bool coarse = entry->ctime_ns % 10000000 == 0;
    double step_s = coarse ? COARSE_STEP_S : FINE_STEP_S;
    op->racy =
        within_s(now_s, mtime_s, step_s) && within_s(now_s, (double)entry->ctime_ns / 1e9, step_s);
    op->fresh = within_s(now_s, mtime_s, FRESH_S + (coarse ? 1 : 0));
}

static struct timespec wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now;
}

static int report_open_file(struct op *op, int fd, struct timespec since, struct error *err)
{
    struct stat st;
    if (fstat(fd, &st))
        return error_sys(err, errno, "cannot read %s", op->path);
    struct tree_entry entry;
    tree_entry_from_stat(&entry, &st);
    report_state(op, &entry, since);
    return 0;
}

static uint8_t *new_result(struct local_worker *worker, struct op *op, struct error *err)
{
    op->result.len = op_result_limit(op);
    uint8_t *data = arena_alloc(worker->memory, op->result.len + 1);
    if (!data)
        error_record(err, ERR_NOMEM, 0, "cannot read %s", op->path);
    op->result.data = data;
    return data;
}

static int read_range(int fd, const char *path, uint64_t offset, uint8_t *data, size_t *bytes,
                      struct error *err)
{
    ssize_t got = *bytes ? io_pread(fd, data, *bytes, offset) : 0;
    if (got < 0)
        return error_sys(err, errno, "cannot read %s", path);
    *bytes = got;
    return 0;
}

/* What it yields is valid until the scratch buffer is next used. */
static int read_scratch(struct local_worker *worker, int fd, const char *path, uint64_t offset,
                        size_t bytes, struct bytes *out, struct error *err)
{
    uint8_t *data = buf_reserve(&worker->scratch, bytes + 1);
    if (!data)
        return error_set(err, ERR_NOMEM, "cannot read %s", path);
    *out = (struct bytes){data, bytes};
    return read_range(fd, path, offset, data, &out->len, err);
}

static int read_basis(struct local_worker *worker, const char *path, uint64_t offset, size_t bytes,
                      struct bytes *out, struct error *err)
{
    int fd;
    if (tree_open_file(worker->writer, path, &fd, NULL, err))
        return err->code;
    int rc = read_scratch(worker, fd, path, offset, bytes, out, err);
    io_close(&fd);
    return rc;
}

static int run_stat(struct local_worker *worker, struct op *op, struct error *err)
{
    struct tree_entry entry;
    if (tree_stat(worker->writer, op->path, &entry, err))
        return err->code;
    op->seen = path_state_from_entry(&entry);
    return 0;
}

static void put_hash(uint8_t *at, uint64_t hash)
{
    for (size_t i = 0; i < sizeof hash; i++)
        at[i] = hash >> 8 * i;
}

static int read_link(struct local_worker *worker, struct op *op, uint8_t *result, struct error *err)
{
    struct timespec since = wall_clock();
    struct tree_entry entry;
    struct buf target = {0};
    int rc = tree_read_link(worker->writer, op->path, &target, &entry, err);
    if (!rc && target.len > LINK_MAX_BYTES)
        rc = error_sys(err, ENAMETOOLONG, "cannot read the link %s", op->path);
    if (!rc) {
        report_state(op, &entry, since);
        op->result.len = op->kind == OP_READ ? target.len : sizeof(uint64_t);
        if (op->kind == OP_READ)
            memcpy(result, target.data, target.len);
        else
            put_hash(result, content_hash(0, target.data, target.len));
    }
    buf_free(&target);
    return rc;
}

/* Hashes a range chunk by chunk, into `each` (may be NULL) and `sum`. */
static int hash_range(struct local_worker *worker, int fd, const char *path, uint64_t offset,
                      uint64_t length, uint8_t *each, size_t *chunks, uint64_t *sum,
                      struct error *err)
{
    *chunks = *sum = 0;
    for (uint64_t done = 0; done < length; done += CHUNK_BYTES) {
        struct bytes chunk;
        if (read_scratch(worker, fd, path, offset + done, MIN_OF(length - done, CHUNK_BYTES),
                         &chunk, err))
            return err->code;
        if (!chunk.len)
            break;
        uint64_t hash = content_hash(offset + done, chunk.data, chunk.len);
        if (each)
            put_hash(each + *chunks * sizeof hash, hash);
        *sum += hash;
        ++*chunks;
    }
    return 0;
}

/* Fills in the result of an op that reads the open file. */
static int compute_result(struct local_worker *worker, struct op *op, int fd, uint8_t *result,
                          struct error *err)
{
    struct bytes data;
    size_t chunks;
    uint64_t sum;
    switch (op->kind) {
    case OP_READ:
        return read_range(fd, op->path, op->offset, result, &op->result.len, err);
    case OP_SIGN:
        if (read_scratch(worker, fd, op->path, op->window_offset, op->window_length, &data, err))
            return err->code;
        return delta_sign(data, result, &op->result.len, err);
    case OP_DELTA:
        if (read_scratch(worker, fd, op->path, op->offset, op->length, &data, err))
            return err->code;
        return delta_make(op->data, data, result, &op->result.len, err);
    default:
        if (hash_range(worker, fd, op->path, op->offset, op->length, result, &chunks, &sum, err))
            return err->code;
        op->result.len = chunks * sizeof(uint64_t);
        return 0;
    }
}

static int run_reading(struct local_worker *worker, struct op *op, struct error *err)
{
    uint8_t *result = new_result(worker, op, err);
    if (!result)
        return ERR_NOMEM;
    if (op->expected.type == ENTRY_SYMLINK && (op->kind == OP_READ || op->kind == OP_HASH))
        return read_link(worker, op, result, err);

    struct timespec since = wall_clock();
    int fd;
    if (tree_open_file(worker->writer, op->path, &fd, NULL, err))
        return err->code;
    int rc = compute_result(worker, op, fd, result, err);
    if (!rc)
        rc = report_open_file(op, fd, since, err);
    op->held = !rc && op->seen.mtime_s > since.tv_sec - HELD_S && platform_has_writer(fd);
    io_close(&fd);
    return rc;
}

/* A change to the tree, with room for what stands at the path before and after. */
struct change {
    struct tree_put put;
    struct tree_entry before, after;
};

static int prepare_change(struct local_worker *worker, const struct op *op, struct change *change,
                          struct error *err)
{
    *change = (struct change){0};
    change->put = (struct tree_put){
        .path = op->path,
        .mode = op->wanted.mode,
        .mtime = {op->wanted.mtime_s, op->wanted.mtime_ns},
        .expected = &change->before,
        .backup = op->backup,
        .result = &change->after,
        .sync = op->durable,
    };
    if (op->unseen && op->kind == OP_PUT && op->expected.type == ENTRY_NONE)
        change->put.route = TREE_DIRECT;
    if (op->expected.type == ENTRY_NONE)
        return 0;
    if (tree_stat(worker->writer, op->path, &change->before, err))
        return err->code;
    struct path_state found = path_state_from_entry(&change->before);
    if (path_state_unchanged(&found, &op->expected) || (op->kind == OP_REMOVE && !found.type))
        return 0;
    return error_set(err, ERR_CONFLICT, "%s changed during the sync", op->path);
}

static int put_link(struct local_worker *worker, const struct op *op, const struct tree_put *put,
                    struct error *err)
{
    if (!op->data.len || op->data.len > LINK_MAX_BYTES || memchr(op->data.data, 0, op->data.len))
        return error_set(err, ERR_REFUSED, "the link %s has no valid target", op->path);
    const char *target = arena_strndup(worker->memory, (const char *)op->data.data, op->data.len);
    if (!target)
        return error_set(err, ERR_NOMEM, "cannot make the link %s", op->path);
    return tree_put_symlink(worker->writer, put, target, err);
}

static int put_file(struct local_worker *worker, const struct op *op, const struct tree_put *put,
                    struct error *err)
{
    struct bytes data = op->data;
    if (op->basis) {
        if (read_basis(worker, op->basis, 0, MIN_OF(op->wanted.size, OP_MAX_BYTES), &data, err))
            return err->code;
        if (content_hash(0, data.data, data.len) != op->hash)
            return error_set(err, ERR_DAMAGED, "%s is no longer a copy of %s", op->basis, op->path);
    }
    return tree_put_file(worker->writer, put, data.data, data.len, err);
}

static int open_partial(struct local_worker *worker, const struct op *op, bool create,
                        struct tree_file **file, struct error *err)
{
    struct tree_put put = {
        .path = op->path,
        .mode = op->kind == OP_COMMIT ? op->wanted.mode : 0600,
        .route = TREE_RESUMABLE,
        .resume_key = worker->resume_key,
        .only_resumes = !create,
    };
    return tree_file_begin(worker->writer, &put, file, err);
}

struct read_back {
    const struct op *commit;
    int fd;
    _Atomic uint64_t sum;
};

static int read_back_part(void *context, size_t part, struct error *err)
{
    struct read_back *file = context;
    struct local_worker worker = {0};
    uint64_t offset = part * OP_MAX_HASH_BYTES, sum;
    uint64_t length = MIN_OF(file->commit->wanted.size - offset, OP_MAX_HASH_BYTES);
    size_t chunks;
    int rc =
        hash_range(&worker, file->fd, file->commit->path, offset, length, NULL, &chunks, &sum, err);
    file->sum += sum;
    buf_free(&worker.scratch);
    return rc;
}

static int check_contents(const struct local_worker *worker, const struct op *op,
                          struct tree_file *file, struct error *err)
{
    struct read_back back = {op, tree_file_fd(file)};
    struct stat st;
    if (fstat(back.fd, &st))
        return error_sys(err, errno, "cannot read %s", op->path);
    if ((uint64_t)st.st_size < op->wanted.size)
        return error_set(err, ERR_DAMAGED, "%s arrived cut short", op->path);
    if (op->length && op->length == (uint64_t)st.st_size)
        return tree_file_check_storage(file, err);
    size_t parts = (op->wanted.size + OP_MAX_HASH_BYTES - 1) / OP_MAX_HASH_BYTES;
    if (thread_team_each(worker->cpus, parts, read_back_part, &back, err))
        return err->code;
    return back.sum == op->hash
               ? 0
               : error_set(err, ERR_DAMAGED, "%s arrived with the wrong checksum", op->path);
}

static int commit_partial(struct local_worker *worker, const struct op *op,
                          const struct tree_put *put, struct error *err)
{
    struct tree_file *file;
    if (open_partial(worker, op, false, &file, err))
        return err->code;
    int rc = check_contents(worker, op, file, err);
    if (!rc)
        rc = tree_file_resize(file, op->wanted.size, err);
    if (!rc)
        return tree_file_commit(worker->writer, file, put, err);
    tree_file_discard(worker->writer, file);
    return rc;
}

static int run_guarded(struct local_worker *worker, struct op *op, struct error *err)
{
    struct change change;
    if (prepare_change(worker, op, &change, err))
        return err->code;
    int rc;
    if (op->kind == OP_REMOVE)
        return tree_remove(worker->writer, &change.put, err);
    if (op->kind == OP_RESTAMP)
        rc = tree_restamp(worker->writer, &change.put, err);
    else if (op->kind == OP_COMMIT)
        rc = commit_partial(worker, op, &change.put, err);
    else if (op->wanted.type == ENTRY_SYMLINK)
        rc = put_link(worker, op, &change.put, err);
    else
        rc = put_file(worker, op, &change.put, err);
    if (!rc)
        report_state(op, &change.after, wall_clock());
    return rc;
}

/* The bytes that an OP_WRITE stands for. */
static int contents_to_write(struct local_worker *worker, const struct op *op, struct bytes *out,
                             struct error *err)
{
    *out = op->data;
    if (!op->basis)
        return 0;
    if (!op->data.len)
        return read_basis(worker, op->basis, op->offset, op->length, out, err);

    /* The window takes the start of the scratch buffer, and the output what follows. */
    uint8_t *space = buf_reserve(&worker->scratch, op->window_length + op->length + 1);
    if (!space)
        return error_set(err, ERR_NOMEM, "cannot write %s", op->path);
    struct bytes window = {0};
    if (read_basis(worker, op->basis, op->window_offset, op->window_length, &window, err))
        return err->code;
    *out = (struct bytes){space + op->window_length, op->length};
    return delta_apply(window, op->data, space + op->window_length, op->length, err);
}

static int use_partial(struct local_worker *worker, struct op *op, struct tree_file *file,
                       struct error *err)
{
    int fd = tree_file_fd(file);
    if (op->kind == OP_BEGIN)
        return report_open_file(op, fd, wall_clock(), err);
    uint8_t *result = new_result(worker, op, err);
    if (!result)
        return ERR_NOMEM;
    if (op->kind == OP_HASH_PARTIAL)
        return compute_result(worker, op, fd, result, err);
    struct bytes data;
    if (contents_to_write(worker, op, &data, err))
        return err->code;
    put_hash(result, content_hash(op->offset, data.data, data.len));
    return op->basis ? tree_file_write_out(file, op->offset, data.data, data.len, err)
                     : tree_file_write(file, op->offset, data.data, data.len, err);
}

static int run_on_partial(struct local_worker *worker, struct op *op, struct error *err)
{
    struct tree_file *file;
    int rc = open_partial(worker, op, false, &file, err);
    bool missing = rc && err->sys == ENOENT;
    if (missing && op->kind == OP_DISCARD)
        return 0;
    if (missing && op->kind == OP_BEGIN)
        rc = open_partial(worker, op, true, &file, err);
    if (rc)
        return rc;
    if (op->kind == OP_DISCARD) {
        tree_file_discard(worker->writer, file);
        return 0;
    }
    struct error later;
    rc = use_partial(worker, op, file, err);
    op->fresh = missing;
    int close_rc = tree_file_suspend(file, rc ? &later : err);
    return rc ? rc : close_rc;
}

static int run_on_folder(struct local_worker *worker, struct op *op, struct error *err)
{
    int rc = op->kind == OP_MKDIR
                 ? tree_make_dir(worker->writer, op->path, op->wanted.mode, TREE_NO_MTIME, err)
                 : tree_narrow_dir(worker->writer, op->path, op->wanted.mode, err);
    return rc ? rc : run_stat(worker, op, err);
}

int local_op_run(struct local_worker *worker, struct op *op, struct error *err)
{
    switch (op->kind) {
    case OP_STAT:
        return run_stat(worker, op, err);
    case OP_READ:
    case OP_HASH:
    case OP_SIGN:
    case OP_DELTA:
        return run_reading(worker, op, err);
    case OP_RESTAMP:
        return op->expected.type == ENTRY_DIR ? run_on_folder(worker, op, err)
                                              : run_guarded(worker, op, err);
    case OP_PUT:
    case OP_REMOVE:
    case OP_COMMIT:
        return run_guarded(worker, op, err);
    case OP_MKDIR:
        return run_on_folder(worker, op, err);
    case OP_PURGE:
        return tree_remove_all(worker->writer, op->path, err);
    default:
        return run_on_partial(worker, op, err);
    }
}

bool local_op_is_heavy(const struct op *op)
{
    return op->kind == OP_COMMIT || op->kind == OP_SIGN || op->kind == OP_DELTA ||
           (op->kind != OP_READ && op->length >= CHUNK_BYTES);
}
