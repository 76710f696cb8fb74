#include "source/indexed/rar_directory.h"

#include "archive/input_window.h"
#include "archive/read_settings.h"
#include "base/cursor.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MAGIC_BYTES = sizeof RAR_MAGIC - 1,
    LEAST_BLOCK_BYTES = 7,
    HEADER_LIMIT_BYTES = 2 << 20,
    READ_BYTES = 16 << 10,
};

/* What both versions say in a block. */
struct rar_block {
    enum {
        BLOCK_OTHER,
        BLOCK_MAIN,
        BLOCK_FILE,
        BLOCK_END,
        BLOCK_ENCRYPTED
    } type;
    uint64_t data_bytes;
    bool goes_back, goes_on; /* the file or archive is in the volume before, or after, too */
    bool has_number;
    uint64_t volume_number;
    struct rar_entry entry;
    bool malformed;
};

struct rar_parser {
    const struct input *input;
    struct input_window window;
    struct rar_directory *out;
    uint64_t at, volume;
    bool in_file; /* the last entry goes on in the next volume */
    struct buf name, target;
    uint8_t blake2[BLAKE2SP_BYTES];
};

static int damaged(const struct rar_parser *parser, const char *what, struct error *err)
{
    return archive_damaged(err, parser->input->name, "%s at byte %llu", what,
                           (unsigned long long)parser->at);
}

static int view(struct rar_parser *parser, uint64_t bytes, struct cursor *out, struct error *err)
{
    const uint8_t *data;
    if (bytes > parser->input->bytes - parser->at)
        return archive_damaged(err, parser->input->name, "it is cut short, without RAR's end");
    int rc = input_window_view(&parser->window, parser->input, parser->at, bytes, &data, err);
    if (!rc)
        *out = cursor_over(data, bytes);
    return rc;
}

static struct cursor take_field(struct cursor *in, uint64_t bytes)
{
    const uint8_t *data = cursor_bytes(in, bytes);
    return cursor_over(data, data ? bytes : 0);
}

static void take_text(struct cursor *in, uint64_t bytes, struct buf *out)
{
    struct cursor text = take_field(in, bytes);
    if (!text.left || memchr(text.at, '\0', text.left))
        in->failed = true;
    else
        buf_put(out, text.at, text.left);
}

static void apply_attributes(struct rar_entry *entry, uint64_t attributes, bool is_dir)
{
    mode_t mode = entry->from_windows ? (is_dir ? 0755 : 0644) : (mode_t)attributes;
    entry->member.mode = mode & 07777;
    entry->member.type = is_dir ? MEMBER_DIR : S_ISLNK(mode) ? MEMBER_SYMLINK : MEMBER_FILE;
}

/* ---- RAR 5 ---- */

/* Not cursor_varint: RAR pads numbers that it fills in later. */
static uint64_t take_number(struct cursor *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(in);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (!(byte & 0x80))
            return value;
    }
    in->failed = true;
    return 0;
}

static void parse_link5(struct rar_parser *parser, struct cursor *in, struct rar_entry *entry)
{
    /* 1 to 3 are symlinks and junctions, 4 is a hard link, and 5 a copy. */
    uint64_t kind = take_number(in);
    take_number(in);
    take_text(in, take_number(in), &parser->target);
    in->failed |= !kind || kind > 5;
    entry->member.type = kind < 4 ? MEMBER_SYMLINK : MEMBER_HARDLINK;
}

static bool parse_extra5(struct rar_parser *parser, struct cursor in, struct rar_entry *entry)
{
    enum {
        ENCRYPTION = 1,
        HASH,
        TIMES,
        OLD_VERSION,
        LINK
    };
    uint64_t type = take_number(&in), flags = type == TIMES ? take_number(&in) : 0;
    if (type == ENCRYPTION) {
        entry->unsupported = "is encrypted";
    } else if (type == HASH && !take_number(&in) && in.left >= BLAKE2SP_BYTES) {
        entry->blake2 = memcpy(parser->blake2, in.at, BLAKE2SP_BYTES);
    } else if (type == TIMES && flags & 2) {
        /* Unix's seconds, or steps of 100 ns since 1601. */
        entry->member.mtime_s =
            flags & 1 ? cursor_u32(&in) : (int64_t)(cursor_u64(&in) / 10000000) - 11644473600;
    } else if (type == OLD_VERSION) {
        entry->is_old_version = true;
    } else if (type == LINK) {
        parse_link5(parser, &in, entry);
    }
    return !in.failed;
}

