/* A zip as a catalog. A member's position is its number in the directory. */
#include "source/indexed/catalog.h"

#include "archive/zip/zip_directory.h"
#include "base/text.h"
#include "source/indexed/name_encoding.h"
#include "source/serial/inflate/inflater.h"
#include "source/serial/member_stream.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#define INPUT_STEP_BYTES (256 << 10)
#define METHOD_DEFLATE64 9

struct zip_catalog {
    struct catalog base;
    struct zip_directory directory;
};

struct zip_reader {
    struct input_window window;
    struct inflater *inflater;
    enum inflate_result inflated;
    unsigned bit; /* of the byte `at` */
    uint8_t *out;
    struct member_stream *other; /* for the methods that libarchive decodes */
    const struct zip_entry *entry;
    const struct zip_method *method;
    uint64_t at, end; /* of the entry's packed bytes */
    uint32_t crc;
};

static int corrupt(const struct catalog *catalog, const struct zip_entry *entry, const char *how,
                   struct error *err)
{
    return archive_damaged(err, catalog->input->name, "%s %s", entry->path, how);
}

static int read_stored(const struct catalog *catalog, struct zip_reader *reader,
                       struct member_chunk *chunk, struct error *err)
{
    return input_window_view(&reader->window, catalog->input, reader->at + chunk->offset,
                             chunk->bytes, &chunk->data, err);
}

/* An entry of several chunks is decoded after its history, in a buffer of the reader's. */
static int place_output(const struct catalog *catalog, struct zip_reader *reader,
                        struct member_chunk *chunk, struct inflation *io, struct error *err)
{
    *io = (struct inflation){.out = chunk->buffer, .room = chunk->bytes};
    if (chunk->bytes == reader->entry->size)
        return 0;
    if (!reader->out && !(reader->out = malloc(INFLATE64_HISTORY_BYTES + MEMBER_CHUNK_BYTES)))
        return error_set(err, ERR_NOMEM, "reading %s", catalog->input->name);
    chunk->data = io->out = reader->out + INFLATE64_HISTORY_BYTES;
    if (chunk->offset) {
        memcpy(reader->out, reader->out + MEMBER_CHUNK_BYTES, INFLATE64_HISTORY_BYTES);
        *io = (struct inflation){
            .out = reader->out, INFLATE64_HISTORY_BYTES, INFLATE64_HISTORY_BYTES + chunk->bytes};
    }
    return 0;
}

static int read_deflated(const struct catalog *catalog, struct zip_reader *reader,
                         struct member_chunk *chunk, struct error *err)
{
    if (!reader->inflater && !(reader->inflater = malloc(sizeof *reader->inflater)))
        return error_set(err, ERR_NOMEM, "reading %s", catalog->input->name);
    if (!chunk->offset) {
        inflater_restart(reader->inflater, reader->entry->method == METHOD_DEFLATE64);
        reader->bit = 0;
        reader->inflated = INFLATE_BLOCK_END;
    }
    struct inflation io;
    if (place_output(catalog, reader, chunk, &io, err))
        return err->code;

    while (io.at < io.room) {
        uint64_t left = reader->end - reader->at;
        io.in = (struct bit_reader){.bytes = MIN_OF(left, INPUT_STEP_BYTES), reader->bit};
        if (reader->inflated >= INFLATE_END)
            return corrupt(catalog, reader->entry, "cannot be decompressed", err);
        if (input_window_view(&reader->window, catalog->input, reader->at, io.in.bytes, &io.in.data,
                              err))
            return err->code;
        do
            reader->inflated = inflater_run(reader->inflater, &io);
        while (reader->inflated == INFLATE_BLOCK_END);
        if (reader->inflated == INFLATE_NEEDS_INPUT && io.in.bytes == left)
            reader->inflated = INFLATE_CORRUPT;
        reader->at += io.in.at / 8;
        reader->bit = io.in.at % 8;
    }
    return 0;
}

static int read_by_libarchive(const struct catalog *catalog, struct zip_reader *reader,
                              struct member_chunk *chunk, struct error *err)
{
    int rc = 0;
    if (!chunk->bytes)
        return 0;
    if (!chunk->offset) {
        struct byte_stream *in;
        member_stream_close(reader->other);
        reader->other = NULL;
        if (!(rc = byte_stream_open_input(catalog->settings, catalog->input, reader->entry->offset,
                                          &in, err)))
            rc = member_stream_zip_member(in, &reader->other, err);
    }
    if (rc || reader->other->methods->read(reader->other, chunk->buffer, chunk->bytes, err))
        return error_prefix(err, "cannot read %s", reader->entry->path);
    return 0;
}

