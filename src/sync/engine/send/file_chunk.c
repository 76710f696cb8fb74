#include "sync/engine/send/file_chunk.h"

#include "os/io.h"
#include "sync/engine/send/growth.h"

/* After so many deltas that saved nothing, as in a rewritten checkpoint, only one piece in so many
 * still tries. librsync is several times slower on such data than the link is. */
#define FRUITLESS_LIMIT 6
#define FRUITLESS_STRIDE 16

enum fate {
    FATE_SEND,
    FATE_COPY, /* the basis has it at the same place */
    FATE_HAVE, /* the partial file has it */
};

struct chunk_hashes {
    uint64_t of[PIECE_MAX_CHUNKS]; /* 0 where unknown */
};

struct piece {
    struct piece_file *file;
    struct run *run;
    uint64_t offset, length;
    size_t chunks;
    struct chunk_hashes hashes; /* of the source */
    enum fate fates[PIECE_MAX_CHUNKS];
    struct piece_outcome *outcome;
};

struct byte_range piece_window(struct byte_range range, uint64_t source_bytes, uint64_t basis_bytes)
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

static struct op *add_op(const struct piece *piece, struct batch *batch, enum op_kind kind,
                         struct byte_range range)
{
    struct op *op = batch_add(batch, kind, piece->file->path, 0);
    op->offset = range.offset;
    op->length = range.length;
    return op;
}

static void note_failure(struct piece *piece, enum side side, const struct op *op)
{
    if (op->error && !piece->outcome->why.code) {
        piece->outcome->failed_side = side;
        piece->outcome->why = *op->error;
    }
}

static bool is_spoiled(const struct piece *piece)
{
    return piece->outcome->why.code || piece->outcome->shrank;
}

static int ask_source(struct piece *piece, struct batch *batch, struct error *err)
{
    const struct file_state *source = &piece->file->source;
    for (size_t i = 0; i < batch->count; i++)
        batch->ops[i].expected = *source;
    if (run_execute(piece->run, piece->run->from, batch, err))
        return err->code;
    struct piece_outcome *outcome = piece->outcome;
    for (const struct op *op = batch->ops; batch->count && op < batch->ops + batch->count; op++) {
        note_failure(piece, piece->run->from, op);
        if (op->error)
            continue;
        bool cut = op->kind == OP_READ && op->result.len != op->length;
        outcome->changed |= cut || !state_unchanged(&op->seen, source);
        outcome->shrank |= cut || !growth_only(source, &op->seen);
        outcome->racy |= op->racy;
        outcome->quiet |= !growth_may_go_on(piece->run->job, piece->file->moving, op);
    }
    return 0;
}

static struct chunk_hashes get_hashes(struct bytes encoded)
{
    struct chunk_hashes hashes = {0};
    struct cursor in = cursor_over(encoded.data, encoded.len);
    for (size_t i = 0; i < PIECE_MAX_CHUNKS && in.left; i++)
        hashes.of[i] = cursor_u64(&in);
    return hashes;
}

static uint64_t ledger_position(const struct piece *piece)
{
    return LEDGER_HEADER_BYTES + piece->offset / CHUNK_BYTES * sizeof(uint64_t);
}

/* The ledger only saves work, so one that cannot be read or written is no error. */
static struct chunk_hashes read_ledger(const struct piece *piece)
{
    struct chunk_hashes hashes = {0};
    if (piece->file->ledger_fd < 0 ||
        io_pread(piece->file->ledger_fd, hashes.of, piece->chunks * sizeof(uint64_t),
                 ledger_position(piece)) < 0)
        return (struct chunk_hashes){0};
    return hashes;
}

static void write_ledger(const struct piece *piece)
{
    if (piece->file->ledger_fd >= 0)
        (void)io_pwrite(piece->file->ledger_fd, piece->hashes.of, piece->chunks * sizeof(uint64_t),
                        ledger_position(piece));
}

static int hash_source(struct piece *piece, struct error *err)
{
    if (!piece->run->ends[piece->run->from]->computes) {
        piece->hashes = read_ledger(piece);
        return 0;
    }
    struct batch batch = {0};
    struct op *op =
        add_op(piece, &batch, OP_HASH, (struct byte_range){piece->offset, piece->length});
    int rc = ask_source(piece, &batch, err);
    if (!rc)
        piece->hashes = get_hashes(op->result);
    batch_free(&batch);
    return rc;
}

static void match(struct piece *piece, struct chunk_hashes there, enum fate fate)
{
    for (size_t i = 0; i < piece->chunks; i++)
        if (there.of[i] && there.of[i] == piece->hashes.of[i])
            piece->fates[i] = fate;
}

/* Finds the chunks that the destination has. One that it cannot hash, it simply lacks. */
static int compare(struct piece *piece, struct error *err)
{
    const struct piece_file *file = piece->file;
    struct byte_range range = {piece->offset, piece->length};
    bool in_basis = piece->offset < file->basis_bytes,
         in_partial = piece->offset < file->partial_bytes;
    if (!file->basis && !in_partial)
        return 0;
    if (hash_source(piece, err))
        return err->code;
    if (!piece->run->ends[piece->run->to]->computes) {
        match(piece, read_ledger(piece), FATE_HAVE);
        return 0;
    }
    struct batch batch = {0};
    if (in_basis)
        add_op(piece, &batch, OP_HASH, range)->path = file->basis;
    if (in_partial)
        add_op(piece, &batch, OP_HASH_PARTIAL, range);
    int rc = run_execute(piece->run, piece->run->to, &batch, err);
    for (size_t i = 0; !rc && i < batch.count; i++)
        match(piece, get_hashes(batch.ops[i].result),
              batch.ops[i].kind == OP_HASH ? FATE_COPY : FATE_HAVE);
    batch_free(&batch);
    return rc;
}