static void parse_file5(struct rar_parser *parser, struct cursor *in, uint64_t extra_bytes,
                        struct rar_entry *entry)
{
    enum {
        FOLDER = 1,
        HAS_TIME = 2,
        HAS_CRC = 4,
        NO_SIZE = 8
    };
    uint64_t flags = take_number(in);
    entry->member.size = take_number(in);
    uint64_t attributes = take_number(in);
    entry->member.mtime_s = flags & HAS_TIME ? cursor_u32(in) : 0;
    entry->crc = (entry->has_crc = flags & HAS_CRC) ? cursor_u32(in) : 0;
    uint64_t packing = take_number(in);
    entry->solid = packing & 0x40;
    entry->method = packing >> 7 & 7;
    entry->window_log = packing >> 10 & 15;
    entry->from_windows = !take_number(in);
    entry->is_utf8 = true;
    take_text(in, take_number(in), &parser->name);
    apply_attributes(entry, attributes, flags & FOLDER);
    if (entry->method && packing & 0x3F)
        entry->unsupported = "has RAR 7's compression";
    if (flags & NO_SIZE) {
        entry->unsupported = "does not tell its size";
        entry->member.size = 1; /* so that it is read, and refused */
    }

    cursor_bytes(in, in->left - extra_bytes);
    while (in->left && !in->failed) {
        struct cursor field = take_field(in, take_number(in));
        in->failed |= !parse_extra5(parser, field, entry);
    }
}

static int read_block5(struct rar_parser *parser, struct rar_block *block, struct error *err)
{
    enum {
        MAIN = 1,
        FILE5,
        SERVICE,
        ENCRYPTION,
        END
    };
    struct cursor in;
    int rc = view(parser, LEAST_BLOCK_BYTES, &in, err);
    if (rc)
        return rc;
    uint32_t crc = cursor_u32(&in);
    uint64_t bytes = take_number(&in) + LEAST_BLOCK_BYTES - in.left;
    if (in.failed || bytes > HEADER_LIMIT_BYTES)
        return damaged(parser, "a bad RAR header", err);
    if ((rc = view(parser, bytes, &in, err)))
        return rc;
    cursor_u32(&in);
    if (libdeflate_crc32(0, in.at, in.left) != crc)
        return damaged(parser, "a RAR header that fails its CRC check", err);

    take_number(&in);
    uint64_t type = take_number(&in), flags = take_number(&in);
    uint64_t extra_bytes = flags & 1 ? take_number(&in) : 0;
    block->data_bytes = flags & 2 ? take_number(&in) : 0;
    if (type == MAIN) {
        block->volume_number = take_number(&in) & 2 ? take_number(&in) : 0;
        block->goes_back = block->volume_number;
        block->has_number = true;
        block->type = BLOCK_MAIN;
    } else if (type == FILE5) {
        parse_file5(parser, &in, extra_bytes, &block->entry);
        block->goes_back = flags & 8;
        block->goes_on = flags & 16;
        block->type = BLOCK_FILE;
    } else if (type == END) {
        block->goes_on = take_number(&in) & 1;
        block->type = BLOCK_END;
    } else if (type == ENCRYPTION) {
        block->type = BLOCK_ENCRYPTED;
    }
    block->malformed = in.failed;
    parser->at += bytes;
    return 0;
}

/* ---- RAR 4 ---- */

