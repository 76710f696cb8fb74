#include "archive/zip/zip_directory.h"

#include "archive/read_settings.h"
#include "base/cursor.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    END_BYTES = 22,
    END_SEARCH_BYTES = END_BYTES + 0xFFFF, /* a comment may follow */
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    RECORD_BYTES = 46,
    LOCAL_HEADER_BYTES = 30,

    EXTRA_ZIP64 = 0x0001,
    EXTRA_NTFS = 0x000A,
    EXTRA_TIMES = 0x5455,
    EXTRA_OLD_UNIX = 0x5855,
    EXTRA_UNICODE_PATH = 0x7075,

    FLAG_ENCRYPTED = 1,
    FLAG_UTF8 = 1 << 11,
    DOS_FOLDER = 0x10,
};

struct zip_parser {
    const struct input *input;
    struct input_window window;
    uint64_t at, end; /* of the directory's records */
    uint64_t start;
    uint64_t shift; /* of every offset, where something was put before the zip */
    bool wraps;     /* offsets have lost their upper bits */
    uint64_t last_end;
    uint64_t count;
    uint64_t last_volume;
};

static int view(struct zip_parser *parser, uint64_t offset, size_t bytes, struct cursor *out,
                struct error *err)
{
    const uint8_t *data = NULL;
    int rc = input_window_view(&parser->window, parser->input, offset, bytes, &data, err);
    *out = cursor_over(data, rc ? 0 : bytes);
    return rc;
}

static int malformed(const struct zip_parser *parser, struct error *err)
{
    return archive_damaged(err, parser->input->name, "its zip directory is malformed");
}

static int find_end_record(struct zip_parser *parser, uint64_t *offset, struct error *err)
{
    size_t bytes = MIN_OF(parser->input->bytes, END_SEARCH_BYTES);
    struct cursor tail;
    int rc = view(parser, parser->input->bytes - bytes, bytes, &tail, err);
    if (rc)
        return rc;
    for (size_t back = END_BYTES; back <= bytes; back++) {
        const uint8_t *record = tail.at + bytes - back;
        size_t comment_bytes = record[20] | record[21] << 8;
        if (!memcmp(record, "PK\5\6", 4) && comment_bytes <= back - END_BYTES) {
            *offset = parser->input->bytes - back;
            return 0;
        }
    }
    return archive_damaged(err, parser->input->name, "it is cut short, without a zip directory");
}

struct extent {
    uint64_t volume, bytes, offset;
};

/* Replaces what the end record says, if a zip64 one stands before it. */
static int read_end64(struct zip_parser *parser, struct extent *extent, struct error *err)
{
    struct cursor in;
    if (parser->end < LOCATOR_BYTES + END64_BYTES)
        return 0;
    uint64_t offset = parser->end - LOCATOR_BYTES - END64_BYTES;
    int rc = view(parser, offset, END64_BYTES + LOCATOR_BYTES, &in, err);
    if (rc || memcmp(in.at + END64_BYTES, "PK\6\7", 4))
        return rc;
    if (memcmp(cursor_bytes(&in, 16), "PK\6\6", 4))
        return malformed(parser, err);
    parser->last_volume = cursor_u32(&in);
    extent->volume = cursor_u32(&in);
    cursor_u64(&in);
    parser->count = cursor_u64(&in);
    extent->bytes = cursor_u64(&in);
    extent->offset = cursor_u64(&in);
    parser->end = offset;
    return 0;
}

/* A zip that starts at the first byte has nothing before it. Where its directory says otherwise,
 * that is most often the directory of a member, such as an .npz, that the file was cut after. */
static int check_shift(struct zip_parser *parser, struct error *err)
{
    uint8_t start[4];
    int rc = input_read(parser->input, 0, start, sizeof start, err);
    if (rc || memcmp(start, "PK\3\4", sizeof start))
        return rc;
    if ((uint32_t)parser->shift)
        return archive_damaged(err, parser->input->name,
                               "it is cut short, or the directory at its end is another zip's");
    /* Finder, among others, has written over 4 GiB without zip64. */
    parser->wraps = true;
    parser->shift = 0;
    return 0;
}