/* Steps through the stretches of chunks that share `fate`. Start with *chunk at 0. */
static bool next_stretch(const struct piece *piece, enum fate fate, size_t *chunk,
                         struct byte_range *range)
{
    while (*chunk < piece->chunks && piece->fates[*chunk] != fate)
        ++*chunk;
    uint64_t start = *chunk * CHUNK_BYTES;
    while (*chunk < piece->chunks && piece->fates[*chunk] == fate)
        ++*chunk;
    uint64_t end = MIN_OF(*chunk * CHUNK_BYTES, piece->length);
    *range = (struct byte_range){piece->offset + start, end - start};
    return start < end;
}

static bool delta_is_worth_trying(const struct piece *piece)
{
    return piece->file->basis && (piece->file->fruitless_deltas < FRUITLESS_LIMIT ||
                                  piece->offset / OP_MAX_BYTES % FRUITLESS_STRIDE == 0);
}

/* One signature for each stretch to be sent, in order. Its window is empty if there is none. */
static int sign(struct piece *piece, struct batch *signatures, struct error *err)
{
    const struct piece_file *file = piece->file;
    bool in_place = false;
    for (size_t i = 0; i < piece->chunks; i++)
        in_place |= piece->fates[i] == FATE_COPY;

    struct byte_range range;
    for (size_t chunk = 0; next_stretch(piece, FATE_SEND, &chunk, &range);) {
        struct byte_range window =
            in_place ? range : piece_window(range, file->source.size, file->basis_bytes);
        struct op *op = batch_add(signatures, OP_SIGN, file->basis, 0);
        op->window_offset = window.offset;
        op->window_length = window.length;
    }
    return run_execute(piece->run, piece->run->to, signatures, err);
}

static int fetch(struct piece *piece, const struct batch *signatures, struct batch *reads,
                 struct error *err)
{
    struct byte_range range;
    for (size_t chunk = 0, i = 0; next_stretch(piece, FATE_SEND, &chunk, &range); i++) {
        const struct op *signature = i < signatures->count ? &signatures->ops[i] : NULL;
        bool usable = signature && !signature->error && signature->window_length;
        struct op *op = add_op(piece, reads, usable ? OP_DELTA : OP_READ, range);
        if (usable)
            op->data = signature->result;
    }
    return ask_source(piece, reads, err);
}

static void add_write(struct piece *piece, const struct op *read, const struct op *signature,
                      struct batch *writes)
{
    struct op *op =
        add_op(piece, writes, OP_WRITE, (struct byte_range){read->offset, read->length});
    op->data = read->result;
    if (read->kind == OP_DELTA) {
        op->basis = piece->file->basis;
        op->window_offset = signature->window_offset;
        op->window_length = signature->window_length;
        if (read->result.len > read->length - read->length / 16)
            piece->file->fruitless_deltas++;
        else
            piece->file->fruitless_deltas = 0;
        return;
    }
    size_t chunk = (read->offset - piece->offset) / CHUNK_BYTES;
    for (size_t at = 0; at < read->length; at += CHUNK_BYTES)
        piece->hashes.of[chunk++] = content_hash(read->offset + at, read->result.data + at,
                                                 MIN_OF(read->length - at, CHUNK_BYTES));
}

static int store(struct piece *piece, const struct batch *signatures, const struct batch *reads,
                 struct error *err)
{
    struct batch writes = {0};
    for (size_t i = 0; i < reads->count; i++)
        add_write(piece, &reads->ops[i], signatures->count ? &signatures->ops[i] : reads->ops,
                  &writes);
    struct byte_range range;
    for (size_t chunk = 0; next_stretch(piece, FATE_COPY, &chunk, &range);)
        add_op(piece, &writes, OP_WRITE, range)->basis = piece->file->basis;

    int rc = run_execute(piece->run, piece->run->to, &writes, err);
    for (size_t i = 0; !rc && i < writes.count; i++)
        note_failure(piece, piece->run->to, &writes.ops[i]);
    batch_free(&writes);
    return rc;
}

int piece_send(struct piece_file *file, uint64_t offset, uint64_t length,
               struct piece_outcome *outcome, struct error *err)
{
    *outcome = (struct piece_outcome){0};
    struct piece piece = {file,
                          file->run,
                          offset,
                          length,
                          (length + CHUNK_BYTES - 1) / CHUNK_BYTES,
                          .outcome = outcome};
    struct batch signatures = {0}, reads = {0};
    int rc = compare(&piece, err);
    if (!rc && !is_spoiled(&piece) && delta_is_worth_trying(&piece))
        rc = sign(&piece, &signatures, err);
    if (!rc && !is_spoiled(&piece))
        rc = fetch(&piece, &signatures, &reads, err);
    if (!rc && !is_spoiled(&piece))
        rc = store(&piece, &signatures, &reads, err);
    if (!rc && !is_spoiled(&piece) && !outcome->changed)
        write_ledger(&piece);
    for (size_t i = 0; i < piece.chunks; i++)
        outcome->hash += piece.hashes.of[i];
    batch_free(&signatures);
    batch_free(&reads);
    return rc;
}
