#include "archive/tar/tar_scan.h"

#include "archive/input_window.h"
#include "archive/tar/tar_header.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Headers that lie close together are read in one go, the contents between them too. */
    WINDOW_BYTES = 256 << 10,
    NEAR_BYTES = 16 << 10,
    EXTENSION_LIMIT_BYTES = 8 << 20,            /* of a long name or a pax header */
    SMALL_RECORD_BYTES = 130 * TAR_BLOCK_BYTES, /* the end blocks, and any record up to -b 128 */
};

/* What long-name entries and pax headers have said about the next member. */
struct overrides {
    struct buf path, target;
    uint64_t size;
    int64_t mtime_s;
    bool has_size, has_mtime;
};

struct tar_scan {
    const struct input *input;
    uint64_t offset;  /* of the next header */
    uint64_t skipped; /* the size of the last content */
    struct input_window window;
    struct buf extension;
    struct overrides next;
};

static bool parse_base256(const uint8_t *field, size_t width, int64_t *out)
{
    bool negative = field[0] & 0x40;
    int64_t value = (field[0] & 0x3F) - (negative ? 0x40 : 0);
    for (size_t i = 1; i < width; i++) {
        if (value > INT64_MAX / 256 || value < INT64_MIN / 256)
            return false;
        value = value * 256 + field[i];
    }
    *out = value;
    return true;
}

static bool parse_number(const char *field, size_t width, int64_t *out)
{
    if (field[0] & 0x80)
        return parse_base256((const uint8_t *)field, width, out);
    size_t i = 0;
    while (i < width && field[i] == ' ')
        i++;
    for (*out = 0; i < width && field[i] >= '0' && field[i] <= '7'; i++)
        *out = *out * 8 + (field[i] - '0');
    return i == width || !field[i] || field[i] == ' ';
}

bool tar_is_header(const uint8_t block[TAR_BLOCK_BYTES])
{
    const struct tar_header *header = (const struct tar_header *)block;
    int64_t recorded, sum = tar_checksum(header);
    if (!parse_number(header->checksum, sizeof header->checksum, &recorded))
        return false;
    if (recorded == sum)
        return true;
    /* Some old tars summed signed bytes. */
    for (size_t i = 0; i < TAR_BLOCK_BYTES; i++)
        sum -= block[i] & 0x80 ? 256 : 0;
    return recorded == sum;
}

static bool is_zeros(const uint8_t *block)
{
    return !block[0] && !memcmp(block, block + 1, TAR_BLOCK_BYTES - 1);
}

static int damaged(const struct tar_scan *scan, const char *what, struct error *err)
{
    return archive_damaged(err, scan->input->name, "%s at byte %llu", what,
                           (unsigned long long)scan->offset);
}

static int cut_short(const struct tar_scan *scan, const char *where, const char *path,
                     struct error *err)
{
    error_record(err, ERR_DAMAGED, 0, "%s is cut short: it ends %s%s", scan->input->name, where,
                 path);
    return error_hint(err, "copy or download it again; if it is a part, or a volume from `tar -M`, "
                           "put the others beside it, named alike but for a number");
}

int tar_refuse_without_end(const char *name, bool is_plain_file, struct error *err)
{
    error_record(err, ERR_DAMAGED, 0,
                 "%s lacks tar's end blocks: it was never closed, or is cut short between members",
                 name);
    err->sys = ENODATA;
    return error_hint(
        err, "if it has every member and no further volume, %s`truncate -s +1024 FILE` adds them",
        is_plain_file ? "" : "save it as a plain tar; ");
}

bool tar_ended_between_members(const struct error *err)
{
    return err->code == ERR_DAMAGED && err->sys == ENODATA;
}

/* The largest record that divides `bytes` and that someone would choose: -b 2048, 1000 or 768. */
static uint64_t round_record_bytes(uint64_t bytes)
{
    uint64_t record = (bytes & -bytes) * (bytes % 3 ? 1 : 3);
    for (; bytes && bytes % 5 == 0; bytes /= 5)
        record *= 5;
    return record;
}

