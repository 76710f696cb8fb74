#include "sync/engine/send/file_chunk.h"

#include "os/io.h"
#include "sync/engine/send/growth.h"

/* After so many deltas that saved nothing, as in a rewritten checkpoint, only one span in so many
 * still tries. librsync is several times slower on such data than the link is. */
#define FRUITLESS_LIMIT 6
#define FRUITLESS_STRIDE 16

enum fate {
    FATE_SEND,
    FATE_COPY, /* the basis has it at the same place */
    FATE_HAVE, /* the partial file has it */
};

struct chunk_hashes {
    uint64_t of[SPAN_MAX_CHUNKS]; /* 0 where unknown */
};

struct span {
    struct chunked_file *file;
    struct run *run;
    uint64_t offset, length;
    size_t chunks;
    struct chunk_hashes hashes; /* of the source */
    enum fate fates[SPAN_MAX_CHUNKS];
    struct file_chunk_outcome *outcome;
};

struct byte_range file_chunk_window(struct byte_range range, uint64_t source_bytes,
                                    uint64_t basis_bytes)
{
    /* What follows one insertion or deletion has moved by the change in size. What precedes it is
     * mostly matched chunk by chunk, so a long way off is not worth a signature. */
    const int64_t slack = CHUNK_BYTES, near = OP_MAX_BYTES;
    int64_t shift = (int64_t)source_bytes - (int64_t)basis_bytes;
    int64_t start = (int64_t)range.offset - shift, end = start + (int64_t)range.length;
    if (shift >= -near && shift <= near) {
        start = MIN_OF(start, (int64_t)range.offset);
        end = MAX_OF(end, (int64_t)(range.offset + range.length));
    }
    start = MAX_OF(start - slack, 0);
    end = MIN_OF(end + slack, (int64_t)basis_bytes);
    return (struct byte_range){start, MAX_OF(end - start, 0)};
}

static struct op *add_op(const struct span *span, struct batch *batch, enum op_kind kind,
                         struct byte_range range)
{
    struct op *op = batch_add(batch, kind, span->file->path, 0);
    op->offset = range.offset;
    op->length = range.length;
    return op;
}

static void note_failure(struct span *span, enum side side, const struct op *op)
{
    if (op->error && !span->outcome->why.code) {
        span->outcome->failed_side = side;
        span->outcome->why = *op->error;
    }
}

static bool is_spoiled(const struct span *span)
{
    return span->outcome->why.code || span->outcome->shrank;
}

static int ask_source(struct span *span, struct batch *batch, struct error *err)
{
    const struct path_state *source = &span->file->source;
    for (size_t i = 0; i < batch->count; i++)
        batch->ops[i].expected = *source;
    if (run_execute(span->run, span->run->from, batch, err))
        return err->code;
    struct file_chunk_outcome *outcome = span->outcome;
    for (const struct op *op = batch->ops; batch->count && op < batch->ops + batch->count; op++) {
        note_failure(span, span->run->from, op);
        if (op->error)
            continue;
        bool cut = op->kind == OP_READ && op->result.len != op->length;
        outcome->changed |= cut || !path_state_unchanged(&op->seen, source);
        outcome->shrank |= cut || !growth_only(source, &op->seen);
        outcome->racy |= op->racy;
        outcome->quiet |= !growth_may_go_on(span->run->job, span->file->moving, op);
    }
    return 0;
}

static struct chunk_hashes get_hashes(struct bytes encoded)
{
    struct chunk_hashes hashes = {0};
    struct cursor in = cursor_over(encoded.data, encoded.len);
    for (size_t i = 0; i < SPAN_MAX_CHUNKS && in.left; i++)
        hashes.of[i] = cursor_u64(&in);
    return hashes;
}

static uint64_t ledger_position(const struct span *span)
{
    return LEDGER_HEADER_BYTES + span->offset / CHUNK_BYTES * sizeof(uint64_t);
}

/* The ledger only saves work, so one that cannot be read or written is no error. */
static struct chunk_hashes read_ledger(const struct span *span)
{
    struct chunk_hashes hashes = {0};
    if (span->file->ledger_fd < 0 ||
        io_pread(span->file->ledger_fd, hashes.of, span->chunks * sizeof(uint64_t),
                 ledger_position(span)) < 0)
        return (struct chunk_hashes){0};
    return hashes;
}

static void write_ledger(const struct span *span)
{
    if (span->file->ledger_fd >= 0)
        (void)io_pwrite(span->file->ledger_fd, span->hashes.of, span->chunks * sizeof(uint64_t),
                        ledger_position(span));
}

static int hash_source(struct span *span, struct error *err)
{
    if (!span->run->ends[span->run->from]->computes) {
        span->hashes = read_ledger(span);
        return 0;
    }
    struct batch batch = {0};
    struct op *op = add_op(span, &batch, OP_HASH, (struct byte_range){span->offset, span->length});
    int rc = ask_source(span, &batch, err);
    if (!rc)
        span->hashes = get_hashes(op->result);
    batch_free(&batch);
    return rc;
}

static void match(struct span *span, struct chunk_hashes there, enum fate fate)
{
    for (size_t i = 0; i < span->chunks; i++)
        if (there.of[i] && there.of[i] == span->hashes.of[i])
            span->fates[i] = fate;
}

