/* A zip as a catalog. A member's position is its number in the directory. */
#include "source/indexed/catalog.h"

#include "archive/input_window.h"
#include "archive/zip/zip_directory.h"
#include "base/cursor.h"
#include "source/serial/inflater.h"
#include "source/serial/member_stream.h"

#include <string.h>

enum {
    LOCAL_HEADER_BYTES = 30,
    INPUT_STEP_BYTES = 256 << 10
};

enum method {
    METHOD_STORED = 0,
    METHOD_DEFLATE = 8,
    METHOD_DEFLATE64 = 9,
    METHOD_BZIP2 = 12,
    METHOD_LZMA = 14,
    METHOD_ZSTD = 93,
    METHOD_XZ = 95,
    METHOD_PPMD = 98,
};

struct zip_catalog {
    struct catalog base;
    struct zip_directory directory;
};

struct zip_reader {
    struct input_window window;
    struct inflater *inflater;
    struct member_stream *other; /* for the methods that libarchive decodes */
    uint64_t at, end;            /* of the current member's packed bytes */
    uint32_t crc;
};

static int check_readable(const struct catalog *catalog, const struct zip_entry *entry,
                          struct error *err)
{
    const char *name = catalog->input->name;
    if (entry->encrypted) {
        error_record(err, ERR_UNSUPPORTED, 0, "%s: the member %s is encrypted", name, entry->path);
        return error_hint(err,
                          "unpack it with its password, then run `hpcstage pack` on the folder");
    }
    switch (entry->method) {
    case METHOD_STORED:
    case METHOD_DEFLATE:
    case METHOD_BZIP2:
    case METHOD_LZMA:
    case METHOD_ZSTD:
    case METHOD_XZ:
    case METHOD_PPMD:
        return 0;
    default:
        error_record(err, ERR_UNSUPPORTED, 0, "%s: the member %s uses the unsupported method %u%s",
                     name, entry->path, entry->method,
                     entry->method == METHOD_DEFLATE64 ? " (Deflate64)" : "");
        return error_hint(
            err, "unpack it with `unzip` or `7z x`, then run `hpcstage pack` on the folder");
    }
}

static int corrupt(const struct catalog *catalog, const struct zip_entry *entry, const char *how,
                   struct error *err)
{
    return archive_damaged(err, catalog->input->name, "%s %s", entry->path, how);
}

static int read_local_header(const struct catalog *catalog, struct zip_reader *reader,
                             const struct zip_entry *entry, struct error *err)
{
    const uint8_t *data;
    int rc = input_window_view(&reader->window, catalog->input, entry->offset, LOCAL_HEADER_BYTES,
                               &data, err);
    if (rc)
        return rc;
    struct cursor in = cursor_over(data, LOCAL_HEADER_BYTES);
    if (memcmp(cursor_bytes(&in, 26), "PK\3\4", 4))
        return corrupt(catalog, entry, "has a bad header", err);
    size_t name_len = cursor_u16(&in);
    reader->at = entry->offset + LOCAL_HEADER_BYTES + name_len + cursor_u16(&in);
    reader->end = reader->at + entry->packed_bytes;

    rc = input_window_view(&reader->window, catalog->input, entry->offset + LOCAL_HEADER_BYTES,
                           name_len, &data, err);
    if (!rc && (zip_name_hash(data, name_len) != entry->name_hash ||
                (entry->method == METHOD_STORED && entry->packed_bytes != entry->size)))
        rc = corrupt(catalog, entry, "has a header that disagrees with the directory", err);
    return rc;
}

static int begin_member(const struct catalog *catalog, struct zip_reader *reader,
                        const struct zip_entry *entry, struct error *err)
{
    member_stream_close(reader->other);
    reader->other = NULL;
    reader->crc = 0;
    int rc = check_readable(catalog, entry, err);
    if (rc || (rc = read_local_header(catalog, reader, entry, err)))
        return rc;

    if (entry->method == METHOD_DEFLATE) {
        if (reader->inflater)
            inflater_restart(reader->inflater);
        else if (!(reader->inflater = inflater_new(false)))
            return error_set(err, ERR_NOMEM, "reading %s", catalog->input->name);
    } else if (entry->method != METHOD_STORED && entry->size) {
        struct byte_stream *in;
        rc = byte_stream_open_input(catalog->settings, catalog->input, entry->offset, &in, err);
        if (rc || member_stream_zip_member(in, &reader->other, err))
            return error_prefix(err, "cannot read %s", entry->path);
    }
    return 0;
}