int tar_check_padding(const char *name, const struct input *input, uint64_t start,
                      uint64_t members_end, uint64_t end, struct error *err)
{
    if (end - members_end <= SMALL_RECORD_BYTES)
        return 0;
    uint64_t written = end - start;
    for (size_t i = 0; input && i < input->part_count; i++)
        written += input->parts[i].lead_bytes;
    /* `tar -A` leaves the padding of two. */
    if ((end - members_end - SMALL_RECORD_BYTES) / 2 <= round_record_bytes(written))
        return 0;
    error_record(err, ERR_DAMAGED, 0,
                 "%s has %s of zeros from byte %llu on, as an unfinished download has", name,
                 text_size(end - members_end).text, (unsigned long long)members_end);
    return error_hint(err,
                      "copy or download it again; if it is whole and only zeros follow, "
                      "`head -c %llu` leaves them off",
                      (unsigned long long)members_end + TAR_END_BYTES);
}

static int unsupported(const struct tar_scan *scan, const char *what, struct error *err)
{
    error_record(err, ERR_UNSUPPORTED, 0, "%s has %s", scan->input->name, what);
    return error_hint(err, "convert it with `hpcstage pack`");
}

static int read_block(struct tar_scan *scan, const uint8_t **block, struct error *err)
{
    size_t wanted =
        scan->skipped < NEAR_BYTES ? MIN_OF(2 * scan->window.held.len, WINDOW_BYTES) : 0;
    scan->window.read_bytes = MAX_OF(wanted, 4 * TAR_BLOCK_BYTES);
    return input_window_view(&scan->window, scan->input, scan->offset, TAR_BLOCK_BYTES, block, err);
}

static void set_text(struct buf *buf, const char *text)
{
    buf_clear(buf);
    buf_puts(buf, text);
}

static int apply_pax_record(struct tar_scan *scan, const char *key, const char *value,
                            struct error *err)
{
    struct overrides *next = &scan->next;
    if (!strcmp(key, "path")) {
        set_text(&next->path, value);
    } else if (!strcmp(key, "linkpath")) {
        set_text(&next->target, value);
    } else if (!strcmp(key, "size")) {
        if (!(next->has_size = text_parse_number(value, &next->size)))
            return damaged(scan, "a bad size", err);
    } else if (!strcmp(key, "mtime")) {
        next->has_mtime = true;
        next->mtime_s = strtoll(value, NULL, 10);
    } else if (text_starts_with(key, "GNU.sparse.") || !strcmp(key, "SUN.holesdata")) {
        return unsupported(scan, "a sparse member", err);
    }
    return 0;
}

/* Records read "LENGTH KEY=VALUE\n", where the length counts all of it. */
static int apply_pax(struct tar_scan *scan, char *text, size_t bytes, struct error *err)
{
    int rc = 0;
    for (char *end = text + bytes; !rc && text < end && *text;) {
        char *space;
        unsigned long long length = strtoull(text, &space, 10);
        if (*space != ' ' || length > (size_t)(end - text) || text + length <= space + 1 ||
            text[length - 1] != '\n')
            return damaged(scan, "a bad pax header", err);
        text += length;
        text[-1] = '\0';
        char *equals = strchr(space, '=');
        if (!equals)
            return damaged(scan, "a bad pax header", err);
        *equals = '\0';
        rc = apply_pax_record(scan, space + 1, equals + 1, err);
    }
    return rc;
}

/* The header is gone from the window after this. */
static int take_extension(struct tar_scan *scan, char type, uint64_t bytes, struct error *err)
{
    const uint8_t *data;
    if (bytes > EXTENSION_LIMIT_BYTES)
        return damaged(scan, "an oversized extended header", err);
    if (input_window_view(&scan->window, scan->input, scan->offset + TAR_BLOCK_BYTES, bytes, &data,
                          err))
        return err->code;
    buf_clear(&scan->extension);
    buf_put(&scan->extension, data, bytes);
    char *text = buf_text(&scan->extension);
    if (!text)
        return error_set(err, ERR_NOMEM, "reading %s", scan->input->name);
    if (type == 'x' || type == 'X')
        return apply_pax(scan, text, bytes, err);
    set_text(type == 'L' ? &scan->next.path : &scan->next.target, text);
    return 0;
}

