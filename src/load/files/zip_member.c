#include "load/files/zip_member.h"

#include "base/text.h"

#include <libdeflate.h>
#include <stdio.h>
#include <string.h>

#define METHOD_DEFLATED 8
#define MAX_DEFLATE_RATIO 1032
#define USUAL_HEADER_BYTES 512
#define MAX_SINGLE_READ_BYTES (1 << 20)

void zip_member_reader_free(struct zip_member_reader *reader)
{
    input_window_free(&reader->window);
    libdeflate_free_decompressor(reader->inflater);
}

int zip_member_check(const struct zip_entry *entry, struct error *err)
{
    if (entry->encrypted) {
        error_record(err, ERR_UNSUPPORTED, 0, "it is encrypted");
        return error_hint(err, "unpack the zip with its password");
    }
    if (entry->method != ZIP_METHOD_STORED && entry->method != METHOD_DEFLATED) {
        error_record(err, ERR_UNSUPPORTED, 0,
                     "it has the zip method %u, and only stored and deflated members are read in "
                     "place",
                     entry->method);
        return error_hint(err, "convert the zip with hpcstage pack");
    }
    if (entry->size / MAX_DEFLATE_RATIO > entry->packed_bytes)
        return error_set(err, ERR_DAMAGED, "the zip's directory gives it an impossible size");
    return 0;
}

int zip_member_read(struct zip_member_reader *reader, const struct input *zip,
                    const struct zip_entry *entry, void *out, struct error *err)
{
    /* One read brings the header and the content. What the window holds may be another zip's. */
    struct input_window *window = &reader->window;
    window->held.len = 0;
    window->read_bytes = USUAL_HEADER_BYTES + MIN_OF(entry->packed_bytes, MAX_SINGLE_READ_BYTES);
    const uint8_t *packed;
    uint64_t at;
    if (zip_entry_locate(entry, zip, window, &at, err) ||
        input_window_view(window, zip, at, entry->packed_bytes, &packed, err))
        return err->code;

    if (entry->method == ZIP_METHOD_STORED)
        memcpy(out, packed, entry->size);
    else if (!reader->inflater && !(reader->inflater = libdeflate_alloc_decompressor()))
        return error_set(err, ERR_NOMEM, "decompressing it");
    else if (libdeflate_deflate_decompress(reader->inflater, packed, entry->packed_bytes, out,
                                           entry->size, NULL))
        return error_set(err, ERR_DAMAGED, "it cannot be decompressed");
    if (libdeflate_crc32(0, out, entry->size) != entry->crc)
        return error_set(err, ERR_DAMAGED, "it fails its CRC check");
    return 0;
}

int zip_member_find_array(const struct zip_directory *directory, const char *name,
                          const struct zip_entry **out, struct error *err)
{
    for (size_t i = directory->count; name && i-- > 0;) {
        const char *path = (*out = &directory->entries[i])->path;
        if (text_starts_with(path, name) &&
            (!path[strlen(name)] || !strcmp(path + strlen(name), ".npy")))
            return zip_member_check(*out, err);
    }

    char names[200] = "";
    for (size_t i = 0, len = 0; i < directory->count && len < sizeof names; i++) {
        const char *path = directory->entries[i].path;
        len += snprintf(names + len, sizeof names - len, "%s%.*s", i ? ", " : "",
                        (int)strlen(path) - 4 * text_ends_with(path, ".npy"), path);
    }
    if (name)
        error_record(err, ERR_DAMAGED, 0, "it has no array '%s'", name);
    else
        error_record(err, ERR_USAGE, 0, "it holds arrays by name");
    return error_hint(err, "give a field the `member` to read, of: %s", names);
}