static int read_end(struct zip_parser *parser, struct extent *extent, struct error *err)
{
    struct cursor in;
    int rc = find_end_record(parser, &parser->end, err);
    if (rc || (rc = view(parser, parser->end, END_BYTES, &in, err)))
        return rc;
    cursor_u32(&in);
    parser->last_volume = cursor_u16(&in);
    extent->volume = cursor_u16(&in);
    cursor_u16(&in);
    parser->count = cursor_u16(&in);
    extent->bytes = cursor_u32(&in);
    extent->offset = cursor_u32(&in);
    return read_end64(parser, extent, err);
}

/* In a spanned zip, an offset counts from the start of a volume. */
static bool add_volume_start(const struct zip_parser *parser, uint64_t volume, uint64_t *offset)
{
    if (!parser->last_volume)
        return true;
    if (volume > parser->last_volume || *offset > parser->input->parts[volume].bytes)
        return false;
    *offset += parser->input->parts[volume].start;
    return true;
}

static int locate(struct zip_parser *parser, struct error *err)
{
    struct extent extent;
    int rc = read_end(parser, &extent, err);
    if (rc)
        return rc;
    if (parser->last_volume && parser->last_volume + 1 != parser->input->part_count) {
        error_record(err, ERR_UNSUPPORTED, 0, "%s ends a spanned zip of %llu volumes",
                     parser->input->name, (unsigned long long)parser->last_volume + 1);
        return error_hint(err, "keep them as files of their own, NAME.z01 and on beside NAME.zip");
    }
    if (!add_volume_start(parser, extent.volume, &extent.offset))
        return malformed(parser, err);
    if (extent.bytes > parser->end || extent.offset > parser->end - extent.bytes)
        return malformed(parser, err);
    parser->at = parser->start = parser->end - extent.bytes;
    parser->shift = parser->start - extent.offset;
    if (parser->shift && parser->last_volume)
        return archive_damaged(err, parser->input->name, "one of its volumes is cut short");
    return parser->shift ? check_shift(parser, err) : 0;
}

/* It does not tell the two kinds of slash apart, since some tools mix them. */
static uint32_t hash_name(const uint8_t *name, size_t len)
{
    uint32_t hash = 2166136261u; /* FNV-1a */
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ (name[i] == '\\' ? '/' : name[i])) * 16777619u;
    return hash;
}

static void apply_zip64(struct cursor *field, struct zip_entry *entry)
{
    uint64_t *values[] = {&entry->size, &entry->packed_bytes, &entry->offset};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (*values[i] == UINT32_MAX && field->left >= sizeof(uint64_t))
            *values[i] = cursor_u64(field);
}

/* CRC-32, bit by bit: names are short, and the programs that use this layer share no library
 * that has it. */
static uint32_t name_crc(struct cursor name)
{
    uint32_t crc = UINT32_MAX;
    while (name.left) {
        crc ^= cursor_u8(&name);
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    }
    return ~crc;
}

/* Returns whether a field gave the name in UTF-8. */
static bool apply_extras(struct cursor extras, struct zip_entry *entry, struct cursor *name,
                         uint64_t *volume)
{
    bool renamed = false;
    while (extras.left >= 4) {
        size_t id = cursor_u16(&extras), bytes = cursor_u16(&extras);
        if (bytes > extras.left)
            break;
        struct cursor field = cursor_over(cursor_bytes(&extras, bytes), bytes);
        if (id == EXTRA_ZIP64) {
            apply_zip64(&field, entry);
            if (*volume == UINT16_MAX)
                *volume = cursor_u32(&field);
        } else if ((id == EXTRA_TIMES && bytes >= 5 && cursor_u8(&field) & 1) ||
                   (id == EXTRA_OLD_UNIX && bytes >= 8 && cursor_bytes(&field, 4))) {
            entry->stamp = (int32_t)cursor_u32(&field);
            entry->is_dos_time = false;
        } else if (id == EXTRA_NTFS && bytes >= 32 && cursor_bytes(&field, 8)) {
            /* In steps of 100 ns since 1601. */
            entry->stamp = (int64_t)(cursor_u64(&field) / 10000000) - 11644473600;
            entry->is_dos_time = false;
        } else if (id == EXTRA_UNICODE_PATH && bytes > 5 && cursor_u8(&field) == 1 &&
                   cursor_u32(&field) == name_crc(*name)) {
            *name = field;
            renamed = true;
        }
    }
    return renamed;
}

