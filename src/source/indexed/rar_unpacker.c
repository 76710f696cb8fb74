#include "source/indexed/rar_unpacker.h"

#include <libdeflate.h>
#include <string.h>

enum {
    LEAST_WINDOW_BYTES = 128 << 10,
    /* libarchive's decoders look ahead of the data. */
    TAIL_BYTES = 64,
    RAR4_BLOCK_BYTES = 128 << 10, /* what it gives at a time */
    RAR4_MATCH_MAX_BYTES = 260,
    LEAD_BYTES = 512,
};

/* A RAR 4 block that decodes to LEAD_BYTES zeros and announces another. Its bits give two code
 * lengths a code each, then the byte 0 and the block's end, and then use those. */
static const uint8_t lead_block[125] = {
    [0] = 0x04, [1] = 0x40, [10] = 0x20, [42] = 0x20, [124] = 3};

/* The archive that libarchive is shown. */
struct shown_archive {
    struct byte_stream base;
    const struct rar_directory *directory;
    size_t next, end; /* the entries still to come */
    bool solid, has_lead, ended;

    struct buf headers, body;
    size_t headers_given;
    const struct rar_entry *entry; /* whose packed bytes follow the headers */
    struct rar_position position;
    uint64_t left;
};

int rar_read_packed(const struct input *input, const struct rar_directory *directory,
                    const struct rar_entry *entry, struct rar_position *position, uint8_t *data,
                    size_t bytes, struct error *err)
{
    int rc = 0;
    while (!rc && bytes) {
        struct rar_extent extent = directory->extents[entry->first_extent + position->extent];
        size_t share = MIN_OF(bytes, extent.bytes - position->offset);
        rc = input_read(input, extent.offset + position->offset, data, share, err);
        if ((position->offset += share) == extent.bytes)
            *position = (struct rar_position){position->extent + 1};
        data += share;
        bytes -= share;
    }
    return rc;
}

/* Stored and empty members leave a solid archive's dictionary as it is. */
static bool feeds_dictionary(const struct rar_entry *entry)
{
    return entry->method && entry->packed_bytes;
}

/* Adds `body` to the headers, after its size and a CRC. */
static void put_block(struct shown_archive *self, uint8_t type4, uint16_t flags4)
{
    struct buf *out = &self->headers;
    bool is_5 = self->directory->version == 5;
    size_t start = out->len, crc_bytes = is_5 ? 4 : 2;
    buf_put_zeros(out, crc_bytes);
    if (is_5) {
        buf_put_varint(out, self->body.len);
    } else {
        buf_put_u8(out, type4);
        buf_put_u16(out, flags4);
        buf_put_u16(out, (uint16_t)(7 + self->body.len));
    }
    buf_put(out, self->body.data, self->body.len);
    out->failed |= self->body.failed;
    buf_clear(&self->body);
    if (out->failed)
        return;
    uint32_t crc = libdeflate_crc32(0, out->data + start + crc_bytes, out->len - start - crc_bytes);
    for (size_t i = 0; i < crc_bytes; i++)
        out->data[start + i] = (uint8_t)(crc >> 8 * i);
}

static void put_start(struct shown_archive *self)
{
    if (self->directory->version == 5) {
        buf_put(&self->headers, RAR_MAGIC "\1", sizeof RAR_MAGIC + 1);
        buf_put(&self->body, (uint8_t[]){1, 0, self->solid ? 4 : 0}, 3);
    } else {
        buf_put(&self->headers, RAR_MAGIC, sizeof RAR_MAGIC);
        buf_put_zeros(&self->body, 6);
    }
    put_block(self, 0x73, 0);
}

static void put_file5(struct shown_archive *self, const struct rar_entry *entry, bool is_first)
{
    /* libarchive clears two whole dictionaries for each member, however small that is. */
    uint64_t window_log = entry->window_log;
    while (!self->solid && window_log &&
           (uint64_t)LEAST_WINDOW_BYTES << window_log >> 3 > entry->member.size)
        window_log--;

    struct buf *out = &self->body;
    buf_put(out, (uint8_t[]){2, 2}, 2);
    buf_put_varint(out, entry->packed_bytes);
    buf_put_u8(out, 0); /* no CRC, which is ours to check */
    buf_put_varint(out, entry->member.size);
    buf_put_u8(out, 0);
    buf_put_varint(out, window_log << 10 | (uint64_t)entry->method << 7 | (is_first ? 0 : 0x40));
    buf_put(out, (uint8_t[]){0, 1, 'f'}, 3);
    put_block(self, 0, 0);
}

