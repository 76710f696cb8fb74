#include "load/tensor/zip.h"

#include <libdeflate.h>
#include <string.h>

enum {
    LOCAL_MAGIC = 0x04034b50,
    ENTRY_MAGIC = 0x02014b50,
    END_MAGIC = 0x06054b50,
    END64_MAGIC = 0x06064b50,
    LOCATOR_MAGIC = 0x07064b50,
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    EXTRA_ZIP64 = 1,
};

struct zip_entry {
    struct cursor name;
    uint16_t method;
    uint32_t crc;
    uint64_t bytes, header_offset;
};

static int damaged(struct error *err)
{
    return error_set(err, ERR_DAMAGED, "the .pt file is cut short or damaged");
}

static struct cursor from_offset(struct cursor file, uint64_t offset)
{
    cursor_bytes(&file, offset);
    return file;
}

static struct cursor take(struct cursor *from, uint64_t bytes)
{
    const uint8_t *at = cursor_bytes(from, bytes);
    return from->failed ? (struct cursor){.failed = true} : cursor_over(at, bytes);
}

/* Archives over 4 GiB give the directory's place in a second end record, before the first. */
static void read_end64(struct cursor file, uint64_t *bytes, uint64_t *offset)
{
    struct cursor locator = from_offset(file, file.left - END_BYTES - LOCATOR_BYTES);
    if (cursor_u32(&locator) != LOCATOR_MAGIC)
        return;
    cursor_u32(&locator); /* the disk */
    struct cursor end = from_offset(file, cursor_u64(&locator));
    if (cursor_u32(&end) != END64_MAGIC)
        return;
    cursor_bytes(&end, 36); /* its size, versions, disks and counts */
    *bytes = cursor_u64(&end);
    *offset = cursor_u64(&end);
}

int zip_open(struct zip *zip, const void *file, size_t bytes, struct error *err)
{
    if (bytes < END_BYTES + LOCATOR_BYTES)
        return damaged(err);
    zip->file = cursor_over(file, bytes);
    struct cursor end = from_offset(zip->file, bytes - END_BYTES); /* torch writes no comment */
    if (cursor_u32(&end) != END_MAGIC)
        return damaged(err);
    cursor_bytes(&end, 8); /* disks and counts */
    uint64_t directory_bytes = cursor_u32(&end);
    uint64_t offset = cursor_u32(&end);
    read_end64(zip->file, &directory_bytes, &offset);

    struct cursor rest = from_offset(zip->file, offset);
    zip->directory = take(&rest, directory_bytes);
    return rest.failed ? damaged(err) : 0;
}

/* A number that needs over 32 bits is all ones in the entry, and follows in an extra field. */
static void widen(struct cursor extras, struct zip_entry *entry, uint32_t stored_bytes)
{
    while (extras.left && !extras.failed) {
        uint16_t id = cursor_u16(&extras);
        struct cursor field = take(&extras, cursor_u16(&extras));
        if (id != EXTRA_ZIP64)
            continue;
        if (entry->bytes == UINT32_MAX)
            entry->bytes = cursor_u64(&field);
        if (stored_bytes == UINT32_MAX)
            cursor_u64(&field);
        if (entry->header_offset == UINT32_MAX)
            entry->header_offset = cursor_u64(&field);
    }
}

static bool read_entry(struct cursor *directory, struct zip_entry *entry)
{
    uint32_t magic = cursor_u32(directory);
    cursor_bytes(directory, 6); /* versions and flags */
    entry->method = cursor_u16(directory);
    cursor_u32(directory); /* the time */
    entry->crc = cursor_u32(directory);
    uint32_t stored_bytes = cursor_u32(directory);
    entry->bytes = cursor_u32(directory);
    uint16_t name_bytes = cursor_u16(directory);
    uint16_t extra_bytes = cursor_u16(directory);
    uint16_t comment_bytes = cursor_u16(directory);
    cursor_bytes(directory, 8); /* the disk and attributes */
    entry->header_offset = cursor_u32(directory);
    entry->name = take(directory, name_bytes);
    widen(take(directory, extra_bytes), entry, stored_bytes);
    cursor_bytes(directory, comment_bytes);
    return magic == ENTRY_MAGIC && !directory->failed;
}

static bool is_named(const struct zip_entry *entry, const char *name)
{
    size_t length = strlen(name);
    if (entry->name.left <= length)
        return false;
    const uint8_t *slash = entry->name.at + entry->name.left - length - 1;
    return memchr(entry->name.at, '/', entry->name.left) == slash &&
           memcmp(slash + 1, name, length) == 0;
}

static int read_member(const struct zip *zip, const struct zip_entry *entry, struct cursor *out,
                       struct error *err)
{
    if (entry->method != 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "the .pt file is compressed, which torch.save never does");
    struct cursor local = from_offset(zip->file, entry->header_offset);
    uint32_t magic = cursor_u32(&local);
    cursor_bytes(&local, 22); /* what the directory has said already */
    uint32_t name_bytes = cursor_u16(&local);
    cursor_bytes(&local, name_bytes + cursor_u16(&local));
    *out = take(&local, entry->bytes);
    if (magic != LOCAL_MAGIC || local.failed)
        return damaged(err);
    /* torch can be told to leave the CRCs zero. */
    if (entry->crc && libdeflate_crc32(0, out->at, out->left) != entry->crc)
        return error_set(err, ERR_DAMAGED, "the .pt file is damaged (a checksum does not match)");
    return 0;
}

int zip_find(const struct zip *zip, const char *name, struct cursor *out, struct error *err)
{
    *out = (struct cursor){0};
    for (struct cursor directory = zip->directory; directory.left;) {
        struct zip_entry entry;
        if (!read_entry(&directory, &entry))
            return damaged(err);
        if (is_named(&entry, name))
            return read_member(zip, &entry, out, err);
    }
    return 0;
}