static void put_field(struct buf *out, const char *field, size_t width)
{
    buf_put(out, field, strnlen(field, width));
}

static enum member_type type_of(char type, const char *path)
{
    switch (type) {
    case '1':
        return MEMBER_HARDLINK;
    case '2':
        return MEMBER_SYMLINK;
    case '3':
    case '4':
    case '6':
        return MEMBER_OTHER;
    case '5':
    case 'D':
        return MEMBER_DIR;
    default:
        return text_ends_with(path, "/") ? MEMBER_DIR : MEMBER_FILE;
    }
}

static int describe(struct tar_scan *scan, const struct tar_header *header, struct member *member,
                    struct error *err)
{
    struct overrides *next = &scan->next;
    if (!next->path.len) {
        /* GNU's headers keep other things where POSIX has the prefix. */
        if (!memcmp(header->magic, "ustar", sizeof "ustar") && header->prefix[0]) {
            put_field(&next->path, header->prefix, sizeof header->prefix);
            buf_puts(&next->path, "/");
        }
        put_field(&next->path, header->name, sizeof header->name);
    }
    if (!next->target.len)
        put_field(&next->target, header->target, sizeof header->target);
    const char *path = buf_text(&next->path), *target = buf_text(&next->target);
    if (!path || !target)
        return error_set(err, ERR_NOMEM, "reading %s", scan->input->name);

    int64_t mode;
    *member = (struct member){.path = path, .type = type_of(header->type, path)};
    if (!parse_number(header->mode, sizeof header->mode, &mode) ||
        !parse_number(header->mtime, sizeof header->mtime, &member->mtime_s))
        return damaged(scan, "a bad tar header", err);
    member->mode = mode & 07777;
    if (next->has_mtime)
        member->mtime_s = next->mtime_s;
    if (member->type == MEMBER_HARDLINK || member->type == MEMBER_SYMLINK)
        member->target = target;
    return 0;
}

static int take_member(struct tar_scan *scan, const struct tar_header *header, tar_visit *visit,
                       void *context, struct error *err)
{
    struct member member = {0};
    int rc = describe(scan, header, &member, err);
    if (rc)
        return rc;

    struct overrides *next = &scan->next;
    if (next->has_size)
        scan->skipped = next->size;
    /* Some tars record a size for links and folders, though no content follows. */
    if (member.type != MEMBER_FILE && header->type != 'D')
        scan->skipped = 0;
    if (scan->skipped > scan->input->bytes - scan->offset - TAR_BLOCK_BYTES)
        return cut_short(scan, "inside ", member.path, err);
    if (member.type == MEMBER_FILE) {
        member.size = scan->skipped;
        member.position = scan->offset + TAR_BLOCK_BYTES;
    }

    rc = visit(context, &member, err);
    buf_clear(&next->path);
    buf_clear(&next->target);
    next->has_size = next->has_mtime = false;
    return rc;
}

static int take_header(struct tar_scan *scan, const uint8_t *block, tar_visit *visit, void *context,
                       struct error *err)
{
    const struct tar_header *header = (const struct tar_header *)block;
    int64_t size;
    if (!tar_is_header(block) || !parse_number(header->size, sizeof header->size, &size) ||
        size < 0)
        return damaged(scan, "a bad tar header", err);
    scan->skipped = (uint64_t)size;

