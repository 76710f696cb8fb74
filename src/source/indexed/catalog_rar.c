/* A RAR as a catalog. A member's position is its number in the directory. */
#include "source/indexed/catalog.h"

#include "source/indexed/name_encoding.h"
#include "source/indexed/rar_unpacker.h"

#include <libdeflate.h>
#include <stdio.h>
#include <string.h>

#define UNRAR_REMEDY "unpack it with `unrar x`, then run `hpcstage pack` on the folder"

struct rar_catalog {
    struct catalog base;
    struct rar_directory directory;
};

struct rar_reader {
    struct rar_unpacker unpacker, second;
    struct rar_position position; /* in a stored member */
    uint32_t crc;
    struct blake2sp blake2;
};

static int check_chunk(struct rar_reader *reader, const struct rar_entry *entry,
                       const struct member_chunk *chunk, const char *name, const char *path,
                       struct error *err)
{
    uint8_t hash[BLAKE2SP_BYTES];
    reader->crc = libdeflate_crc32(chunk->offset ? reader->crc : 0, chunk->buffer, chunk->bytes);
    if (entry->blake2 && !chunk->offset)
        blake2sp_begin(&reader->blake2);
    if (entry->blake2)
        blake2sp_add(&reader->blake2, chunk->buffer, chunk->bytes);
    if (chunk->offset + chunk->bytes < entry->member.size)
        return 0;
    if (entry->blake2)
        blake2sp_end(&reader->blake2, hash);
    bool differs = entry->blake2 ? memcmp(hash, entry->blake2, sizeof hash) != 0
                                 : entry->has_crc && reader->crc != entry->crc;
    return differs ? archive_damaged(err, name, "%s fails its checksum", path) : 0;
}

/* `path` is for messages. */
static int read_entry(const struct rar_catalog *self, struct rar_reader *reader, size_t number,
                      const char *path, const struct member_chunk *chunk, struct error *err)
{
    const struct input *input = self->base.input;
    const struct rar_entry *entry = &self->directory.entries[number];
    if (!entry->member.size)
        return 0;
    if (entry->unsupported) {
        error_record(err, ERR_UNSUPPORTED, 0, "%s: the member %s %s", input->name, path,
                     entry->unsupported);
        return error_hint(err, UNRAR_REMEDY);
    }
    if (entry->method ? !entry->packed_bytes : entry->packed_bytes != entry->member.size)
        return archive_damaged(err, input->name, "%s has a bad header", path);
    int rc = 0;
    if (!chunk->offset && entry->method)
        rc = rar_unpacker_begin(&reader->unpacker, self->base.settings, input, &self->directory,
                                number, err);
    else if (!chunk->offset)
        reader->position = (struct rar_position){0};
    if (!rc)
        rc = entry->method ? rar_unpacker_read(&reader->unpacker, chunk->buffer, chunk->bytes, err)
                           : rar_read_packed(input, &self->directory, entry, &reader->position,
                                             chunk->buffer, chunk->bytes, err);
    if (!rc && entry->method && self->directory.version == 4 &&
        !(chunk->offset % RAR4_WINDOW_BYTES))
        rc = rar_unpacker_mend(&reader->unpacker, &reader->second, number, chunk->offset,
                               chunk->buffer, err);
    if (rc)
        return error_prefix(err, "cannot read %s", path);
    /* Not all that libarchive spoils can be mended. */
    if ((rc = check_chunk(reader, entry, chunk, input->name, path, err)) && entry->method &&
        self->directory.version == 4 && entry->member.size > RAR4_WINDOW_BYTES) {
        error_record(err, ERR_DAMAGED, 0,
                     "%s: %s fails its checksum, and may be damaged or misread: libarchive can "
                     "misread RAR 4 members of over 4 MiB",
                     input->name, path);
        error_hint(err, UNRAR_REMEDY);
    }
    return rc;
}

static int read_chunk(struct catalog *catalog, void *reader, struct member_chunk *chunk,
                      struct error *err)
{
    return read_entry((struct rar_catalog *)catalog, reader, chunk->row->member.position,
                      member_row_source_path(chunk->row), chunk, err);
}

static void release_reader(void *reader)
{
    rar_unpacker_close(&((struct rar_reader *)reader)->unpacker);
    rar_unpacker_close(&((struct rar_reader *)reader)->second);
}

/* RAR 5 has a link's target in the header, and RAR 4 as its content. */
static int read_target(const struct rar_catalog *self, size_t number, char target[PATH_MAX_BYTES],
                       struct error *err)
{
    const struct rar_entry *entry = &self->directory.entries[number];
    const struct member *member = &entry->member;
    if ((member->target ? strlen(member->target) : member->size) >= PATH_MAX_BYTES)
        return archive_damaged(err, self->base.input->name, "%s is a link to an overlong path",
                               member->path);
    if (member->target) {
        snprintf(target, PATH_MAX_BYTES, "%s", member->target);
        while (entry->from_windows && (target = strchr(target, '\\')))
            *target = '/';
        return 0;
    }
    struct rar_reader reader = {0};
    struct member_chunk chunk = {.bytes = member->size, .buffer = (uint8_t *)target};
    int rc = read_entry(self, &reader, number, member->path, &chunk, err);
    target[member->size] = '\0';
    release_reader(&reader);
    return rc;
}

static int list(struct catalog *catalog, struct member_table *table, struct error *err)
{
    struct rar_catalog *self = (struct rar_catalog *)catalog;
    struct name_decoder names = {catalog->settings};
    char target[PATH_MAX_BYTES];
    int rc = rar_directory_load(catalog->input, &self->directory, err);
    for (size_t i = 0; i < self->directory.count && !rc; i++) {
        const struct rar_entry *entry = &self->directory.entries[i];
        struct member member = entry->member;
        catalog->one_reader |= entry->solid;
        if (entry->is_old_version)
            continue;
        member.position = i;
        member.size = member.type == MEMBER_FILE ? member.size : 0;
        /* RAR 4 puts backslashes between folders on Unix too. */
        rc = name_decode(&names, member.path, entry->is_utf8,
                         entry->from_windows || self->directory.version == 4, &member.path, err);
        if (!rc && (member.type == MEMBER_SYMLINK || member.type == MEMBER_HARDLINK)) {
            rc = read_target(self, i, target, err);
            member.target = target;
        }
        if (!rc && !(rc = read_settings_check_cancel(catalog->settings, err)))
            rc = member_table_add(table, &member, NULL, err);
    }
    name_decoder_free(&names);
    return rc;
}

static void release(struct catalog *catalog)
{
    rar_directory_free(&((struct rar_catalog *)catalog)->directory);
}

int catalog_open_rar(const struct read_settings *settings, const struct input *input,
                     struct catalog **out, struct error *err)
{
    static const struct catalog_methods methods = {
        list,           sizeof(struct rar_reader), read_chunk,
        release_reader, .release = release,        .sequential = true};
    return catalog_new(&methods, sizeof(struct rar_catalog), settings, input, out, err);
}
