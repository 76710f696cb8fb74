#include "base/cursor.h"

#include <string.h>

static uint64_t give_up(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->left = 0;
    return 0;
}

struct cursor cursor_over(const void *data, size_t bytes)
{
    /* An empty buffer may have no memory, and NULL from cursor_bytes has to mean failure. */
    return (struct cursor){.at = data ? data : "", .left = bytes};
}

const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t bytes)
{
    if (cursor->failed || bytes > cursor->left) {
        give_up(cursor);
        return NULL;
    }
    const uint8_t *start = cursor->at;
    cursor->at += bytes;
    cursor->left -= bytes;
    return start;
}

static uint64_t little_endian(struct cursor *cursor, size_t width)
{
    const uint8_t *bytes = cursor_bytes(cursor, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)little_endian(cursor, 1);
}

uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)little_endian(cursor, 2);
}

uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)little_endian(cursor, 4);
}

uint64_t cursor_u64(struct cursor *cursor)
{
    return little_endian(cursor, 8);
}

uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint64_t byte = cursor_u8(cursor);
        if (cursor->failed || (shift == 63 && byte > 1))
            return give_up(cursor);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

int64_t cursor_svarint(struct cursor *cursor)
{
    uint64_t zigzag = cursor_varint(cursor);
    return (int64_t)(zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1);
}

const char *cursor_string(struct cursor *cursor)
{
    size_t len = cursor_count(cursor, 1);
    const char *text = (const char *)cursor_bytes(cursor, (uint64_t)len + 1);
    if (text && memchr(text, '\0', len + 1) == text + len)
        return text;
    give_up(cursor);
    return "";
}

size_t cursor_count(struct cursor *cursor, size_t item_bytes)
{
    uint64_t count = cursor_varint(cursor);
    return count > cursor->left / item_bytes ? give_up(cursor) : count;
}

uint32_t cursor_version(struct cursor *cursor, const char *magic)
{
    const uint8_t *found = cursor_bytes(cursor, strlen(magic));
    if (found && memcmp(found, magic, strlen(magic)))
        cursor->failed = true;
    return cursor_u32(cursor);
}
