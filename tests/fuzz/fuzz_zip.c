/* Zips: the directory, the local headers, and stored and deflated members. */
#include "fuzz.h"

#include "source/contents.h"

#include <libdeflate.h>
#include <string.h>
#include <sys/stat.h>

#define BYTES(literal) ((struct bytes){literal, sizeof(literal) - 1})

enum {
    HOST_DOS = 0,
    HOST_UNIX = 3,
    METHOD_DEFLATE = 8
};

struct bytes {
    const char *data;
    size_t len;
};

struct entry {
    const char *name, *content;
    struct bytes packed, extras;
    unsigned host, method, mode;
};

/* What both kinds of header have, from the version that is needed to the name's length. */
static void put_shared_fields(struct buf *out, const struct entry *entry)
{
    buf_put_u32(out, 20);
    buf_put_u16(out, (uint16_t)entry->method);
    buf_put_u32(out, 0x50216000);
    buf_put_u32(out, libdeflate_crc32(0, entry->content, strlen(entry->content)));
    buf_put_u32(out, (uint32_t)entry->packed.len);
    buf_put_u32(out, (uint32_t)strlen(entry->content));
    buf_put_u16(out, (uint16_t)strlen(entry->name));
}

static void put_entry(struct buf *zip, struct buf *directory, const struct entry *entry)
{
    buf_puts(directory, "PK\1\2");
    buf_put_u16(directory, (uint16_t)(entry->host << 8));
    put_shared_fields(directory, entry);
    buf_put_u16(directory, (uint16_t)entry->extras.len);
    buf_put_zeros(directory, 6);
    buf_put_u32(directory, entry->mode << 16);
    buf_put_u32(directory, (uint32_t)zip->len);
    buf_puts(directory, entry->name);
    buf_put(directory, entry->extras.data, entry->extras.len);

    buf_puts(zip, "PK\3\4");
    put_shared_fields(zip, entry);
    buf_put_u16(zip, 0);
    buf_puts(zip, entry->name);
    buf_put(zip, entry->packed.data, entry->packed.len);
}

static void seed_zip(const struct entry *entries, size_t count, bool zip64)
{
    struct buf zip = {0}, directory = {0};
    for (size_t i = 0; i < count; i++)
        put_entry(&zip, &directory, &entries[i]);
    size_t start = zip.len;
    buf_put(&zip, directory.data, directory.len);
    if (zip64) {
        buf_puts(&zip, "PK\6\6");
        buf_put_zeros(&zip, 28);
        buf_put_u64(&zip, count);
        buf_put_u64(&zip, directory.len);
        buf_put_u64(&zip, start);
        buf_puts(&zip, "PK\6\7");
        buf_put_zeros(&zip, 16);
    }
    buf_puts(&zip, "PK\5\6");
    buf_put_zeros(&zip, 6);
    buf_put_u16(&zip, (uint16_t)count);
    buf_put_u32(&zip, (uint32_t)directory.len);
    buf_put_u32(&zip, (uint32_t)start);
    buf_put_u16(&zip, 0);
    fuzz_seed(zip.data, zip.len);
    buf_free(&zip);
    buf_free(&directory);
}

static int read_zip(const char *path, struct source_result *result)
{
    static const struct sink_methods discard;
    static const struct source_options options = {.jobs = 1};
    struct source *source = NULL;
    struct error err;
    int rc = source_open(path, &options, NULL, &source, &err);
    /* A mutation may turn it into something that libarchive reads, which is not ours to fuzz. */
    if (!rc && !strcmp(source_kind(source), "zip"))
        rc = source_transfer(source, &(struct sink){&discard, .keep_going = true}, result, &err);
    source_close(source);
    return rc;
}

void fuzz_start(void)
{
    const struct entry entries[] = {
        {"d\\caf\x82", "text", BYTES("text"), BYTES("UT\5\0\1time"), HOST_DOS},
        {"d/", "", BYTES(""), BYTES("\1\0\10\0\4\0\0\0\0\0\0\0"), HOST_UNIX},
        {"d/a", "aaaaaaaaaa", BYTES("\x4b\x4c\x84\x03\x00"), BYTES("up\6\0\1hashx"), HOST_UNIX,
         METHOD_DEFLATE},
        {"d/link", "a", BYTES("a"), BYTES(""), HOST_UNIX, .mode = S_IFLNK | 0777},
    };
    seed_zip(entries, COUNT_OF(entries), false);
    seed_zip(entries, COUNT_OF(entries), true);

    struct source_result result = {0};
    fuzz_assert(!read_zip("corpus/seed-1", &result) && result.files == 2 && !result.damaged);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    fuzz_write("input.zip", data, bytes);
    int rc = read_zip("input.zip", &(struct source_result){0});
    fuzz_assert(rc != ERR_IO && rc != ERR_CONFLICT);
}