    switch (header->type) {
    case 'L':
    case 'K':
    case 'x':
    case 'X':
        return take_extension(scan, header->type, scan->skipped, err);
    case 'A': /* Solaris's access lists */
    case 'V': /* a volume label */
    case 'g': /* pax defaults, which in practice hold comments */
        return 0;
    case 'S':
        return unsupported(scan, "a sparse member", err);
    case 'M':
        return damaged(scan, "a member continued from another volume", err);
    default:
        return take_member(scan, header, visit, context, err);
    }
}

static int scan_all(struct tar_scan *scan, tar_visit *visit, void *context, struct error *err)
{
    const struct input *input = scan->input;
    uint64_t start = 0, members_end = 0; /* of the current one of concatenated tars */
    bool ended = false;
    while (scan->offset + TAR_BLOCK_BYTES <= scan->input->bytes) {
        const uint8_t *block;
        int rc = read_block(scan, &block, err);
        if (rc)
            return rc;
        scan->skipped = 0;
        /* Some writers leave junk in the second end block. */
        bool is_last = scan->offset + TAR_BLOCK_BYTES == scan->input->bytes;
        ended = is_zeros(block) || (ended && is_last && !block[0]);
        if (!ended && scan->offset > members_end) {
            rc = tar_check_padding(input->name, input, start, members_end, scan->offset, err);
            start = scan->offset;
        }
        if (rc || (!ended && (rc = take_header(scan, block, visit, context, err))))
            return rc;
        scan->offset += TAR_BLOCK_BYTES + tar_padded(scan->skipped);
        members_end = ended ? members_end : scan->offset;
    }

    if (!ended && scan->offset && scan->offset == scan->input->bytes)
        return tar_refuse_without_end(scan->input->name, true, err);

    /* A last, partial block could be the start of another tar. */
    uint8_t rest[TAR_BLOCK_BYTES] = {0};
    int rc =
        ended ? input_read(scan->input, scan->offset, rest, scan->input->bytes - scan->offset, err)
              : 0;
    if (!rc && !(ended && is_zeros(rest)))
        rc = cut_short(scan, "without tar's end blocks", "", err);
    return rc ? rc : tar_check_padding(input->name, input, start, members_end, input->bytes, err);
}

int tar_scan(const struct input *input, tar_visit *visit, void *context, struct error *err)
{
    struct tar_scan scan = {.input = input};
    int rc = scan_all(&scan, visit, context, err);
    input_window_free(&scan.window);
    buf_free(&scan.extension);
    buf_free(&scan.next.path);
    buf_free(&scan.next.target);
    return rc;
}

/* GNU's format has an 'M' header there. pax has defaults that name the member, then the headers of
 * a file with a made-up name. A label and long names may come first. */
uint64_t tar_volume_lead_bytes(const struct input *input, const uint8_t head[TAR_BLOCK_BYTES])
{
    static const char key[] = " GNU.volume.filename=";
    struct tar_header header;
    struct error ignored;
    bool continues = false;
    memcpy(&header, head, sizeof header);
    for (uint64_t at = TAR_BLOCK_BYTES, turn = 0; turn < 8; turn++, at += TAR_BLOCK_BYTES) {
        int64_t size;
        char text[2 * TAR_BLOCK_BYTES] = "";
        if (!tar_is_header((const uint8_t *)&header) ||
            !parse_number(header.size, sizeof header.size, &size) || size < 0)
            break;
        if (!header.type || !strchr("VLgx", header.type))
            return continues || header.type == 'M' ? at : 0;
        if (header.type == 'g' &&
            !input_read(input, at, text, MIN_OF((uint64_t)size, sizeof text - 1), &ignored))
            continues |= strstr(text, key) != NULL;
        at += tar_padded((uint64_t)size);
        if (input_read(input, at, &header, sizeof header, &ignored))
            break;
    }
    return 0;
}

static int add_member(void *context, const struct member *member, struct error *err)
{
    struct member_table *table = context;
    int rc = read_settings_check_cancel(table->settings, err);
    return rc ? rc : member_table_add(table, member, NULL, err);
}

int tar_list(const struct input *input, struct member_table *table, struct error *err)
{
    return tar_scan(input, add_member, table, err);
}
