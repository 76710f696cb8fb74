/* The compressions that libarchive decodes. */
#include "source/serial/bridge.h"

struct filter_bytes {
    struct byte_stream base;
    struct bridge bridge;
};

/* libarchive stops without a word at bytes that it does not know, such as a damaged stream after
 * a whole one. */
static int check_nothing_follows(struct filter_bytes *self, struct error *err)
{
    struct bridge *bridge = &self->bridge;
    const void *data;
    la_ssize_t got;
    while ((got = bridge_feed(bridge->archive, bridge, &data)) > 0)
        continue;
    if (got < 0)
        return bridge_error(bridge, err);
    uint64_t used = (uint64_t)archive_filter_bytes(bridge->archive, -1);
    return bridge->nonzero_end > used
               ? byte_stream_judge_junk(&self->base, bridge->nonzero_end - used, err)
               : 0;
}

static int pull_filtered(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                         struct error *err)
{
    struct filter_bytes *self = (struct filter_bytes *)in;
    la_ssize_t count = archive_read_data(self->bridge.archive, data, bytes);
    if (count < 0)
        return bridge_error(&self->bridge, err);
    *got = (size_t)count;
    return count ? 0 : check_nothing_follows(self, err);
}

static void release_filter(struct byte_stream *in)
{
    archive_read_free(((struct filter_bytes *)in)->bridge.archive);
}

static int support_filters(struct archive *archive)
{
    archive_read_support_filter_lz4(archive);
    archive_read_support_filter_lzip(archive);
    archive_read_support_filter_compress(archive);
    archive_read_support_format_empty(archive);
    return archive_read_support_format_raw(archive);
}

int decode_libarchive(struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {pull_filtered, release_filter};
    int rc = byte_stream_stack(&methods, sizeof(struct filter_bytes), in, err);
    if (rc)
        return rc;
    struct bridge *bridge = &((struct filter_bytes *)*in)->bridge;
    if ((rc = bridge_open(bridge, (*in)->below, support_filters, false, err)))
        return rc;
    struct archive_entry *entry;
    int result = archive_read_next_header(bridge->archive, &entry);
    (*in)->ended = result == ARCHIVE_EOF;
    return result < ARCHIVE_WARN ? bridge_error(bridge, err) : 0;
}
