#include "sync/endpoint/op.h"

#include "base/path.h"
#include "sync/endpoint/delta.h"

#include <stdlib.h>
#include <string.h>

struct op *batch_add(struct batch *batch, enum op_kind kind, const char *path, size_t tag)
{
    struct op *op = &batch->spare;
    struct op *ops = array_grow(batch->ops, &batch->cap, batch->count + 1, sizeof *ops);
    if (ops) {
        batch->ops = ops;
        op = &ops[batch->count++];
    } else {
        batch->failed = true;
    }
    *op = (struct op){.kind = kind, .path = path, .tag = tag};
    return op;
}

void batch_free(struct batch *batch)
{
    free(batch->ops);
    arena_free(&batch->memory);
    buf_free(&batch->reply);
    *batch = (struct batch){0};
}

bool op_writes(enum op_kind kind)
{
    return kind >= OP_PUT && kind <= OP_DISCARD;
}

size_t op_result_limit(const struct op *op)
{
    bool link = op->expected.type == ENTRY_SYMLINK;
    switch (op->kind) {
    case OP_READ:
        return link ? LINK_MAX_BYTES : op->length;
    case OP_HASH:
    case OP_HASH_PARTIAL:
        return (op->length / CHUNK_BYTES + 1) * sizeof(uint64_t);
    case OP_WRITE:
        return sizeof(uint64_t);
    case OP_SIGN:
        return delta_signature_limit(op->window_length);
    case OP_DELTA:
        return delta_limit(op->length);
    default:
        return 0;
    }
}

uint64_t op_result_hash(const struct op *op)
{
    if (op->kind == OP_READ)
        return content_hash(op->offset, op->result.data, op->result.len);
    uint64_t sum = 0;
    for (struct cursor in = cursor_over(op->result.data, op->result.len); in.left >= sizeof sum;)
        sum += cursor_u64(&in);
    return sum;
}

/* Reading a file back is the stronger check, but a long one would take as long again as its
 * transfer. One that is resumed is always read, since a write of the attempt that was cut off may
 * have come late. */
void op_expect_contents(struct op *commit, uint64_t hash, uint64_t written_hash)
{
    commit->hash = hash;
    if (written_hash && written_hash == hash && commit->wanted.size > OP_MAX_HASH_BYTES)
        commit->length = commit->wanted.size;
}

const char *op_lock_path(struct batch *batch, const char *path)
{
    const char *name = path_base(path);
    size_t folder_bytes = name - path;
    struct tree_lock_name lock = tree_lock_name_for(name);
    char *joined = arena_alloc(&batch->memory, folder_bytes + sizeof lock.name);
    if (joined) {
        memcpy(joined, path, folder_bytes);
        memcpy(joined + folder_bytes, lock.name, sizeof lock.name);
    }
    return joined;
}

void op_fail(struct batch *batch, struct op *op, const struct error *why)
{
    static struct error no_memory = {.code = ERR_NOMEM, .message = "out of memory"};
    op->result = (struct bytes){0};
    op->error = arena_alloc(&batch->memory, sizeof *op->error);
    if (op->error)
        *op->error = *why;
    else
        op->error = &no_memory;
}
