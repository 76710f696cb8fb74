/* The agent is matched to hpcsync by the hash of its file, so these messages have no version and
 * may change freely. The laptop asks and the agent answers, in any order, until its input ends.
 *
 *     open     the folder and named paths  ->  its absolute path, and facts about it
 *     scan     a digest, the ignore rules  ->  the entries of the buckets that differ, and notes
 *     batch    op headers, then their data ->  an outcome for each op, then their results
 *     measure  a path                      ->  its file system's free bytes and inodes
 *     jobs     a job_message               ->  another
 *
 * An idle sync costs the same for any number of files: the laptop sends the digest of the listing
 * that it remembers, and the agent walks the tree and leaves out each bucket that matches. The
 * first request after an open does not wait for its reply, so that takes one round trip. The laptop
 * assumes that the folder resolves as it did last time, and starts afresh if it does not.
 *
 * Ops name their file and hold no state, so any stream may carry any batch. Those that change a
 * file carry the stamp that the plan saw, and fail if it has changed. */
#include "sync/endpoint/agent/protocol.h"

#include <stdlib.h>
#include <string.h>

enum op_field {
    FIELD_BACKUP = 1 << 0,
    FIELD_BASIS = 1 << 1,
    FIELD_EXPECTED = 1 << 2,
    FIELD_WANTED = 1 << 3,
    FIELD_RANGE = 1 << 4,
    FIELD_WINDOW = 1 << 5,
    FIELD_HASH = 1 << 6,
    FIELD_DATA = 1 << 7,
};

enum outcome_flag {
    OUTCOME_FAILED = 1 << 0,
    OUTCOME_RACY = 1 << 1,
    OUTCOME_FRESH = 1 << 2,
    OUTCOME_AS_EXPECTED = 1 << 3, /* `seen` is the request's `expected` */
    OUTCOME_AS_WANTED = 1 << 4,   /* `seen` is its `wanted`, but for the mode and the stamp */
};

static int check_whole(const struct cursor *in, const char *what, struct error *err)
{
    return in->failed || in->left ? error_set(err, ERR_DAMAGED, "%s is malformed", what) : 0;
}

void protocol_put_open(struct buf *out, const struct open_request *request)
{
    buf_put_u8(out, request->most_threads);
    buf_put_string(out, request->root.dir);
    buf_put_u64(out, request->root.resume_key);
    buf_put_u8(out, request->root.follows_files);
    buf_put_varint(out, request->root.named_count);
    for (size_t i = 0; i < request->root.named_count; i++)
        buf_put_string(out, request->root.named[i]);
}

int protocol_get_open(struct cursor *in, struct arena *memory, struct open_request *request,
                      struct error *err)
{
    request->most_threads = cursor_u8(in);
    request->root.dir = cursor_string(in);
    request->root.resume_key = cursor_u64(in);
    request->root.follows_files = cursor_u8(in);
    size_t count = cursor_count(in, 2);
    const char **named = arena_alloc(memory, (count + 1) * sizeof *named);
    if (!named)
        return error_set(err, ERR_NOMEM, "cannot open %s", request->root.dir);
    for (size_t i = 0; i < count; i++)
        named[i] = cursor_string(in);
    request->root.named = named;
    request->root.named_count = count;
    return check_whole(in, "the request to open a folder", err);
}

void protocol_put_facts(struct buf *out, const struct endpoint *endpoint)
{
    buf_put_string(out, endpoint->root);
    buf_put_u8(out, endpoint->root_exists);
    buf_put_u8(out, endpoint->root_is_home);
    buf_put_u8(out, endpoint->has_live_jobs);
    buf_put_u16(out, endpoint->root_mode);
    buf_put_u64(out, endpoint->machine);
}

int protocol_get_facts(struct cursor *in, struct endpoint *endpoint, struct error *err)
{
    const char *root = cursor_string(in);
    endpoint->root_exists = cursor_u8(in);
    endpoint->root_is_home = cursor_u8(in);
    endpoint->has_live_jobs = cursor_u8(in);
    endpoint->root_mode = cursor_u16(in) & 0777;
    endpoint->machine = cursor_u64(in);
    in->failed |= root[0] != '/';
    if (check_whole(in, "the agent's first reply", err))
        return err->code;
    free(endpoint->root);
    endpoint->root = strdup(root);
    return endpoint->root ? 0 : error_set(err, ERR_NOMEM, "cannot open %s", root);
}

int protocol_put_scan(struct buf *out, struct selection *selection,
                      const struct listing_digest *known, struct error *err)
{
    for (size_t i = 0; i < LISTING_BUCKETS; i++)
        buf_put_u64(out, known ? known->sums[i] : 0);
    return selection_encode(selection, out, err);
}

