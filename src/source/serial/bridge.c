#include "source/serial/bridge.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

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

la_ssize_t bridge_feed(struct archive *archive, void *state, const void **out)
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

/* All that was pulled has been fed, so the stream's offset is where libarchive stands. */
static la_int64_t seek(struct archive *archive, void *state, la_int64_t distance, int whence)
{
    (void)archive;
    struct byte_stream *in = ((struct bridge *)state)->in;
    uint64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? in->offset : in->input->bytes;
    if (from + (uint64_t)distance > in->input->bytes)
        return ARCHIVE_FATAL;
    in->offset = from + (uint64_t)distance;
    in->ended = false;
    return (la_int64_t)in->offset;
}

int bridge_open(struct bridge *bridge, struct byte_stream *in, bridge_setup *setup, bool seeks,
                struct error *err)
{
    *bridge = (struct bridge){archive_read_new(), in->name, .in = in};
    if (!bridge->archive)
        return error_set(err, ERR_NOMEM, "reading %s", in->name);
    if (setup(bridge->archive) < ARCHIVE_WARN ||
        archive_read_set_seek_callback(bridge->archive, seeks ? seek : NULL) ||
        archive_read_open(bridge->archive, bridge, NULL, bridge_feed, NULL) < ARCHIVE_WARN)
        return bridge_error(bridge, err);
    return 0;
}