static void put_file4(struct shown_archive *self, const struct rar_entry *entry)
{
    struct buf *out = &self->body;
    uint64_t packed_bytes = entry->packed_bytes + self->has_lead * sizeof lead_block + TAIL_BYTES;
    uint64_t size = entry->member.size + self->has_lead * LEAD_BYTES;
    buf_put_u32(out, (uint32_t)packed_bytes);
    buf_put_u32(out, (uint32_t)size);
    buf_put_u8(out, 0);
    buf_put_u32(out, entry->crc);
    buf_put_u32(out, 0);
    buf_put(out, (uint8_t[]){29, (uint8_t)('0' + entry->method), 1, 0}, 4);
    buf_put_u32(out, 0);
    buf_put_u32(out, (uint32_t)(packed_bytes >> 32));
    buf_put_u32(out, (uint32_t)(size >> 32));
    buf_put_u8(out, 'f');
    put_block(self, 0x74, 0x81C0); /* with data, 64-bit sizes and the largest dictionary */
    if (self->has_lead)
        buf_put(&self->headers, lead_block, sizeof lead_block);
}

static void put_next(struct shown_archive *self)
{
    const struct rar_entry *entries = self->directory->entries;
    bool is_first = !self->entry;
    buf_clear(&self->headers);
    self->headers_given = 0;
    if (is_first)
        put_start(self);
    while (self->next < self->end && !feeds_dictionary(&entries[self->next]))
        self->next++;
    if ((self->ended = self->next == self->end)) {
        buf_put_zeros(&self->headers, TAIL_BYTES);
        return;
    }
    self->entry = &entries[self->next++];
    self->position = (struct rar_position){0};
    self->left = self->entry->packed_bytes;
    if (self->directory->version == 5)
        put_file5(self, self->entry, is_first);
    else
        put_file4(self, self->entry);
}

static int pull(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got, struct error *err)
{
    struct shown_archive *self = (struct shown_archive *)in;
    if (self->headers_given == self->headers.len && !self->left && !self->ended)
        put_next(self);
    if (self->headers.failed)
        return error_set(err, ERR_NOMEM, "reading %s", in->name);
    if ((*got = MIN_OF(bytes, self->headers.len - self->headers_given))) {
        memcpy(data, self->headers.data + self->headers_given, *got);
        self->headers_given += *got;
        return 0;
    }
    self->left -= *got = MIN_OF(bytes, self->left);
    return rar_read_packed(in->input, self->directory, self->entry, &self->position, data, *got,
                           err);
}

static void release(struct byte_stream *in)
{
    buf_free(&((struct shown_archive *)in)->headers);
    buf_free(&((struct shown_archive *)in)->body);
}

void rar_unpacker_close(struct rar_unpacker *self)
{
    archive_read_free(self->bridge.archive);
    byte_stream_close(self->bridge.in);
    *self = (struct rar_unpacker){0};
}

/* Shows libarchive the solid run that holds the entry, or that entry alone. */
static int open_run(struct rar_unpacker *self, const struct read_settings *settings,
                    const struct input *input, const struct rar_directory *directory, size_t number,
                    struct error *err)
{
    static const struct byte_stream_methods methods = {pull, release};
    const struct rar_entry *entries = directory->entries;
    size_t first = number, end = number + 1;
    for (size_t i = number; entries[first].solid && i--;)
        first = feeds_dictionary(&entries[i]) ? i : first;
    for (size_t i = end; i < directory->count; i++) {
        if (feeds_dictionary(&entries[i]) && !entries[i].solid)
            break;
        end = feeds_dictionary(&entries[i]) ? i + 1 : end;
    }

