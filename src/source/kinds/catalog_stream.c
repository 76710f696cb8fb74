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

    struct catalog_request request; /* the current chunk */
    const uint8_t *unread;
    size_t unread_bytes;
    uint64_t hash; /* of the chunks so far */
};

/* An inner archive becomes a folder, which can have no second name. So each name gets a copy. */
static void unlink_archive(struct catalog_stream *self, struct member *member)
{
    if (member->type != MEMBER_HARDLINK ||
        !(sniff_archive_suffix(member->path) || sniff_archive_suffix(member->target)))
        return;
    self->request.row = member_table_file_of(self->request.row);
    member->type = MEMBER_FILE;
    member->target = NULL;
}

static int next(struct member_stream *stream, struct member *member, struct error *err)
{
    struct catalog_stream *self = (struct catalog_stream *)stream;
    member->path = NULL;
    if (self->taken < self->count) {
        self->request.row = self->order[self->taken++];
        self->request.offset = self->request.bytes = self->unread_bytes = 0;
        *member = self->request.row->member;
        unlink_archive(self, member);
    }
    return read_settings_check_cancel(self->catalog->settings, err);
}

static int next_chunk(struct catalog_stream *self, struct error *err)
{
    struct catalog_request *request = &self->request;
    uint64_t size = request->row->member.size;
    request->offset += request->bytes;
    self->unread_bytes = request->bytes = MIN_OF(size - request->offset, MEMBER_CHUNK_BYTES);
    int rc = catalog_read(self->catalog, &self->reader, request, &self->unread, err);
    if (rc || !self->catalog->methods->hashed)
        return rc;

    uint64_t hashes[] = {self->hash, hash64(self->unread, request->bytes)};
    self->hash = request->offset ? member_hash_of_chunks(hashes, COUNT_OF(hashes)) : hashes[1];
    if (request->offset + request->bytes < size)
        return 0;
    return catalog_check_hash(self->catalog, request->row, self->hash, err);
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
        memcpy(data, self->unread, share);
        self->unread += share;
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
    free(self->request.buffer);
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
    if (!(self->request.buffer = malloc(MEMBER_CHUNK_BYTES)))
        return error_set(err, ERR_NOMEM, "reading %s", catalog->settings->name);
    return catalog_reading_order(table, true, &self->order, &self->count, err);
}
