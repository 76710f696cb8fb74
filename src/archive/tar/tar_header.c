#include "archive/tar/tar_header.h"

#include <string.h>

enum {
    NAME_BYTES = sizeof((struct tar_header *)0)->name
};

uint64_t tar_padded(uint64_t bytes)
{
    return (bytes + TAR_BLOCK_BYTES - 1) / TAR_BLOCK_BYTES * TAR_BLOCK_BYTES;
}

unsigned tar_checksum(const struct tar_header *header)
{
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof *header; i++)
        sum += ((const uint8_t *)header)[i];
    for (size_t i = 0; i < sizeof header->checksum; i++)
        sum += (unsigned)(' ' - (uint8_t)header->checksum[i]);
    return sum;
}

/* Octal with a NUL where it fits; else GNU's base-256, big-endian two's complement. */
static void put_number(char *field, size_t width, int64_t value)
{
    uint64_t bits = (uint64_t)value;
    if (value >= 0 && !(bits >> 3 * (width - 1))) {
        for (size_t i = width - 1; i--; bits >>= 3)
            field[i] = (char)('0' + (bits & 7));
        return;
    }
    memset(field, value < 0 ? 0xFF : 0, width);
    for (size_t i = 1; i <= sizeof bits; i++, bits >>= 8)
        field[width - i] = (char)bits;
    field[0] = (char)(field[0] | 0x80);
}

static void finish(struct tar_header *header, char type, unsigned mode, uint64_t size,
                   int64_t mtime_s)
{
    put_number(header->mode, sizeof header->mode, mode);
    put_number(header->uid, sizeof header->uid, 0);
    put_number(header->gid, sizeof header->gid, 0);
    put_number(header->size, sizeof header->size, (int64_t)size);
    put_number(header->mtime, sizeof header->mtime, mtime_s);
    header->type = type;
    memcpy(header->magic, "ustar  ", sizeof header->magic);
    put_number(header->checksum, sizeof header->checksum - 1, tar_checksum(header));
    header->checksum[sizeof header->checksum - 1] = ' ';
}

/* A name or a link target as tar spells it: a folder's name ends with a slash. */
struct tar_name {
    const char *text;
    size_t text_len, len;
};

static struct tar_name spell(const char *text, bool slash)
{
    size_t len = text ? strlen(text) : 0;
    return (struct tar_name){text ? text : "", len, len + slash};
}

static void put_spelling(char *out, size_t room, struct tar_name name)
{
    memcpy(out, name.text, name.text_len < room ? name.text_len : room);
    if (name.len > name.text_len && name.text_len < room)
        out[name.text_len] = '/';
}

static size_t long_name_bytes(struct tar_name name)
{
    return name.len > NAME_BYTES ? TAR_BLOCK_BYTES + tar_padded(name.len + 1) : 0;
}

static uint8_t *put_long_name(uint8_t *out, char type, struct tar_name name)
{
    if (name.len > NAME_BYTES) {
        struct tar_header *header = (struct tar_header *)out;
        put_spelling(header->name, NAME_BYTES, spell("././@LongLink", false));
        finish(header, type, 0644, name.len + 1, 0);
        put_spelling((char *)(header + 1), name.len, name);
    }
    return out + long_name_bytes(name);
}

size_t tar_header_bytes(const struct member *member)
{
    return long_name_bytes(spell(member->target, false)) +
           long_name_bytes(spell(member->path, member->type == MEMBER_DIR)) + TAR_BLOCK_BYTES;
}

void tar_header_write(const struct member *member, uint8_t *out)
{
    static const char types[] = {
        [MEMBER_FILE] = '0', [MEMBER_HARDLINK] = '1', [MEMBER_SYMLINK] = '2', [MEMBER_DIR] = '5'};
    struct tar_name name = spell(member->path, member->type == MEMBER_DIR);
    struct tar_name target = spell(member->target, false);

    memset(out, 0, long_name_bytes(target) + long_name_bytes(name) + TAR_BLOCK_BYTES);
    out = put_long_name(out, 'K', target);
    out = put_long_name(out, 'L', name);
    struct tar_header *header = (struct tar_header *)out;
    put_spelling(header->name, NAME_BYTES, name);
    put_spelling(header->target, NAME_BYTES, target);
    finish(header, types[member->type], member->mode,
           member->type == MEMBER_FILE ? member->size : 0, member->mtime_s);
}