/* Each gets an entry's chunks in order, and starts afresh at offset 0. */
static const struct zip_method {
    uint16_t number;
    int (*read)(const struct catalog *catalog, struct zip_reader *reader,
                struct member_chunk *chunk, struct error *err);
} zip_methods[] = {
    {ZIP_METHOD_STORED, read_stored},  {8, read_deflated},
    {METHOD_DEFLATE64, read_deflated}, {12, read_by_libarchive}, /* bzip2 */
    {14, read_by_libarchive},                                    /* LZMA */
    {93, read_by_libarchive},                                    /* zstd */
    {95, read_by_libarchive},                                    /* xz */
    {98, read_by_libarchive},                                    /* PPMd */
};

static int begin_entry(const struct catalog *catalog, struct zip_reader *reader,
                       const struct zip_entry *entry, struct error *err)
{
    const char *name = catalog->input->name;
    if (entry->encrypted) {
        error_record(err, ERR_UNSUPPORTED, 0, "%s: the member %s is encrypted", name, entry->path);
        error_hint(err, "unpack it with its password, then run `hpcstage pack` on the folder");
        return ERR_UNSUPPORTED;
    }
    for (size_t i = 0; i < COUNT_OF(zip_methods); i++) {
        if (zip_methods[i].number != entry->method)
            continue;
        reader->entry = entry;
        reader->method = &zip_methods[i];
        reader->crc = 0;
        int rc = zip_entry_locate(entry, catalog->input, &reader->window, &reader->at, err);
        reader->end = reader->at + entry->packed_bytes;
        return rc;
    }
    error_record(err, ERR_UNSUPPORTED, 0, "%s: the member %s uses the unsupported method %u", name,
                 entry->path, entry->method);
    error_hint(err, "unpack it with `unzip` or `7z x`, then run `hpcstage pack` on the folder");
    return ERR_UNSUPPORTED;
}

static int read_entry(const struct catalog *catalog, struct zip_reader *reader,
                      const struct zip_entry *entry, struct member_chunk *chunk, struct error *err)
{
    if ((!chunk->offset && begin_entry(catalog, reader, entry, err)) ||
        reader->method->read(catalog, reader, chunk, err))
        return err->code;
    reader->crc = libdeflate_crc32(reader->crc, chunk->data, chunk->bytes);
    if (chunk->offset + chunk->bytes == entry->size && reader->crc != entry->crc)
        return corrupt(catalog, entry, "fails its CRC check", err);
    return 0;
}

static int read_chunk(struct catalog *catalog, void *reader, struct member_chunk *chunk,
                      struct error *err)
{
    const struct zip_entry *entries = ((struct zip_catalog *)catalog)->directory.entries;
    return read_entry(catalog, reader, &entries[chunk->row->member.position], chunk, err);
}

static void release_reader(void *state)
{
    struct zip_reader *reader = state;
    input_window_free(&reader->window);
    free(reader->inflater);
    free(reader->out);
    member_stream_close(reader->other);
}

/* A symlink's target is its content. */
static int read_target(const struct catalog *catalog, struct zip_reader *reader,
                       const struct zip_entry *entry, char target[PATH_MAX_BYTES],
                       struct error *err)
{
    if (entry->size >= PATH_MAX_BYTES)
        return corrupt(catalog, entry, "is a link to an overlong path", err);
    struct member_chunk chunk = {.bytes = entry->size, .buffer = (uint8_t *)target};
    chunk.data = chunk.buffer;
    int rc = read_entry(catalog, reader, entry, &chunk, err);
    if (!rc) {
        memmove(target, chunk.data, chunk.bytes);
        target[chunk.bytes] = '\0';
    }
    return rc;
}

static int list(struct catalog *catalog, struct member_table *table, struct error *err)
{
    struct zip_directory *directory = &((struct zip_catalog *)catalog)->directory;
    struct zip_reader reader = {0};
    struct name_decoder names = {catalog->settings};
    char target[PATH_MAX_BYTES];
    int rc = zip_directory_load(catalog->input, directory, err);
    for (size_t i = 0; i < directory->count && !rc; i++) {
        const struct zip_entry *entry = &directory->entries[i];
        struct member member = {
            .target = entry->type == MEMBER_SYMLINK ? target : NULL,
            .size = entry->type == MEMBER_FILE ? entry->size : 0,
            .position = i,
            .mtime_s = zip_entry_mtime_s(directory, entry),
            .mode = entry->mode,
            .type = entry->type,
        };
        rc = name_decode(&names, entry->path, entry->is_utf8, entry->from_windows, &member.path,
                         err);
        /* Only now is a final backslash known to be one. */
        if (!rc && member.type == MEMBER_FILE && text_ends_with(member.path, "/"))
            member = (struct member){member.path, .mtime_s = member.mtime_s, 0755, MEMBER_DIR};
        if (!rc && member.target)
            rc = read_target(catalog, &reader, entry, target, err);
        if (!rc)
            rc = member_table_add(table, &member, NULL, err);
    }
    name_decoder_free(&names);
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