/* `*high` holds the first half of a surrogate pair until the second comes. */
static void put_utf16(struct buf *out, uint32_t unit, uint32_t *high)
{
    uint32_t point =
        *high && unit >> 10 == 0x37 ? 0x10000 + (*high % 1024 << 10) + unit % 1024 : unit;
    if ((*high = unit >> 10 == 0x36 ? unit : 0))
        return;
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buf_put_u8(out, (uint8_t)((more ? 0xFF80 >> more : 0) | point >> 6 * more));
    while (more--)
        buf_put_u8(out, 0x80 | (point >> 6 * more & 0x3F));
}

/* After the name in a code page and a NUL comes its UTF-16, with two bits to say how each unit is
 * packed: as a byte, as a byte under the usual high one, in full, or as a run of the first name. */
static bool unpack_name4(struct cursor plain, struct cursor in, struct buf *out)
{
    uint32_t page = (uint32_t)cursor_u8(&in) << 8, high = 0, kinds = 0;
    for (size_t units = 0, turn = 0; in.left && !in.failed; turn++) {
        kinds = turn % 4 ? kinds << 2 : cursor_u8(&in);
        uint32_t kind = kinds >> 6 & 3, value = kind == 2 ? cursor_u16(&in) : cursor_u8(&in);
        if (kind < 3) {
            put_utf16(out, kind == 1 ? page | value : value, &high);
            units++;
            continue;
        }
        uint8_t shift = value & 0x80 ? cursor_u8(&in) : 0;
        for (size_t end = units + (value & 0x7F) + 2; units < end; units++) {
            if (units >= plain.left)
                return false;
            put_utf16(out, (value & 0x80 ? page : 0) | (uint8_t)(plain.at[units] + shift), &high);
        }
    }
    return !in.failed && out->len && !memchr(out->data, '\0', out->len);
}

static int64_t dos_time_s(uint32_t stamp)
{
    return mktime(&(struct tm){.tm_year = 80 + (int)(stamp >> 25),
                               .tm_mon = (int)(stamp >> 21 & 15) - 1,
                               .tm_mday = (int)(stamp >> 16 & 31),
                               .tm_hour = (int)(stamp >> 11 & 31),
                               .tm_min = (int)(stamp >> 5 & 63),
                               .tm_sec = (int)(stamp & 31) * 2,
                               .tm_isdst = -1});
}

static void parse_file4(struct rar_parser *parser, struct cursor *in, unsigned flags,
                        struct rar_block *block)
{
    enum {
        ENCRYPTED = 4,
        SOLID = 0x10,
        FOLDER = 0xE0,
        LARGE = 0x100,
        UNICODE = 0x200,
        OLD_VERSION = 0x800
    };
    struct rar_entry *entry = &block->entry;
    entry->member.size = cursor_u32(in);
    entry->from_windows = cursor_u8(in) < 3;
    entry->crc = cursor_u32(in);
    entry->has_crc = true;
    entry->member.mtime_s = dos_time_s(cursor_u32(in));
    unsigned needed_version = cursor_u8(in);
    entry->method = (uint8_t)(cursor_u8(in) - '0');
    size_t name_bytes = cursor_u16(in);
    apply_attributes(entry, cursor_u32(in), (flags & FOLDER) == FOLDER);
    if (flags & LARGE) {
        block->data_bytes |= (uint64_t)cursor_u32(in) << 32;
        entry->member.size |= (uint64_t)cursor_u32(in) << 32;
    }

    struct cursor name = take_field(in, name_bytes);
    size_t len = name.left ? strnlen((const char *)name.at, name.left) : 0;
    if ((entry->is_utf8 = flags & UNICODE) && len < name.left)
        in->failed |=
            !unpack_name4(cursor_over(name.at, len),
                          cursor_over(name.at + len + 1, name.left - len - 1), &parser->name);
    else
        take_text(&name, name.left, &parser->name);
    in->failed |= name.failed;

    block->goes_back = flags & 1;
    block->goes_on = flags & 2;
    entry->is_old_version = flags & OLD_VERSION;
    if (flags & ENCRYPTED)
        entry->unsupported = "is encrypted";
    else if (entry->method && flags & SOLID)
        entry->unsupported = "has RAR 4's solid compression";
    else if (entry->method && needed_version < 29)
        entry->unsupported = "has the compression of RAR 2 or before";
}

