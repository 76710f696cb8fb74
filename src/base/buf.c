#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *array_grow(void *items, size_t *cap, size_t need, size_t item_bytes)
{
    if (items && need <= *cap)
        return items;
    size_t most = SIZE_MAX / 2 / item_bytes;
    if (need > most)
        return NULL;
    size_t grown = MIN_OF(most, *cap + *cap / 2 + 16);
    grown = MAX_OF(grown, need);
    void *moved = realloc(items, grown * item_bytes);
    if (moved)
        *cap = grown;
    return moved;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

void buf_clear(struct buf *buf)
{
    buf->len = 0;
    buf->failed = false;
}

uint8_t *buf_reserve(struct buf *buf, size_t bytes)
{
    uint8_t *data = NULL;
    if (!buf->failed && bytes <= SIZE_MAX - buf->len)
        data = array_grow(buf->data, &buf->cap, buf->len + bytes, 1);
    if (!data) {
        buf->failed = true;
        return NULL;
    }
    buf->data = data;
    return data + buf->len;
}

char *buf_text(struct buf *buf)
{
    uint8_t *end = buf_reserve(buf, 1);
    if (!end)
        return NULL;
    *end = '\0';
    return (char *)buf->data;
}

void buf_put(struct buf *buf, const void *data, size_t bytes)
{
    uint8_t *space = bytes ? buf_reserve(buf, bytes) : NULL;
    if (!space)
        return;
    memcpy(space, data, bytes);
    buf->len += bytes;
}

void buf_put_zeros(struct buf *buf, size_t bytes)
{
    uint8_t *space = buf_reserve(buf, bytes);
    if (!space)
        return;
    memset(space, 0, bytes);
    buf->len += bytes;
}

static void put_little_endian(struct buf *buf, uint64_t value, size_t width)
{
    uint8_t bytes[8];
    for (size_t i = 0; i < width; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
    buf_put(buf, bytes, width);
}

void buf_put_u8(struct buf *buf, uint8_t value)
{
    put_little_endian(buf, value, 1);
}

void buf_put_u16(struct buf *buf, uint16_t value)
{
    put_little_endian(buf, value, 2);
}

void buf_put_u32(struct buf *buf, uint32_t value)
{
    put_little_endian(buf, value, 4);
}

void buf_put_u64(struct buf *buf, uint64_t value)
{
    put_little_endian(buf, value, 8);
}

void buf_put_varint(struct buf *buf, uint64_t value)
{
    uint8_t bytes[10];
    size_t len = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[len++] = (uint8_t)(value | 0x80);
    bytes[len++] = (uint8_t)value;
    buf_put(buf, bytes, len);
}

void buf_put_svarint(struct buf *buf, int64_t value)
{
    uint64_t doubled = (uint64_t)value << 1;
    buf_put_varint(buf, value < 0 ? ~doubled : doubled);
}

void buf_put_string(struct buf *buf, const char *text)
{
    size_t len = strlen(text);
    buf_put_varint(buf, len);
    buf_put(buf, text, len + 1);
}

void buf_puts(struct buf *buf, const char *text)
{
    buf_put(buf, text, strlen(text));
}

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
    va_list measured;
    va_copy(measured, args);
    int len = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (len < 0)
        buf->failed = true;
    char *space = (char *)buf_reserve(buf, (size_t)len + 1);
    if (space)
        buf->len += (size_t)vsnprintf(space, (size_t)len + 1, format, args);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_vprintf(buf, format, args);
    va_end(args);
}
