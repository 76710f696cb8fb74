#include "source/kinds/source_format.h"

#include "archive/pack/pack_format.h"
#include "archive/tar/tar_scan.h"
#include "base/cursor.h"
#include "source/indexed/rar_directory.h"

#include <string.h>
#include <strings.h>
#include <zstd.h>

static bool is_tar(const uint8_t *head, size_t bytes)
{
    return bytes >= TAR_BLOCK_BYTES && tar_is_header(head);
}

static bool is_pack(const uint8_t *head, size_t bytes)
{
    return bytes >= PACK_LEAD_BYTES && !memcmp(head, PACK_LEAD, PACK_LEAD_BYTES);
}

bool source_format_is_torch(const uint8_t *head, size_t bytes)
{
    /* Before PyTorch 1.6 it was no zip, but pickles, of which the first holds this number. */
    static const char number[] = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
    if (bytes < 4 || memcmp(head, "PK\3\4", 4))
        return bytes && head[0] == 0x80 && memmem(head, MIN_OF(bytes, 32), number, strlen(number));

    static const char pickle[] = "/data.pkl";
    struct cursor in = cursor_over(head, bytes);
    cursor_bytes(&in, 26);
    size_t name_len = cursor_u16(&in), extra_bytes = cursor_u16(&in), len = sizeof pickle - 1;
    const uint8_t *name = cursor_bytes(&in, name_len);
    /* A user's zip may start with such a name too, but only PyTorch pads with this field. */
    const uint8_t *field = extra_bytes ? cursor_bytes(&in, 2) : NULL;
    return field && name_len >= len && !memcmp(name + name_len - len, pickle, len) &&
           !memcmp(field, "FB", 2);
}

static bool is_not_from_torch(const uint8_t *head, size_t bytes)
{
    return !source_format_is_torch(head, bytes);
}

static uint64_t always_vouches(const uint8_t *head, size_t bytes)
{
    (void)head, (void)bytes;
    return UINT64_MAX;
}

/* A further field marks a file of many members, such as bgzip's, which may be cut between two. */
static uint64_t gzip_vouches(const uint8_t *head, size_t bytes)
{
    return bytes > 3 && !(head[3] & 4) ? UINT64_MAX : 0;
}

/* Only for the first frame, where that tells its size, as writers of many frames do. */
static uint64_t zstd_vouches(const uint8_t *head, size_t bytes)
{
    uint64_t size = ZSTD_getFrameContentSize(head, bytes);
    return size != ZSTD_CONTENTSIZE_ERROR && head[4] & 4 ? size : 0;
}

static uint64_t xz_vouches(const uint8_t *head, size_t bytes)
{
    return bytes > 7 && head[7] ? UINT64_MAX : 0;
}

static uint64_t lz4_vouches(const uint8_t *head, size_t bytes)
{
    return bytes > 4 && head[0] == 4 && head[4] & 4 ? UINT64_MAX : 0;
}

const struct source_format format_rar = {"rar", {".rar"}, {RAR_MAGIC}, NULL, catalog_open_rar};
const struct source_format format_tar = {"tar", {".tar"}, {NULL}, is_tar, catalog_open_tar};
const struct source_format format_pack = {"pack", .matches = is_pack, catalog_open_pack,
                                          .decode = decode_pack};
const struct source_format format_zip = {"zip",
                                         {".zip"},
                                         {"PK\3\4", "PK\5\6", "PK\7\10", "PK00PK"},
                                         is_not_from_torch,
                                         catalog_open_zip};

#define ROW(...) (&(const struct source_format){__VA_ARGS__})

/* The first match wins: a tar starts with a name, which may start like anything, and a pack is a
 * kind of zstd. pzstd starts with a skippable frame. */
static const struct source_format *const formats[] = {
    &format_tar,
    &format_pack,
    &format_zip,
    &format_rar,
    ROW("7z", {".7z"}, {"7z\xBC\xAF\x27\x1C"}, .open_stream = member_stream_7z),
    ROW("tar.gz", {".tar.gz", ".tgz"}, {"\x1F\x8B\x08"}, .decode = decode_gzip, gzip_vouches),
    ROW("tar.zst", {".tar.zst", ".tar.zstd", ".tzst"}, {"\x28\xB5\x2F\xFD", "\x50\x2A\x4D\x18"},
        .decode = decode_zstd, zstd_vouches),
    ROW("tar.xz", {".tar.xz", ".txz"}, {"\3757zXZ"}, .decode = decode_xz, xz_vouches),
    ROW("tar.bz2", {".tar.bz2", ".tbz", ".tbz2"}, {"BZh"}, decode_bzip2_matches,
        .decode = decode_bzip2, always_vouches),
    ROW("tar.lz4", {".tar.lz4"}, {"\x04\x22\x4D\x18", "\x02\x21\x4C\x18"},
        .decode = decode_libarchive, lz4_vouches),
    ROW("tar.lz", {".tar.lz"}, {"LZIP"}, .decode = decode_libarchive, always_vouches),
    ROW("tar.Z", {".tar.Z"}, {"\x1F\x9D"}, .decode = decode_libarchive, .needs_suffix = ".Z"),
};

const struct source_format *source_format_of(const uint8_t *head, size_t bytes)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        bool found = !*formats[i]->magics;
        for (const char *const *magic = formats[i]->magics; *magic; magic++)
            found |= bytes >= strlen(*magic) && !memcmp(head, *magic, strlen(*magic));
        if (found && (!formats[i]->matches || formats[i]->matches(head, bytes)))
            return formats[i];
    }
    return NULL;
}

static size_t find_suffix(const char *path, const char *const *suffixes)
{
    const char *name = path_base(path);
    for (size_t len = strlen(name); *suffixes; suffixes++)
        if (len > strlen(*suffixes) && !strcasecmp(name + len - strlen(*suffixes), *suffixes))
            return strlen(*suffixes);
    return 0;
}

bool source_format_is_data(const char *path)
{
    static const char *const suffixes[] = {".pt",     ".pth",      ".pt2",  ".npz",
                                           ".ckpt",   ".keras",    ".xlsx", ".pth.tar",
                                           ".pt.tar", ".ckpt.tar", NULL};
    return find_suffix(path, suffixes);
}

size_t source_format_suffix(const char *path)
{
    size_t len = 0;
    for (size_t i = 0; !len && i < COUNT_OF(formats); i++)
        len = find_suffix(path, formats[i]->suffixes);
    return len && source_format_is_data(path) ? 0 : len;
}
