#include "load/image/codec/orientation.h"

#include "base/cursor.h"

#include <string.h>

enum {
    TAG_ORIENTATION = 0x112,
    TYPE_SHORT = 3
};
enum {
    MARKER_FIRST_WITH_LENGTH = 0xc0,
    MARKER_SCAN = 0xda,
    MARKER_APP1 = 0xe1
};

static bool skip_prefix(struct cursor *in, const char *prefix, size_t bytes)
{
    return in->left >= bytes && !memcmp(in->at, prefix, bytes) && cursor_bytes(in, bytes);
}

#define SKIP(in, literal) skip_prefix(in, literal, sizeof(literal) - 1)

static uint32_t read_number(struct cursor *in, unsigned bytes, bool big_endian)
{
    uint32_t number = 0;
    for (unsigned i = 0; i < bytes; i++)
        number |= (uint32_t)cursor_u8(in) << 8 * (big_endian ? bytes - 1 - i : i);
    return number;
}

/* Empty if the input ends first. */
static struct cursor read_part(struct cursor *in, uint32_t bytes)
{
    const uint8_t *part = cursor_bytes(in, bytes);
    return cursor_over(part, part ? bytes : 0);
}

/* EXIF is a TIFF header and its directories, of which the first has the orientation. */
static bool exif_turns(struct cursor in)
{
    while (SKIP(&in, "Exif\0\0"))
        ;
    struct cursor header = in;
    bool big_endian = SKIP(&header, "MM");
    if (!big_endian && !SKIP(&header, "II"))
        return false;
    cursor_u16(&header);
    cursor_bytes(&in, read_number(&header, 4, big_endian));

    for (uint32_t count = read_number(&in, 2, big_endian); count && !in.failed; count--) {
        struct cursor entry = read_part(&in, 12);
        if (read_number(&entry, 2, big_endian) != TAG_ORIENTATION)
            continue;
        if (read_number(&entry, 2, big_endian) != TYPE_SHORT ||
            read_number(&entry, 4, big_endian) != 1 || read_number(&entry, 2, big_endian) > 1)
            return true;
    }
    return in.failed;
}

static bool xmp_turns(struct cursor in)
{
    static const char name[] = "tiff:Orientation";
    for (const uint8_t *found; (found = memmem(in.at, in.left, name, sizeof name - 1));) {
        cursor_bytes(&in, found - in.at + sizeof name - 1);
        if ((SKIP(&in, "=\"") || SKIP(&in, ">")) && in.left && *in.at >= '2' && *in.at <= '8')
            return true;
    }
    return false;
}

static bool jpeg_turns(struct cursor in)
{
    while (in.left && !in.failed) {
        /* Decoders pass over stray bytes and padding between segments. */
        if (cursor_u8(&in) != 0xff || !in.left || *in.at == 0xff)
            continue;
        uint8_t marker = cursor_u8(&in);
        if (marker == MARKER_SCAN)
            break;
        if (marker < MARKER_FIRST_WITH_LENGTH || (marker >= 0xd0 && marker < MARKER_SCAN))
            continue;
        uint32_t length = read_number(&in, 2, true);
        struct cursor segment = read_part(&in, length < 2 ? 0 : length - 2);
        if (marker == MARKER_APP1 &&
            (SKIP(&segment, "Exif\0\0") ? exif_turns(segment) : xmp_turns(segment)))
            return true;
    }
    return false;
}

static bool png_text_turns(struct cursor text, bool is_international)
{
    if (SKIP(&text, "XML:com.adobe.xmp\0"))
        return !is_international || !SKIP(&text, "\0") /* compressed */ || xmp_turns(text);
    return SKIP(&text, "exif\0") || SKIP(&text, "Raw profile type exif\0");
}

static bool png_turns(struct cursor in)
{
    while (in.left && !in.failed) {
        uint32_t length = read_number(&in, 4, true);
        struct cursor type = read_part(&in, 4);
        struct cursor chunk = read_part(&in, length);
        cursor_u32(&in); /* the checksum */
        bool is_international = SKIP(&type, "iTXt");
        if (is_international || SKIP(&type, "tEXt") || SKIP(&type, "zTXt")
                ? png_text_turns(chunk, is_international)
                : SKIP(&type, "eXIf") && exif_turns(chunk))
            return true;
    }
    return false;
}

static bool webp_turns(struct cursor in)
{
    while (in.left && !in.failed) {
        struct cursor type = read_part(&in, 4);
        uint32_t length = read_number(&in, 4, false);
        struct cursor chunk = read_part(&in, length);
        cursor_bytes(&in, length % 2);
        if (SKIP(&type, "EXIF") ? exif_turns(chunk) : SKIP(&type, "XMP ") && xmp_turns(chunk))
            return true;
    }
    return false;
}

bool orientation_may_turn(const void *data, size_t bytes)
{
    struct cursor in = cursor_over(data, bytes);
    if (SKIP(&in, "\xff\xd8"))
        return jpeg_turns(in);
    if (SKIP(&in, "\x89PNG\r\n\x1a\n"))
        return png_turns(in);
    return SKIP(&in, "RIFF") && cursor_u32(&in) && SKIP(&in, "WEBP") && webp_turns(in);
}