    struct byte_stream *in;
    size_t lead_bytes = self->lead_bytes;
    rar_unpacker_close(self);
    int rc =
        byte_stream_new(&methods, sizeof(struct shown_archive), settings, input->name, &in, err);
    if (rc)
        return rc;
    in->input = input;
    struct shown_archive *shown = (struct shown_archive *)in;
    shown->directory = directory;
    shown->next = self->next = first;
    shown->end = self->end = end;
    self->lead_bytes = lead_bytes;
    shown->has_lead = lead_bytes;
    shown->solid = end - first > 1;
    return bridge_open(&self->bridge, in,
                       directory->version == 5 ? archive_read_support_format_rar5
                                               : archive_read_support_format_rar,
                       false, err);
}

int rar_unpacker_begin(struct rar_unpacker *self, const struct read_settings *settings,
                       const struct input *input, const struct rar_directory *directory,
                       size_t number, struct error *err)
{
    bool is_ahead = self->next <= number && number < self->end;
    int rc = is_ahead ? 0 : open_run(self, settings, input, directory, number, err);
    for (; !rc && self->next <= number; self->next++) {
        const struct rar_entry *entry = &directory->entries[self->next];
        struct archive_entry *ignored;
        if (!feeds_dictionary(entry))
            continue;
        if (!(rc = rar_unpacker_read(self, NULL, self->left, err)) &&
            archive_read_next_header(self->bridge.archive, &ignored) != ARCHIVE_OK)
            rc = bridge_error(&self->bridge, err);
        self->left = entry->member.size + self->lead_bytes;
        self->block_bytes = 0;
    }
    if (rc)
        rar_unpacker_close(self);
    return rc;
}

static int next_block(struct rar_unpacker *self)
{
    const void *block = NULL;
    la_int64_t offset;
    self->block_bytes = 0;
    int result = archive_read_data_block(self->bridge.archive, &block, &self->block_bytes, &offset);
    self->block = block;
    self->has_short_block |= self->block_bytes != RAR4_BLOCK_BYTES;
    return result;
}

int rar_unpacker_read(struct rar_unpacker *self, uint8_t *data, uint64_t bytes, struct error *err)
{
    int result = ARCHIVE_OK;
    bool ends = bytes && bytes == self->left;
    while (bytes && (self->block_bytes || (result = next_block(self)) == ARCHIVE_OK)) {
        size_t share = MIN_OF(bytes, self->block_bytes);
        if (!share)
            continue;
        if (data)
            data = (uint8_t *)memcpy(data, self->block, share) + share;
        self->block += share;
        self->block_bytes -= share;
        self->left -= share;
        bytes -= share;
    }
    /* In RAR 5 a next member may need this one finished. */
    bool is_5 = ends && ((struct shown_archive *)self->bridge.in)->directory->version == 5;
    while (is_5 && result == ARCHIVE_OK && !self->block_bytes)
        result = next_block(self);
    if (!bytes && (!is_5 || result == ARCHIVE_EOF))
        return 0;
    int rc = bridge_error(&self->bridge, err);
    rar_unpacker_close(self);
    return rc;
}

/* libarchive 3.6 decodes a whole window before it gives any of it, so a match that runs over the
 * window's end spoils its start. A second decoder, which starts on some zeros, has those places
 * elsewhere. A filter moves them, and may depend on the offset, so after one nothing is mended. */
int rar_unpacker_mend(const struct rar_unpacker *self, struct rar_unpacker *second, size_t number,
                      uint64_t offset, uint8_t *data, struct error *err)
{
    const struct shown_archive *shown = (const struct shown_archive *)self->bridge.in;
    uint64_t left = shown->directory->entries[number].member.size - offset;
    if (left <= RAR4_WINDOW_BYTES || self->has_short_block)
        return 0;
    second->lead_bytes = LEAD_BYTES;
    int rc = offset ? 0
                    : rar_unpacker_begin(second, shown->base.settings, shown->base.input,
                                         shown->directory, number, err);
    if (!rc)
        rc = rar_unpacker_read(second, NULL, second->left - left, err);
    return rc ? rc : rar_unpacker_read(second, data, RAR4_MATCH_MAX_BYTES, err);
}
