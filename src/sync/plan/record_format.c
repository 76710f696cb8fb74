/* The bytes of a record and of its journal. */
#include "base/hash.h"
#include "base/path.h"
#include "base/strmap.h"
#include "sync/plan/record.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "hpcsync record\n"
#define MAGIC_BYTES (sizeof MAGIC - 1)
#define ENCODED_PART_BYTES 65536

enum row_flag {
    ROW_SENT_NEAR = 1 << 0,
    ROW_SENT_FAR = 1 << 1,
    ROW_TRACKED = 1 << 2,
    ROW_PENDING_NEAR = 1 << 3,
    ROW_PENDING_FAR = 1 << 4,
    ROW_ADOPTED = 1 << 5,
};

enum stored_hash {
    STORED_UNKNOWN,
    STORED_AS_BASE,
    STORED_IN_FULL,
};

static void put_side_hash(struct buf *out, const struct row *row, enum side side)
{
    if (row->hash_status[side] != HASH_KNOWN) {
        buf_put_u8(out, STORED_UNKNOWN);
    } else if (row->hash[side] == row->base.hash) {
        buf_put_u8(out, STORED_AS_BASE);
    } else {
        buf_put_u8(out, STORED_IN_FULL);
        buf_put_u64(out, row->hash[side]);
    }
}

static void put_row(struct buf *out, const struct row *row, const char *previous)
{
    size_t shared = 0;
    while (previous[shared] && previous[shared] == row->path[shared])
        shared++;
    buf_put_varint(out, shared);
    buf_put_string(out, row->path + shared);

    const struct base *base = &row->base;
    buf_put_u8(out, (base->sent_to[SIDE_NEAR] ? ROW_SENT_NEAR : 0) |
                        (base->sent_to[SIDE_FAR] ? ROW_SENT_FAR : 0) |
                        (base->tracked ? ROW_TRACKED : 0) | (base->adopted ? ROW_ADOPTED : 0) |
                        (row->pending ? ROW_PENDING_NEAR << row->pending_side : 0));
    if (row->pending)
        buf_put_u64(out, row->pending_hash);
    buf_put_u8(out, base->type);
    if (base->type) {
        buf_put_varint(out, base->size);
        buf_put_u64(out, base->hash);
        buf_put_u16(out, base->mode[SIDE_NEAR]);
        buf_put_u16(out, base->mode[SIDE_FAR]);
    }
    /* The near side is listed in full on every run, so its stamp is all that is needed. */
    buf_put_u8(out, row->state[SIDE_NEAR].type);
    if (row->state[SIDE_NEAR].type)
        buf_put_u64(out, row->state[SIDE_NEAR].stamp);
    put_side_hash(out, row, SIDE_NEAR);
    path_state_encode(out, &row->state[SIDE_FAR]);
    put_side_hash(out, row, SIDE_FAR);
}

/* A path out of scope may only seem to be gone, in a folder that could not be read. */
static bool worth_keeping(const struct row *row)
{
    return row->state[SIDE_FAR].type || row->pending || (row->base.type && !row->in_scope) ||
           (row->state[SIDE_NEAR].type && (row->base.type || row->hash_status[SIDE_NEAR]));
}

int record_encode(const struct table *table,
                  int (*take)(void *context, const void *data, size_t bytes), void *context)
{
    struct hasher *checksum = hasher_new();
    struct buf chunk = {.failed = !checksum};
    buf_put(&chunk, MAGIC, MAGIC_BYTES);
    buf_put_u32(&chunk, RECORD_VERSION);
    const char *previous = "";
    size_t next = 0;
    int rc = 0;
    do {
        for (; next < table->count && chunk.len < ENCODED_PART_BYTES; next++) {
            if (!worth_keeping(&table->rows[next]))
                continue;
            put_row(&chunk, &table->rows[next], previous);
            previous = table->rows[next].path;
        }
        if (!chunk.failed)
            hasher_add(checksum, chunk.data, chunk.len);
        if (!chunk.failed && next == table->count)
            buf_put_u64(&chunk, hasher_64(checksum));
        errno = ENOMEM;
        rc = chunk.failed ? -1 : take(context, chunk.data, chunk.len);
        buf_clear(&chunk);
    } while (!rc && next < table->count);

    int sys = errno;
    buf_free(&chunk);
    hasher_free(checksum);
    errno = sys;
    return rc;
}

static void get_side_hash(struct cursor *in, struct row *row, enum side side)
{
    uint8_t stored = cursor_u8(in);
    in->failed |= stored > STORED_IN_FULL;
    if (stored != STORED_UNKNOWN)
        row_set_hash(row, side, stored == STORED_AS_BASE ? row->base.hash : cursor_u64(in), false);
}

