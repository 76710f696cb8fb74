/* Growing memory: a byte buffer that also encodes, and arrays. Integers are little-endian. */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))

/* Zero-initialise it. Once an allocation fails, `failed` stays set and puts do nothing, so one
 * check after the last put is enough. */
struct buf {
    uint8_t *data;
    size_t len, cap;
    bool failed;
};

void buf_free(struct buf *buf);
/* Empties the buffer and clears `failed`, keeping its memory. */
void buf_clear(struct buf *buf);
/* Room for `bytes` more at the returned address, or NULL. The caller adds what it used to `len`. */
uint8_t *buf_reserve(struct buf *buf, size_t bytes);
/* The contents, with a NUL after them that `len` does not count. NULL if the buffer has failed. */
char *buf_text(struct buf *buf);

void buf_put(struct buf *buf, const void *data, size_t bytes);
void buf_put_zeros(struct buf *buf, size_t bytes);
void buf_put_u8(struct buf *buf, uint8_t value);
void buf_put_u16(struct buf *buf, uint16_t value);
void buf_put_u32(struct buf *buf, uint32_t value);
void buf_put_u64(struct buf *buf, uint64_t value);
void buf_put_varint(struct buf *buf, uint64_t value); /* LEB128 */
void buf_put_svarint(struct buf *buf, int64_t value); /* zigzag, then LEB128 */
/* A varint length, the text and its NUL: what cursor_string reads. */
void buf_put_string(struct buf *buf, const char *text);
/* Text alone, without length or NUL. */
void buf_puts(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2);
void buf_vprintf(struct buf *buf, const char *format, va_list args);

/* Returns `items`, moved if need be, with room for `need` of them; `*cap` counts items.
 * Returns NULL when memory runs out, and `items` then stays valid. */
void *array_grow(void *items, size_t *cap, size_t need, size_t item_bytes);