static bool is_windows(unsigned host)
{
    return host == 0 || host == 6 || host == 10 || host == 11 || host == 14;
}

static void apply_attributes(struct zip_entry *entry, bool windows, uint32_t attributes, bool slash)
{
    mode_t mode = windows ? 0 : (mode_t)(attributes >> 16);
    if (slash || S_ISDIR(mode) || (windows && attributes & DOS_FOLDER && !entry->size))
        entry->type = MEMBER_DIR;
    else
        entry->type = S_ISLNK(mode) ? MEMBER_SYMLINK : MEMBER_FILE;
    entry->mode = mode & 07777;
    if (!(mode & 0777) || (entry->type == MEMBER_DIR && !(mode & S_IXUSR) && !S_ISDIR(mode)))
        entry->mode = entry->type == MEMBER_DIR ? 0755 : 0644;
}

static int parse_record(struct zip_parser *parser, struct zip_entry *entry, struct arena *strings,
                        struct error *err)
{
    struct cursor in;
    int rc = view(parser, parser->at, RECORD_BYTES, &in, err);
    if (rc)
        return rc;
    if (memcmp(cursor_bytes(&in, 4), "PK\1\2", 4))
        return malformed(parser, err);
    bool windows = is_windows(cursor_u32(&in) >> 8 & 0xFF);
    unsigned flags = cursor_u16(&in);
    *entry = (struct zip_entry){.encrypted = flags & FLAG_ENCRYPTED, .method = cursor_u16(&in)};
    entry->stamp = cursor_u32(&in);
    entry->is_dos_time = true;
    entry->crc = cursor_u32(&in);
    entry->packed_bytes = cursor_u32(&in);
    entry->size = cursor_u32(&in);
    size_t name_len = cursor_u16(&in), extra_bytes = cursor_u16(&in),
           comment_bytes = cursor_u16(&in);
    uint64_t volume = cursor_u16(&in);
    cursor_u16(&in);
    uint32_t attributes = cursor_u32(&in);
    entry->offset = cursor_u32(&in);

    if ((rc = view(parser, parser->at + RECORD_BYTES, name_len + extra_bytes, &in, err)))
        return rc;
    parser->at += RECORD_BYTES + name_len + extra_bytes + comment_bytes;
    struct cursor name = cursor_over(cursor_bytes(&in, name_len), name_len);
    entry->name_hash = hash_name(name.at, name.left);
    entry->is_utf8 = apply_extras(in, entry, &name, &volume) || flags & FLAG_UTF8;
    entry->from_windows = windows;
    if (parser->wraps) {
        entry->offset = parser->last_end + (uint32_t)(entry->offset - parser->last_end);
        parser->last_end = entry->offset + entry->packed_bytes;
    }
    if (!name.left || memchr(name.at, '\0', name.left) ||
        !add_volume_start(parser, volume, &entry->offset) ||
        entry->offset > parser->start - parser->shift)
        return malformed(parser, err);
    entry->offset += parser->shift;

    if (!(entry->path = arena_strndup(strings, (const char *)name.at, name.left)))
        return error_set(err, ERR_NOMEM, "listing %s", parser->input->name);
    apply_attributes(entry, windows, attributes, name.at[name.left - 1] == '/');
    return 0;
}

