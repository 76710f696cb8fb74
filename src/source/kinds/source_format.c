#include "source/kinds/source_format.h"

#include "archive/pack/pack_format.h"
#include "archive/tar/tar_scan.h"
#include "base/cursor.h"
#include "base/path.h"

#include <string.h>
#include <strings.h>

#define MAGIC(text) text, sizeof(text) - 1

static const struct {
    const char *magic;
    size_t bytes;
    enum format format;
} magics[] = {
    {MAGIC(PACK_LEAD), FORMAT_PACK},
    {MAGIC("PK\3\4"), FORMAT_ZIP},
    {MAGIC("PK\5\6"), FORMAT_ZIP},
    {MAGIC("PK\7\10"), FORMAT_ZIP},
    {MAGIC("PK00PK"), FORMAT_ZIP},
    {MAGIC("7z\xBC\xAF\x27\x1C"), FORMAT_7Z},
    {MAGIC("\x1F\x8B\x08"), FORMAT_GZIP},
    {MAGIC("\x28\xB5\x2F\xFD"), FORMAT_ZSTD},
    {MAGIC("\x50\x2A\x4D\x18"), FORMAT_ZSTD}, /* pzstd starts with a skippable frame */
    {MAGIC("\xFD"
           "7zXZ\0"),
     FORMAT_XZ},
    {MAGIC("BZh"), FORMAT_BZIP2},
    {MAGIC("\x04\x22\x4D\x18"), FORMAT_LZ4},
    {MAGIC("\x02\x21\x4C\x18"), FORMAT_LZ4},
    {MAGIC("LZIP"), FORMAT_LZIP},
    {MAGIC("\x1F\x9D"), FORMAT_COMPRESS},
};

static bool is_torch_file(const uint8_t *data, size_t bytes)
{
    static const char pickle[] = "/data.pkl";
    struct cursor in = cursor_over(data, bytes);
    cursor_bytes(&in, 26);
    size_t name_len = cursor_u16(&in), extra_bytes = cursor_u16(&in), len = sizeof pickle - 1;
    const uint8_t *name = cursor_bytes(&in, name_len);
    /* A user's zip may start with such a name too, but only PyTorch pads with this field. */
    const uint8_t *field = extra_bytes ? cursor_bytes(&in, 2) : NULL;
    return field && name_len >= len && !memcmp(name + name_len - len, pickle, len) &&
           !memcmp(field, "FB", 2);
}

enum format sniff(const uint8_t *data, size_t bytes)
{
    /* First, because a tar starts with a name, which may start like anything. */
    if (bytes >= TAR_BLOCK_BYTES && tar_is_header(data))
        return FORMAT_TAR;
    for (size_t i = 0; i < COUNT_OF(magics); i++) {
        if (bytes < magics[i].bytes || memcmp(data, magics[i].magic, magics[i].bytes))
            continue;
        bool is_data = magics[i].format == FORMAT_ZIP && is_torch_file(data, bytes);
        return is_data ? FORMAT_NONE : magics[i].format;
    }
    return FORMAT_NONE;
}

const char *sniff_format_name(enum format format)
{
    static const char *const names[] = {
        [FORMAT_NONE] = "file",    [FORMAT_TAR] = "tar",     [FORMAT_ZIP] = "zip",
        [FORMAT_7Z] = "7z",        [FORMAT_PACK] = "pack",   [FORMAT_GZIP] = "tar.gz",
        [FORMAT_ZSTD] = "tar.zst", [FORMAT_XZ] = "tar.xz",   [FORMAT_BZIP2] = "tar.bz2",
        [FORMAT_LZ4] = "tar.lz4",  [FORMAT_LZIP] = "tar.lz", [FORMAT_COMPRESS] = "tar.Z",
    };
    return names[format];
}

static size_t find_suffix(const char *path, const char *const *suffixes, size_t count)
{
    const char *name = path_base(path);
    size_t len = strlen(name);
    for (size_t i = 0; i < count; i++) {
        size_t suffix_len = strlen(suffixes[i]);
        if (len > suffix_len && !strcasecmp(name + len - suffix_len, suffixes[i]))
            return suffix_len;
    }
    return 0;
}

bool sniff_is_data_name(const char *path)
{
    static const char *const suffixes[] = {".pt",    ".pth",  ".pt2",     ".npz",    ".ckpt",
                                           ".keras", ".xlsx", ".pth.tar", ".pt.tar", ".ckpt.tar"};
    return find_suffix(path, suffixes, COUNT_OF(suffixes));
}

size_t sniff_archive_suffix(const char *path)
{
    static const char *const suffixes[] = {
        ".tar",     ".tar.gz", ".tgz",  ".tar.zst", ".tar.zstd", ".tzst",  ".tar.xz", ".txz",
        ".tar.bz2", ".tbz",    ".tbz2", ".tar.lz4", ".tar.lz",   ".tar.Z", ".zip",    ".7z"};
    return sniff_is_data_name(path) ? 0 : find_suffix(path, suffixes, COUNT_OF(suffixes));
}
