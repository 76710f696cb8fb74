/* A catalog read as a stream, so that archives inside it can be opened in flight. */
#include "source/kinds/container.h"

#include <stdlib.h>
#include <string.h>

struct catalog_stream {
    struct member_stream base;
    struct catalog *catalog;
    void *reader;
    struct member_row **order;
    size_t count, taken;

    struct member_chunk chunk; /* the current chunk */
    size_t unread_bytes;
    uint64_t hash; /* of the chunks so far */
};

/* An inner archive becomes a folder, which can have no second name. So each name gets a copy. */
static void unlink_archive(struct catalog_stream *self, struct member *member)
{
    if (member->type != MEMBER_HARDLINK ||
        !(source_format_suffix(member->path) || source_format_suffix(member->target)))
        return;
    self->chunk.row = member_table_file_of(self->chunk.row);
    member->type = MEMBER_FILE;
    member->target = NULL;
}

static int next(struct member_stream *stream, struct member *member, struct error *err)
{
    struct catalog_stream *self = (struct catalog_stream *)stream;
    member->path = NULL;
    if (self->taken < self->count) {
        self->chunk.row = self->order[self->taken++];
        self->chunk.offset = self->chunk.bytes = self->unread_bytes = 0;
        *member = self->chunk.row->member;
        unlink_archive(self, member);
    }
    return read_settings_check_cancel(self->catalog->settings, err);
}

static int next_chunk(struct catalog_stream *self, struct error *err)
{
    struct member_chunk *chunk = &self->chunk;
    uint64_t size = chunk->row->member.size;
    chunk->offset += chunk->bytes;
    self->unread_bytes = chunk->bytes = MIN_OF(size - chunk->offset, MEMBER_CHUNK_BYTES);
    int rc = catalog_read(self->catalog, &self->reader, chunk, err);
    if (rc || !self->catalog->methods->hashed)
        return rc;

    uint64_t hashes[] = {self->hash, hash64(self->chunk.data, chunk->bytes)};
    self->hash = chunk->offset ? member_hash_of_chunks(hashes, COUNT_OF(hashes)) : hashes[1];
    if (chunk->offset + chunk->bytes < size)
        return 0;
    return catalog_check_hash(self->catalog, chunk->row, self->hash, err);
}

static int read_content(struct member_stream *stream, uint8_t *data, size_t bytes,
                        struct error *err)
{
    struct catalog_stream *self = (struct catalog_stream *)stream;
    while (bytes) {
        int rc = self->unread_bytes ? 0 : next_chunk(self, err);
        if (rc)
            return rc;
        size_t share = MIN_OF(bytes, self->unread_bytes);
        memcpy(data, self->chunk.data, share);
        self->chunk.data += share;
        self->unread_bytes -= share;
        data += share;
        bytes -= share;
    }
    return 0;
}

static void release(struct member_stream *stream)
{
    struct catalog_stream *self = (struct catalog_stream *)stream;
    catalog_reader_free(self->catalog, self->reader);
    free(self->order);
    free(self->chunk.buffer);
}

int member_stream_catalog(struct catalog *catalog, const struct member_table *table,
                          struct member_stream **out, struct error *err)
{
    static const struct member_stream_methods methods = {next, read_content, release};
    struct catalog_stream *self = calloc(1, sizeof *self);
    if (!self)
        return error_set(err, ERR_NOMEM, "reading %s", catalog->settings->name);
    self->base.methods = &methods;
    self->catalog = catalog;
    *out = &self->base;
    if (!(self->chunk.buffer = malloc(MEMBER_CHUNK_BYTES)))
        return error_set(err, ERR_NOMEM, "reading %s", catalog->settings->name);
    return catalog_reading_order(table, true, &self->order, &self->count, err);
}