/* Finds the chunks that the destination has. One that it cannot hash, it simply lacks. */
static int compare(struct span *span, struct error *err)
{
    const struct chunked_file *file = span->file;
    struct byte_range range = {span->offset, span->length};
    bool in_basis = span->offset < file->basis_bytes,
         in_partial = span->offset < file->partial_bytes;
    if (!file->basis && !in_partial)
        return 0;
    if (hash_source(span, err))
        return err->code;
    if (!span->run->ends[span->run->to]->computes) {
        match(span, read_ledger(span), FATE_HAVE);
        return 0;
    }
    struct batch batch = {0};
    if (in_basis)
        add_op(span, &batch, OP_HASH, range)->path = file->basis;
    if (in_partial)
        add_op(span, &batch, OP_HASH_PARTIAL, range);
    int rc = run_execute(span->run, span->run->to, &batch, err);
    for (size_t i = 0; !rc && i < batch.count; i++)
        match(span, get_hashes(batch.ops[i].result),
              batch.ops[i].kind == OP_HASH ? FATE_COPY : FATE_HAVE);
    batch_free(&batch);
    return rc;
}

/* Steps through the stretches of chunks that share `fate`. Start with *chunk at 0. */
static bool next_stretch(const struct span *span, enum fate fate, size_t *chunk,
                         struct byte_range *range)
{
    while (*chunk < span->chunks && span->fates[*chunk] != fate)
        ++*chunk;
    uint64_t start = *chunk * CHUNK_BYTES;
    while (*chunk < span->chunks && span->fates[*chunk] == fate)
        ++*chunk;
    uint64_t end = MIN_OF(*chunk * CHUNK_BYTES, span->length);
    *range = (struct byte_range){span->offset + start, end - start};
    return start < end;
}

static bool delta_is_worth_trying(const struct span *span)
{
    return span->file->basis && (span->file->fruitless_deltas < FRUITLESS_LIMIT ||
                                 span->offset / OP_MAX_BYTES % FRUITLESS_STRIDE == 0);
}

/* One signature for each stretch to be sent, in order. Its window is empty if there is none. */
static int sign(struct span *span, struct batch *signatures, struct error *err)
{
    const struct chunked_file *file = span->file;
    bool in_place = false;
    for (size_t i = 0; i < span->chunks; i++)
        in_place |= span->fates[i] == FATE_COPY;

    struct byte_range range;
    for (size_t chunk = 0; next_stretch(span, FATE_SEND, &chunk, &range);) {
        struct byte_range window =
            in_place ? range : file_chunk_window(range, file->source.size, file->basis_bytes);
        struct op *op = batch_add(signatures, OP_SIGN, file->basis, 0);
        op->window_offset = window.offset;
        op->window_length = window.length;
    }
    return run_execute(span->run, span->run->to, signatures, err);
}

static int fetch(struct span *span, const struct batch *signatures, struct batch *reads,
                 struct error *err)
{
    struct byte_range range;
    for (size_t chunk = 0, i = 0; next_stretch(span, FATE_SEND, &chunk, &range); i++) {
        const struct op *signature = i < signatures->count ? &signatures->ops[i] : NULL;
        bool usable = signature && !signature->error && signature->window_length;
        struct op *op = add_op(span, reads, usable ? OP_DELTA : OP_READ, range);
        if (usable)
            op->data = signature->result;
    }
    return ask_source(span, reads, err);
}

static void add_write(struct span *span, const struct op *read, const struct op *signature,
                      struct batch *writes)
{
    struct op *op = add_op(span, writes, OP_WRITE, (struct byte_range){read->offset, read->length});
    op->data = read->result;
    if (read->kind == OP_DELTA) {
        op->basis = span->file->basis;
        op->window_offset = signature->window_offset;
        op->window_length = signature->window_length;
        if (read->result.len > read->length - read->length / 16)
            span->file->fruitless_deltas++;
        else
            span->file->fruitless_deltas = 0;
        return;
    }
    size_t chunk = (read->offset - span->offset) / CHUNK_BYTES;
    for (size_t at = 0; at < read->length; at += CHUNK_BYTES)
        span->hashes.of[chunk++] = content_hash(read->offset + at, read->result.data + at,
                                                MIN_OF(read->length - at, CHUNK_BYTES));
}

static int store(struct span *span, const struct batch *signatures, const struct batch *reads,
                 struct error *err)
{
    struct batch writes = {0};
    for (size_t i = 0; i < reads->count; i++)
        add_write(span, &reads->ops[i], signatures->count ? &signatures->ops[i] : reads->ops,
                  &writes);
    struct byte_range range;
    for (size_t chunk = 0; next_stretch(span, FATE_COPY, &chunk, &range);)
        add_op(span, &writes, OP_WRITE, range)->basis = span->file->basis;

    int rc = run_execute(span->run, span->run->to, &writes, err);
    for (size_t i = 0; !rc && i < writes.count; i++) {
        note_failure(span, span->run->to, &writes.ops[i]);
        span->outcome->written_hash += op_result_hash(&writes.ops[i]);
    }
    batch_free(&writes);
    return rc;
}

int file_chunk_send(struct chunked_file *file, uint64_t offset, uint64_t length,
                    struct file_chunk_outcome *outcome, struct error *err)
{
    *outcome = (struct file_chunk_outcome){0};
    struct span span = {file,
                        file->run,
                        offset,
                        length,
                        (length + CHUNK_BYTES - 1) / CHUNK_BYTES,
                        .outcome = outcome};
    struct batch signatures = {0}, reads = {0};
    int rc = compare(&span, err);
    if (!rc && !is_spoiled(&span) && delta_is_worth_trying(&span))
        rc = sign(&span, &signatures, err);
    if (!rc && !is_spoiled(&span))
        rc = fetch(&span, &signatures, &reads, err);
    if (!rc && !is_spoiled(&span))
        rc = store(&span, &signatures, &reads, err);
    if (!rc && !is_spoiled(&span) && !outcome->changed)
        write_ledger(&span);
    for (size_t i = 0; i < span.chunks; i++)
        outcome->hash += span.hashes.of[i];
    batch_free(&signatures);
    batch_free(&reads);
    return rc;
}