static int inflate_chunk(const struct catalog *catalog, struct zip_reader *reader,
                         const struct zip_entry *entry, const struct catalog_request *request,
                         struct error *err)
{
    struct inflation io = {.out = request->buffer, .out_bytes = request->bytes};
    while (io.out_bytes) {
        size_t offered = io.in_bytes = MIN_OF(reader->end - reader->at, INPUT_STEP_BYTES);
        size_t wanted = io.out_bytes;
        int rc =
            input_window_view(&reader->window, catalog->input, reader->at, offered, &io.in, err);
        if (rc)
            return rc;
        enum inflate_result result = inflater_run(reader->inflater, &io);
        reader->at += offered - io.in_bytes;
        if (result > INFLATE_END || (io.in_bytes == offered && io.out_bytes == wanted))
            return corrupt(catalog, entry, "cannot be decompressed", err);
    }
    return 0;
}

static int read_entry(const struct catalog *catalog, struct zip_reader *reader,
                      const struct zip_entry *entry, const struct catalog_request *request,
                      const uint8_t **data, struct error *err)
{
    int rc = request->offset ? 0 : begin_member(catalog, reader, entry, err);
    if (rc)
        return rc;
    if (entry->method == METHOD_STORED)
        rc = input_window_view(&reader->window, catalog->input, reader->at + request->offset,
                               request->bytes, data, err);
    else if (entry->method == METHOD_DEFLATE)
        rc = inflate_chunk(catalog, reader, entry, request, err);
    else if (reader->other &&
             reader->other->methods->read(reader->other, request->buffer, request->bytes, err))
        rc = error_prefix(err, "cannot read %s", entry->path);
    if (rc)
        return rc;

    reader->crc = inflater_crc32(reader->crc, *data, request->bytes);
    if (request->offset + request->bytes == entry->size && reader->crc != entry->crc)
        return corrupt(catalog, entry, "fails its CRC check", err);
    return 0;
}

static int read_chunk(struct catalog *catalog, void *reader, const struct catalog_request *request,
                      const uint8_t **data, struct error *err)
{
    const struct zip_entry *entries = ((struct zip_catalog *)catalog)->directory.entries;
    return read_entry(catalog, reader, &entries[request->row->member.position], request, data, err);
}

static void release_reader(void *state)
{
    struct zip_reader *reader = state;
    input_window_free(&reader->window);
    inflater_free(reader->inflater);
    member_stream_close(reader->other);
}

/* A symlink's target is its content. */
static int read_target(const struct catalog *catalog, struct zip_reader *reader,
                       const struct zip_entry *entry, char target[PATH_MAX_BYTES],
                       struct error *err)
{
    if (entry->size >= PATH_MAX_BYTES)
        return corrupt(catalog, entry, "is a link to an overlong path", err);
    struct catalog_request request = {.bytes = entry->size, .buffer = (uint8_t *)target};
    const uint8_t *data = request.buffer;
    int rc = read_entry(catalog, reader, entry, &request, &data, err);
    if (!rc) {
        memmove(target, data, request.bytes);
        target[request.bytes] = '\0';
    }
    return rc;
}

static int list(struct catalog *catalog, struct member_table *table, struct error *err)
{
    struct zip_directory *directory = &((struct zip_catalog *)catalog)->directory;
    struct zip_reader reader = {0};
    char target[PATH_MAX_BYTES];
    int rc = zip_directory_load(catalog->input, directory, err);
    for (size_t i = 0; i < directory->count && !rc; i++) {
        const struct zip_entry *entry = &directory->entries[i];
        struct member member = {
            .path = entry->path,
            .target = entry->type == MEMBER_SYMLINK ? target : NULL,
            .size = entry->type == MEMBER_FILE ? entry->size : 0,
            .position = i,
            .mtime_s = entry->mtime_s,
            .mode = entry->mode,
            .type = entry->type,
        };
        if (member.target)
            rc = read_target(catalog, &reader, entry, target, err);
        if (!rc)
            rc = member_table_add(table, &member, NULL, err);
    }
    release_reader(&reader);
    return rc;
}

static void release(struct catalog *catalog)
{
    zip_directory_free(&((struct zip_catalog *)catalog)->directory);
}

int catalog_open_zip(const struct read_settings *settings, const struct input *input,
                     struct catalog **out, struct error *err)
{
    static const struct catalog_methods methods = {
        list,           sizeof(struct zip_reader), read_chunk,
        release_reader, .release = release,        .sequential = true};
    return catalog_new(&methods, sizeof(struct zip_catalog), settings, input, out, err);
}