static int read_block4(struct rar_parser *parser, struct rar_block *block, struct error *err)
{
    enum {
        MAIN = 0x73,
        FILE4,
        SERVICE = 0x7A,
        END
    };
    struct cursor in;
    int rc = view(parser, LEAST_BLOCK_BYTES, &in, err);
    if (rc)
        return rc;
    unsigned crc = cursor_u16(&in), type = cursor_u8(&in), flags = cursor_u16(&in);
    size_t bytes = cursor_u16(&in);
    if (bytes < LEAST_BLOCK_BYTES)
        return damaged(parser, "a bad RAR header", err);
    if ((rc = view(parser, bytes, &in, err)))
        return rc;
    if ((uint16_t)libdeflate_crc32(0, in.at + 2, bytes - 2) != crc)
        return damaged(parser, "a RAR header that fails its CRC check", err);

    cursor_bytes(&in, LEAST_BLOCK_BYTES);
    if (flags & 0x8000 || type == FILE4 || type == SERVICE)
        block->data_bytes = cursor_u32(&in);
    if (type == MAIN) {
        block->goes_back = (flags & 0x101) == 1; /* a volume, and not the first */
        block->type = flags & 0x80 ? BLOCK_ENCRYPTED : BLOCK_MAIN;
    } else if (type == FILE4 || type == SERVICE) {
        parse_file4(parser, &in, flags, block);
        block->type = type == FILE4 ? BLOCK_FILE : BLOCK_OTHER;
    } else if (type == END) {
        cursor_bytes(&in, flags & 2 ? 4 : 0);
        block->volume_number = (block->has_number = flags & 8) ? cursor_u16(&in) : 0;
        block->goes_on = flags & 1;
        block->type = BLOCK_END;
    }
    block->malformed = in.failed;
    parser->at += bytes;
    return 0;
}

/* ---- Both ---- */

static int read_block(struct rar_parser *parser, struct rar_block *block, struct error *err)
{
    *block = (struct rar_block){0};
    buf_clear(&parser->name);
    buf_clear(&parser->target);
    int rc = (parser->out->version == 5 ? read_block5 : read_block4)(parser, block, err);
    if (!rc && (!buf_text(&parser->name) || !buf_text(&parser->target)))
        return error_set(err, ERR_NOMEM, "listing %s", parser->input->name);
    return rc || !block->malformed ? rc : damaged(parser, "a bad RAR header", err);
}

static int volume_missing(const struct rar_parser *parser, struct error *err)
{
    error_record(err, ERR_DAMAGED, 0, "%s is a RAR whose volume number %llu is missing",
                 parser->input->name, (unsigned long long)parser->volume + 1);
    error_hint(err, "put all the volumes in one folder, under the names that they were given");
    return ERR_DAMAGED;
}

/* Zeros may pad the volume before. */
static int read_signature(struct rar_parser *parser, struct error *err)
{
    struct cursor in;
    int rc;
    for (;; parser->at++) {
        if (parser->volume && parser->at == parser->input->bytes)
            return volume_missing(parser, err);
        if ((rc = view(parser, 1, &in, err)) || *in.at)
            break;
    }
    if (rc || (rc = view(parser, MAGIC_BYTES + 2, &in, err)))
        return rc;
    int version = 4 + in.at[MAGIC_BYTES];
    if (memcmp(in.at, RAR_MAGIC, MAGIC_BYTES) || version > 5 ||
        (parser->volume && version != parser->out->version))
        return damaged(parser, "no RAR 4 or RAR 5 starts", err);
    parser->out->version = version;
    parser->at += MAGIC_BYTES + (version == 5 ? 2 : 1);
    return 0;
}

