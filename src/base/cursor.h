/* The one bounded reader for outside bytes. It decodes what base/buf.h encodes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A read past the end, or of a malformed value, sets `failed` for good and yields 0, NULL for
 * bytes, or "" for a string. Check `failed` before acting on what was read. */
struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

struct cursor cursor_over(const void *data, size_t bytes);
const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t bytes);
uint8_t cursor_u8(struct cursor *cursor);
uint16_t cursor_u16(struct cursor *cursor);
uint32_t cursor_u32(struct cursor *cursor);
uint64_t cursor_u64(struct cursor *cursor);
uint64_t cursor_varint(struct cursor *cursor);
int64_t cursor_svarint(struct cursor *cursor);
/* Points into the input. A string with a NUL inside is malformed. */
const char *cursor_string(struct cursor *cursor);
/* The start of one of our own files: `magic`, then a version of four bytes, which is returned. */
uint32_t cursor_version(struct cursor *cursor, const char *magic);
/* A varint count of items that take at least `item_bytes` each. More than the rest of the input
 * could hold is malformed, so the count is safe to allocate for. */
size_t cursor_count(struct cursor *cursor, size_t item_bytes);