static int compare_offsets(const void *left, const void *right)
{
    const struct zip_entry *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Members that share their bytes are how a small zip fills a disk. */
static int sort_entries(const struct zip_parser *parser, struct zip_directory *directory,
                        struct error *err)
{
    struct zip_entry *entries = directory->entries;
    for (size_t i = 1; i < directory->count; i++) {
        if (entries[i].offset < entries[i - 1].offset) {
            qsort(entries, directory->count, sizeof *entries, compare_offsets);
            break;
        }
    }
    for (size_t i = 0; i < directory->count; i++) {
        uint64_t limit = i + 1 < directory->count ? entries[i + 1].offset : parser->start;
        if (entries[i].packed_bytes >= limit - entries[i].offset)
            return archive_damaged(err, parser->input->name, "%s overlaps what follows it",
                                   entries[i].path);
    }
    return 0;
}

static int parse(struct zip_parser *parser, struct zip_directory *out, struct error *err)
{
    int rc = locate(parser, err);
    while (!rc && parser->at < parser->end) {
        struct zip_entry *entries =
            array_grow(out->entries, &out->cap, out->count + 1, sizeof *entries);
        if (!entries)
            return error_set(err, ERR_NOMEM, "listing %s", parser->input->name);
        out->entries = entries;
        rc = parse_record(parser, &entries[out->count++], &out->strings, err);
    }
    if (rc)
        return rc;
    /* Tools without zip64 let the count wrap round. */
    if (parser->at != parser->end || (uint16_t)parser->count != (uint16_t)out->count)
        return malformed(parser, err);
    return sort_entries(parser, out, err);
}

bool zip_directory_exists(const struct input *input)
{
    struct zip_parser parser = {.input = input};
    struct error ignored;
    bool found = !find_end_record(&parser, &parser.end, &ignored);
    input_window_free(&parser.window);
    return found;
}

uint64_t zip_directory_last_volume(const struct input *input)
{
    struct zip_parser parser = {.input = input};
    struct error ignored;
    int rc = read_end(&parser, &(struct extent){0}, &ignored);
    input_window_free(&parser.window);
    return rc ? 0 : parser.last_volume;
}

int zip_directory_load(const struct input *input, struct zip_directory *out, struct error *err)
{
    struct zip_parser parser = {.input = input};
    int rc = parse(&parser, out, err);
    input_window_free(&parser.window);
    return rc;
}

void zip_directory_free(struct zip_directory *directory)
{
    free(directory->entries);
    arena_free(&directory->strings);
    *directory = (struct zip_directory){0};
}

/* DOS times are local, with the date above the time. */
int64_t zip_entry_mtime_s(struct zip_directory *directory, const struct zip_entry *entry)
{
    if (!entry->is_dos_time)
        return entry->stamp;
    uint32_t stamp = (uint32_t)entry->stamp;
    if (stamp >> 11 != directory->hour || !directory->hour_s) {
        struct tm time = {
            .tm_year = 80 + (int)(stamp >> 25),
            .tm_mon = (int)(stamp >> 21 & 15) - 1,
            .tm_mday = (int)(stamp >> 16 & 31),
            .tm_hour = (int)(stamp >> 11 & 31),
            .tm_isdst = -1,
        };
        directory->hour = stamp >> 11;
        directory->hour_s = mktime(&time);
    }
    return directory->hour_s + (stamp >> 5 & 63) * 60 + (stamp & 31) * 2;
}

int zip_entry_locate(const struct zip_entry *entry, const struct input *input,
                     struct input_window *window, uint64_t *out, struct error *err)
{
    const uint8_t *data;
    if (input_window_view(window, input, entry->offset, LOCAL_HEADER_BYTES, &data, err))
        return err->code;
    struct cursor in = cursor_over(data, LOCAL_HEADER_BYTES);
    if (memcmp(cursor_bytes(&in, 26), "PK\3\4", 4))
        return archive_damaged(err, input->name, "%s has a bad header", entry->path);
    size_t name_len = cursor_u16(&in);
    *out = entry->offset + LOCAL_HEADER_BYTES + name_len + cursor_u16(&in);

    if (input_window_view(window, input, entry->offset + LOCAL_HEADER_BYTES, name_len, &data, err))
        return err->code;
    if (hash_name(data, name_len) != entry->name_hash ||
        (entry->method == ZIP_METHOD_STORED && entry->packed_bytes != entry->size))
        return archive_damaged(err, input->name,
                               "%s has a header that disagrees with the directory", entry->path);
    return 0;
}
