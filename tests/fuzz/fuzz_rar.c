/* RARs: the headers of both versions, their names, and stored members across volumes. */
#include "fuzz.h"

#include "base/text.h"
#include "source/indexed/name_encoding.h"
#include "source/indexed/rar_unpacker.h"

#include <libdeflate.h>
#include <string.h>

#define PUT(out, literal) buf_put(out, literal, sizeof(literal) - 1)

/* Gives the right CRC to each header that is marked by "##" or "####" in its place. */
static void seal(struct buf *rar)
{
    for (size_t at = 0; at + 7 <= rar->len; at++) {
        uint8_t *block = rar->data + at;
        size_t crc_bytes = !memcmp(block, "####", 4) ? 4 : !memcmp(block, "##", 2) ? 2 : 0;
        size_t bytes = crc_bytes == 4 ? 5u + block[4] : block[5];
        if (!crc_bytes || bytes < crc_bytes || bytes > rar->len - at)
            continue;
        uint32_t crc = libdeflate_crc32(0, block + crc_bytes, bytes - crc_bytes);
        for (size_t i = 0; i < crc_bytes; i++)
            block[i] = (uint8_t)(crc >> 8 * i);
    }
}

static void check_entry(const struct input *input, const struct rar_directory *directory,
                        const struct rar_entry *entry)
{
    struct error err;
    uint8_t *packed = malloc(entry->packed_bytes + 1);
    fuzz_assert(*entry->member.path && entry->packed_bytes <= input->bytes);
    fuzz_assert(!rar_read_packed(input, directory, entry, &(struct rar_position){0}, packed,
                                 entry->packed_bytes, &err));
    free(packed);

    for (int chosen = 0; chosen < 2; chosen++) {
        struct source_options options = {.name_encoding = chosen ? "CP932" : NULL};
        struct name_decoder names = {&(struct read_settings){"rar", &options}};
        const char *name;
        if (!name_decode(&names, entry->member.path, entry->is_utf8, true, &name, &err))
            fuzz_assert(*name && (entry->is_utf8 || text_is_utf8(name)));
        name_decoder_free(&names);
    }
}

/* Returns the number of entries. */
static size_t read_rar(const uint8_t *data, size_t bytes)
{
    struct buf rar = {0};
    buf_put(&rar, data, bytes);
    seal(&rar);
    struct input input = {"rar", bytes, .memory = (uint8_t *)buf_text(&rar)};
    struct rar_directory directory = {0};
    struct error err;
    size_t count = rar_directory_load(&input, &directory, &err) ? 0 : directory.count;
    fuzz_assert(!count || !rar_is_later_volume(&input));
    for (size_t i = 0; i < count; i++)
        check_entry(&input, &directory, &directory.entries[i]);
    rar_directory_free(&directory);
    buf_free(&rar);
    return count;
}

static void seed(struct buf *rar, size_t entries)
{
    fuzz_assert(read_rar(rar->data, rar->len) == entries);
    fuzz_seed(rar->data, rar->len);
    buf_free(rar);
}

void fuzz_start(void)
{
    struct buf rar = {0};
    PUT(&rar, RAR_MAGIC "\1\0####\3\1\0\1");
    PUT(&rar, "####\22\2\3\7\0\0\0\0\0\1\1l" /* a link, */ "\6\5\1\0\2to");
    PUT(&rar, "####\16\2\22\2\4\4\0CRC!\0\1\1f" /* and a file in two volumes */ "te####\3\5\0\1");
    PUT(&rar, RAR_MAGIC "\1\0####\4\1\0\3\1");
    PUT(&rar, "####\16\2\12\2\4\4\0CRC!\0\1\1fxt####\3\5\0\0");
    seed(&rar, 2);

    PUT(&rar, RAR_MAGIC "\0##s\0\0\15\0\0\0\0\0\0\0");
    PUT(&rar, "##t\0\202\52\0\4\0\0\0\4\0\0\0\2CRC!TIME\35\60\12\0\0\0\0\0");
    PUT(&rar, "d\\?\0\4\320\0\60ab" /* a packed Unicode name */ "text");
    PUT(&rar, "##t\0\200\43\0\0\0\0\0\0\0\0\0\2CRC!TIME\35\60\3\0\0\0\0\0\225\\x");
    PUT(&rar, "##{\0\100\7\0");
    seed(&rar, 2);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_rar(data, bytes);
}