int protocol_get_scan(struct cursor *in, struct selection **selection, struct listing_digest *known,
                      struct error *err)
{
    for (size_t i = 0; i < LISTING_BUCKETS; i++)
        known->sums[i] = cursor_u64(in);
    return selection_decode(in, selection, err);
}

static void put_op(struct buf *out, const struct op *op)
{
    unsigned fields =
        (op->backup ? FIELD_BACKUP : 0) | (op->basis ? FIELD_BASIS : 0) |
        (op->expected.type ? FIELD_EXPECTED : 0) | (op->wanted.type ? FIELD_WANTED : 0) |
        (op->offset || op->length ? FIELD_RANGE : 0) | (op->window_length ? FIELD_WINDOW : 0) |
        (op->hash ? FIELD_HASH : 0) | (op->data.len ? FIELD_DATA : 0);
    buf_put_u8(out, op->kind);
    buf_put_u8(out, fields);
    buf_put_string(out, op->path);
    if (op->backup)
        buf_put_string(out, op->backup);
    if (op->basis)
        buf_put_string(out, op->basis);
    if (fields & FIELD_EXPECTED) {
        buf_put_u8(out, op->expected.type);
        buf_put_u64(out, op->expected.stamp);
    }
    if (fields & FIELD_WANTED) {
        struct path_state wanted = op->wanted;
        wanted.stamp = 0; /* it means nothing there, and would not compress */
        path_state_encode(out, &wanted);
    }
    if (fields & FIELD_RANGE) {
        buf_put_varint(out, op->offset);
        buf_put_varint(out, op->length);
    }
    if (fields & FIELD_WINDOW) {
        buf_put_varint(out, op->window_offset);
        buf_put_varint(out, op->window_length);
    }
    if (fields & FIELD_HASH)
        buf_put_u64(out, op->hash);
    if (fields & FIELD_DATA)
        buf_put_varint(out, op->data.len);
}

/* All data follows all headers, because each compresses better among its own kind. */
void protocol_put_ops(struct buf *out, const struct batch *batch)
{
    buf_put_varint(out, batch->count);
    size_t data_bytes = 0;
    for (size_t i = 0; i < batch->count; i++) {
        put_op(out, &batch->ops[i]);
        data_bytes += batch->ops[i].data.len;
    }
    buf_reserve(out, data_bytes);
    for (size_t i = 0; i < batch->count; i++)
        buf_put(out, batch->ops[i].data.data, batch->ops[i].data.len);
}

static bool within_limits(const struct op *op)
{
    bool hashes = op->kind == OP_HASH || op->kind == OP_HASH_PARTIAL;
    return op->kind < OP_KINDS && op->expected.type <= ENTRY_OTHER &&
           op->offset <= FILE_MAX_BYTES && op->window_offset <= FILE_MAX_BYTES &&
           (op->kind == OP_COMMIT || op->length <= (hashes ? OP_MAX_HASH_BYTES : OP_MAX_BYTES)) &&
           op->window_length <= OP_MAX_WINDOW_BYTES;
}

static void get_op(struct cursor *in, struct batch *batch)
{
    uint8_t kind = cursor_u8(in), fields = cursor_u8(in);
    struct op *op = batch_add(batch, kind, cursor_string(in), 0);
    if (fields & FIELD_BACKUP)
        op->backup = cursor_string(in);
    if (fields & FIELD_BASIS)
        op->basis = cursor_string(in);
    if (fields & FIELD_EXPECTED) {
        op->expected.type = cursor_u8(in);
        op->expected.stamp = cursor_u64(in);
    }
    if (fields & FIELD_WANTED)
        path_state_decode(in, &op->wanted);
    if (fields & FIELD_RANGE) {
        op->offset = cursor_varint(in);
        op->length = cursor_varint(in);
    }
    if (fields & FIELD_WINDOW) {
        op->window_offset = cursor_varint(in);
        op->window_length = cursor_varint(in);
    }
    if (fields & FIELD_HASH)
        op->hash = cursor_u64(in);
    if (fields & FIELD_DATA)
        op->data.len = cursor_count(in, 1);
    in->failed |= !within_limits(op);
}

int protocol_get_ops(struct cursor *in, struct batch *batch, struct error *err)
{
    size_t count = cursor_count(in, 4);
    in->failed |= count > BATCH_MAX_OPS;
    for (size_t i = 0; i < count && !in->failed; i++)
        get_op(in, batch);
    if (batch->failed)
        return error_set(err, ERR_NOMEM, "cannot read a request");
    for (size_t i = 0; i < batch->count; i++)
        batch->ops[i].data.data = cursor_bytes(in, batch->ops[i].data.len);
    return check_whole(in, "a request", err);
}