static bool add_entry(struct rar_parser *parser, const struct rar_entry *parsed)
{
    struct rar_directory *out = parser->out;
    struct rar_entry *entries =
        array_grow(out->entries, &out->cap, out->count + 1, sizeof *entries);
    if (!entries)
        return false;
    out->entries = entries;
    struct rar_entry *entry = &entries[out->count++];
    *entry = *parsed;
    entry->first_extent = out->extent_count;
    return (entry->member.path = arena_strdup(&out->strings, buf_text(&parser->name))) &&
           (!parser->target.len ||
            (entry->member.target = arena_strdup(&out->strings, buf_text(&parser->target))));
}

static int add_extent(struct rar_parser *parser, const struct rar_block *block, struct error *err)
{
    struct rar_directory *out = parser->out;
    if (block->goes_back != parser->in_file ||
        (block->goes_back &&
         strcmp(out->entries[out->count - 1].member.path, buf_text(&parser->name))))
        return volume_missing(parser, err);
    struct rar_extent *extents =
        array_grow(out->extents, &out->extent_cap, out->extent_count + 1, sizeof *extents);
    if (extents)
        out->extents = extents;
    uint8_t *blake2 = block->entry.blake2 ? arena_alloc(&out->strings, BLAKE2SP_BYTES) : NULL;
    if (!extents || (block->entry.blake2 && !blake2) ||
        (!block->goes_back && !add_entry(parser, &block->entry)))
        return error_set(err, ERR_NOMEM, "listing %s", parser->input->name);

    /* The last header has the checksum of the whole file. */
    struct rar_entry *entry = &out->entries[out->count - 1];
    entry->crc = block->entry.crc;
    entry->has_crc = block->entry.has_crc;
    entry->blake2 = blake2 ? memcpy(blake2, block->entry.blake2, BLAKE2SP_BYTES) : NULL;
    entry->packed_bytes += block->data_bytes;
    entry->extent_count++;
    extents[out->extent_count++] = (struct rar_extent){parser->at, block->data_bytes};
    parser->in_file = block->goes_on;
    return 0;
}

static int read_volume(struct rar_parser *parser, bool *goes_on, struct error *err)
{
    struct rar_block block = {0};
    int rc = read_signature(parser, err);
    while (!rc && block.type != BLOCK_END && !(rc = read_block(parser, &block, err))) {
        if (block.type == BLOCK_ENCRYPTED) {
            error_record(err, ERR_UNSUPPORTED, 0, "%s is encrypted", parser->input->name);
            return error_hint(
                err, "unpack it with its password, then run `hpcstage pack` on the folder");
        }
        if ((block.has_number && block.volume_number != parser->volume) ||
            (block.type == BLOCK_MAIN && block.goes_back && !parser->volume))
            return volume_missing(parser, err);
        if (block.data_bytes > parser->input->bytes - parser->at)
            return archive_damaged(err, parser->input->name, "it is cut short inside %s",
                                   buf_text(&parser->name));
        if (block.type == BLOCK_FILE)
            rc = add_extent(parser, &block, err);
        parser->at += block.data_bytes;
    }
    *goes_on = block.goes_on || parser->in_file;
    return rc;
}

static void parser_free(struct rar_parser *parser)
{
    input_window_free(&parser->window);
    buf_free(&parser->name);
    buf_free(&parser->target);
}

int rar_directory_load(const struct input *input, struct rar_directory *out, struct error *err)
{
    struct rar_parser parser = {input, {.read_bytes = READ_BYTES}, out};
    int rc = 0;
    for (bool goes_on = true; !rc && goes_on; parser.volume++)
        rc = read_volume(&parser, &goes_on, err);
    parser_free(&parser);
    return rc;
}

void rar_directory_free(struct rar_directory *directory)
{
    free(directory->entries);
    free(directory->extents);
    arena_free(&directory->strings);
    *directory = (struct rar_directory){0};
}

bool rar_is_later_volume(const struct input *input)
{
    struct rar_parser parser = {input, {.read_bytes = READ_BYTES}, &(struct rar_directory){0}};
    struct rar_block block;
    struct error ignored;
    bool later = !read_signature(&parser, &ignored) && !read_block(&parser, &block, &ignored) &&
                 block.type == BLOCK_MAIN && block.goes_back;
    parser_free(&parser);
    return later;
}