static void get_row(struct cursor *in, struct row *row)
{
    struct base *base = &row->base;
    uint8_t flags = cursor_u8(in);
    base->sent_to[SIDE_NEAR] = flags & ROW_SENT_NEAR;
    base->sent_to[SIDE_FAR] = flags & ROW_SENT_FAR;
    base->tracked = flags & ROW_TRACKED;
    base->adopted = flags & ROW_ADOPTED;
    row->pending = flags & (ROW_PENDING_NEAR | ROW_PENDING_FAR);
    row->pending_side = flags & ROW_PENDING_FAR ? SIDE_FAR : SIDE_NEAR;
    if (row->pending)
        row->pending_hash = cursor_u64(in);
    base->type = cursor_u8(in);
    if (base->type) {
        base->size = cursor_varint(in);
        base->hash = cursor_u64(in);
        base->mode[SIDE_NEAR] = cursor_u16(in);
        base->mode[SIDE_FAR] = cursor_u16(in);
    }
    row->state[SIDE_NEAR].type = cursor_u8(in);
    if (row->state[SIDE_NEAR].type)
        row->state[SIDE_NEAR].stamp = cursor_u64(in);
    get_side_hash(in, row, SIDE_NEAR);
    path_state_decode(in, &row->state[SIDE_FAR]);
    get_side_hash(in, row, SIDE_FAR);
    in->failed |= base->type > ENTRY_OTHER || row->state[SIDE_NEAR].type > ENTRY_OTHER;
}

static void drop_what_was_read(struct buf *file, struct cursor *in)
{
    memmove(file->data, in->at, in->left);
    uint8_t *smaller = realloc(file->data, in->left + 1);
    file->data = smaller ? smaller : file->data;
    file->len = file->cap = in->left;
    in->at = file->data;
}

static int get_rows(struct buf *file, struct cursor *in, struct table *table, struct error *err)
{
    char path[PATH_MAX_BYTES];
    const char *previous = "";
    size_t len = 0;
    while (in->left && !in->failed) {
        uint64_t shared = cursor_varint(in);
        const char *rest = cursor_string(in);
        size_t rest_len = strlen(rest);
        if (shared > len || rest_len >= sizeof path - shared)
            return error_set(err, ERR_DAMAGED, "a name is malformed");
        memcpy(path + shared, rest, rest_len + 1);
        len = shared + rest_len;
        if (path_fault(path) || path_compare(previous, path) >= 0)
            return error_set(err, ERR_DAMAGED, "a name is malformed or out of order");
        struct row *row = table_append(table, path, len);
        if (!row)
            return error_set(err, ERR_NOMEM, "cannot load it");
        get_row(in, row);
        previous = row->path;
        if (!in->failed && in->left < file->len / 2)
            drop_what_was_read(file, in);
    }
    return in->failed ? error_set(err, ERR_DAMAGED, "a row is malformed") : 0;
}

int record_decode(struct buf *file, struct table *table, struct error *err)
{
    const uint8_t *data = file->data;
    size_t bytes = file->len;
    if (bytes < MAGIC_BYTES + 4 + 8 || memcmp(data, MAGIC, MAGIC_BYTES))
        return error_set(err, ERR_DAMAGED, "it is not a sync record");
    struct cursor in = cursor_over(data, bytes - 8);
    struct cursor trailer = cursor_over(data + bytes - 8, 8);
    if (cursor_u64(&trailer) != hash64(data, bytes - 8))
        return error_set(err, ERR_DAMAGED, "its checksum is wrong");
    cursor_bytes(&in, MAGIC_BYTES);
    uint32_t version = cursor_u32(&in);
    if (version > RECORD_VERSION) {
        error_record(err, ERR_TOO_NEW, 0, "it has format %u, which is newer than this hpcsync",
                     (unsigned)version);
        return error_hint(err, "upgrade hpcstage");
    }
    return get_rows(file, &in, table, err);
}

void record_intend(struct buf *entries, const struct row *row, enum side side, uint64_t hash)
{
    size_t start = entries->len;
    buf_put_u8(entries, (ROW_PENDING_NEAR << side) | (row->tracked ? ROW_TRACKED : 0));
    buf_put_string(entries, row->path);
    buf_put_u64(entries, hash);
    if (!entries->failed)
        buf_put_u32(entries, hash64(entries->data + start, entries->len - start));
}

/* The row of `path`, among the first `sorted` rows or those that were `added` since. */
static struct row *replayed_row(struct table *table, size_t sorted, struct strmap *added,
                                const char *path)
{
    struct row *row = table_find(&(struct table){table->rows, sorted}, path);
    if (row)
        return row;
    struct strmap_item *item = strmap_add(added, path, strlen(path));
    if (!item)
        return NULL;
    if (item->number)
        return &table->rows[item->number - 1];
    item->number = table->count + 1;
    return table_append(table, path, item->len);
}

int record_replay(const void *data, size_t bytes, struct table *table, struct error *err)
{
    struct cursor in = cursor_over(data, bytes);
    struct strmap added = {0};
    size_t sorted = table->count;
    int rc = 0;
    while (in.left) {
        const uint8_t *start = in.at;
        uint8_t flags = cursor_u8(&in);
        const char *path = cursor_string(&in);
        uint64_t hash = cursor_u64(&in);
        uint32_t checksum = in.failed ? 0 : (uint32_t)hash64(start, in.at - start);
        if (cursor_u32(&in) != checksum || in.failed || path_fault(path))
            break;
        struct row *row = replayed_row(table, sorted, &added, path);
        if (!row) {
            rc = error_set(err, ERR_NOMEM, "cannot load it");
            break;
        }
        row->pending = true;
        row->pending_side = flags & ROW_PENDING_FAR ? SIDE_FAR : SIDE_NEAR;
        row->pending_hash = hash;
        row->base.tracked |= (flags & ROW_TRACKED) != 0;
    }
    if (table->count > sorted)
        table_sort(table);
    strmap_free(&added);
    return rc;
}