void protocol_put_space(struct buf *out, const struct space_left *left)
{
    buf_put_u64(out, left->bytes);
    buf_put_u64(out, left->inodes);
    buf_put_u64(out, left->block_bytes);
}

int protocol_get_space(struct cursor *in, struct space_left *left, struct error *err)
{
    left->bytes = cursor_u64(in);
    left->inodes = cursor_u64(in);
    left->block_bytes = cursor_u64(in);
    return check_whole(in, "the agent's count of free space", err);
}

void protocol_put_error(struct buf *out, const struct error *error)
{
    buf_put_u8(out, error->code);
    buf_put_u16(out, error->sys);
    buf_put_string(out, error->message);
    buf_put_string(out, error->hint);
}

void protocol_get_error(struct cursor *in, struct error *error)
{
    int code = cursor_u8(in), sys = cursor_u16(in);
    const char *message = cursor_string(in), *hint = cursor_string(in);
    if (code < ERR_NOMEM || code > ERR_CONFLICT || code == ERR_USAGE)
        code = ERR_REFUSED;
    error_record(error, ERR_IO, 0, "%s", message);
    error->code = code;
    error->sys = sys;
    error_hint(error, "%s", hint);
}

static unsigned outcome_flags(const struct op *op)
{
    if (op->error)
        return OUTCOME_FAILED;
    const struct path_state *seen = &op->seen, *wanted = &op->wanted;
    unsigned flags = (op->racy ? OUTCOME_RACY : 0) | (op->fresh ? OUTCOME_FRESH : 0);
    if (path_state_has_contents(seen) && path_state_unchanged(seen, &op->expected))
        return flags | OUTCOME_AS_EXPECTED;
    if (path_state_has_contents(seen) && seen->type == wanted->type && seen->size == wanted->size &&
        seen->mtime_s == wanted->mtime_s && seen->mtime_ns == wanted->mtime_ns)
        return flags | OUTCOME_AS_WANTED;
    return flags;
}

void protocol_put_outcomes(struct buf *out, const struct batch *batch)
{
    size_t data_bytes = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct op *op = &batch->ops[i];
        unsigned flags = outcome_flags(op);
        buf_put_u8(out, flags);
        if (op->error) {
            protocol_put_error(out, op->error);
            continue;
        }
        if (flags & OUTCOME_AS_WANTED) {
            buf_put_u16(out, op->seen.mode);
            buf_put_u64(out, op->seen.stamp);
        } else if (!(flags & OUTCOME_AS_EXPECTED)) {
            path_state_encode(out, &op->seen);
        }
        buf_put_varint(out, op->result.len);
        data_bytes += op->result.len;
    }
    buf_reserve(out, data_bytes);
    for (size_t i = 0; i < batch->count; i++)
        buf_put(out, batch->ops[i].result.data, batch->ops[i].result.len);
}

size_t protocol_outcomes_limit(const struct batch *batch)
{
    size_t bytes = SHORT_REPLY_MAX_BYTES;
    for (size_t i = 0; i < batch->count; i++)
        bytes += sizeof(struct error) + 16 + op_result_limit(&batch->ops[i]);
    return bytes;
}

static void get_outcome(struct cursor *in, struct batch *batch, struct op *op)
{
    uint8_t flags = cursor_u8(in);
    if (flags & OUTCOME_FAILED) {
        struct error why;
        protocol_get_error(in, &why);
        op_fail(batch, op, &why);
        return;
    }
    op->racy = flags & OUTCOME_RACY;
    op->fresh = flags & OUTCOME_FRESH;
    if (flags & OUTCOME_AS_WANTED) {
        op->seen = op->wanted;
        op->seen.mode = cursor_u16(in) & 0777;
        op->seen.stamp = cursor_u64(in);
    } else if (flags & OUTCOME_AS_EXPECTED) {
        op->seen = op->expected;
    } else {
        path_state_decode(in, &op->seen);
    }
    op->result.len = cursor_count(in, 1);
    in->failed |= op->result.len > op_result_limit(op);
}

int protocol_get_outcomes(struct cursor *in, struct batch *batch, struct error *err)
{
    for (size_t i = 0; i < batch->count; i++)
        get_outcome(in, batch, &batch->ops[i]);
    for (size_t i = 0; i < batch->count; i++)
        batch->ops[i].result.data = cursor_bytes(in, batch->ops[i].result.len);
    return check_whole(in, "a reply", err);
}
