#include "source/serial/bridge.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int bridge_init(struct bridge *bridge, const char *name, struct error *err)
{
    bridge->name = name;
    bridge->archive = archive_read_new();
    return bridge->archive ? 0 : error_set(err, ERR_NOMEM, "reading %s", name);
}

void bridge_free(struct bridge *bridge)
{
    if (bridge->archive)
        archive_read_free(bridge->archive);
    free(bridge->buffer);
}

int bridge_error(const struct bridge *bridge, struct error *err)
{
    if (bridge->failure.code) {
        *err = bridge->failure;
        return bridge->failure.code;
    }
    if (archive_errno(bridge->archive) == ENOMEM)
        return error_set(err, ERR_NOMEM, "reading %s", bridge->name);

    const char *cause = archive_error_string(bridge->archive);
    if (!cause)
        return archive_damaged(err, bridge->name, "it is cut short or corrupt");
    if (strstr(cause, "ncrypt")) {
        error_record(err, ERR_UNSUPPORTED, 0, "%s is encrypted", bridge->name);
        return error_hint(err,
                          "unpack it with its password, then run `hpcstage pack` on the folder");
    }
    if (strstr(cause, "upported") || strstr(cause, "codec")) {
        error_record(err, ERR_UNSUPPORTED, 0, "%s uses an unsupported method (%s)", bridge->name,
                     cause);
        return error_hint(
            err, "unpack it with the tool that made it, then run `hpcstage pack` on the folder");
    }
    return archive_damaged(err, bridge->name, "it is cut short or corrupt (%s)", cause);
}

static la_ssize_t feed_from_bytes(struct archive *archive, void *state, const void **out)
{
    (void)archive;
    struct bridge *bridge = state;
    const uint8_t *data;
    size_t bytes;
    if (bridge->failure.code || byte_stream_peek(bridge->in, 1, &data, &bytes, &bridge->failure))
        return ARCHIVE_FATAL;
    byte_stream_consume(bridge->in, bytes);

    size_t end = bytes && (data[0] || memcmp(data, data + 1, bytes - 1)) ? bytes : 0;
    while (end && !data[end - 1])
        end--;
    if (end)
        bridge->nonzero_end = bridge->fed_bytes + end;
    bridge->fed_bytes += bytes;
    *out = data;
    return (la_ssize_t)bytes;
}

int bridge_open_bytes(struct bridge *bridge, struct byte_stream *in, struct error *err)
{
    bridge->in = in;
    if (archive_read_open(bridge->archive, bridge, NULL, feed_from_bytes, NULL) < ARCHIVE_WARN)
        return bridge_error(bridge, err);
    return 0;
}

static la_ssize_t feed_from_input(struct archive *archive, void *state, const void **out)
{
    (void)archive;
    struct bridge *bridge = state;
    size_t bytes = MIN_OF(BYTE_STREAM_BUFFER_BYTES, bridge->input->bytes - bridge->offset);
    if (read_settings_check_cancel(bridge->settings, &bridge->failure) ||
        input_read(bridge->input, bridge->offset, bridge->buffer, bytes, &bridge->failure))
        return ARCHIVE_FATAL;
    bridge->offset += bytes;
    *out = bridge->buffer;
    return (la_ssize_t)bytes;
}

static la_int64_t seek_input(struct archive *archive, void *state, la_int64_t distance, int whence)
{
    (void)archive;
    struct bridge *bridge = state;
    uint64_t from = whence == SEEK_SET   ? 0
                    : whence == SEEK_CUR ? bridge->offset
                                         : bridge->input->bytes;
    if (from + (uint64_t)distance > bridge->input->bytes)
        return ARCHIVE_FATAL;
    bridge->offset = from + (uint64_t)distance;
    return (la_int64_t)bridge->offset;
}

int bridge_open_input(struct bridge *bridge, const struct read_settings *settings,
                      const struct input *input, struct error *err)
{
    bridge->input = input;
    bridge->settings = settings;
    if (!(bridge->buffer = malloc(BYTE_STREAM_BUFFER_BYTES)))
        return error_set(err, ERR_NOMEM, "reading %s", bridge->name);
    archive_read_set_seek_callback(bridge->archive, seek_input);
    if (archive_read_open(bridge->archive, bridge, NULL, feed_from_input, NULL) < ARCHIVE_WARN)
        return bridge_error(bridge, err);
    return 0;
}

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
    while ((got = feed_from_bytes(bridge->archive, bridge, &data)) > 0)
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
    bridge_free(&((struct filter_bytes *)in)->bridge);
}

int decode_other(struct byte_stream **in, struct error *err)
{
    static const struct byte_stream_methods methods = {pull_filtered, release_filter};
    int rc = byte_stream_stack(&methods, sizeof(struct filter_bytes), in, err);
    if (rc)
        return rc;
    struct bridge *bridge = &((struct filter_bytes *)*in)->bridge;
    if ((rc = bridge_init(bridge, (*in)->name, err)))
        return rc;

    archive_read_support_filter_xz(bridge->archive);
    archive_read_support_filter_bzip2(bridge->archive);
    archive_read_support_filter_lz4(bridge->archive);
    archive_read_support_filter_lzip(bridge->archive);
    archive_read_support_filter_compress(bridge->archive);
    archive_read_support_format_raw(bridge->archive);
    archive_read_support_format_empty(bridge->archive);
    if ((rc = bridge_open_bytes(bridge, (*in)->below, err)))
        return rc;
    struct archive_entry *entry;
    int result = archive_read_next_header(bridge->archive, &entry);
    (*in)->ended = result == ARCHIVE_EOF;
    return result < ARCHIVE_WARN ? bridge_error(bridge, err) : 0;
}
