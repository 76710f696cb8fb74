/* Finding an archive's parts and volumes, and reading them as one. An input is a folder: for each
 * file a name, a NUL, a 16-bit size and the content. */
#include "fuzz.h"

#include "archive/tar/tar_header.h"
#include "base/cursor.h"
#include "source/source_private.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FILES_MAX 4
#define PUT_FILE(out, name, literal) put_file(out, name, literal, sizeof(literal) - 1)

static void put_file(struct buf *folder, const char *name, const void *data, size_t bytes)
{
    buf_put(folder, name, strlen(name) + 1);
    buf_put_u16(folder, (uint16_t)bytes);
    buf_put(folder, data, bytes);
}

static void seal(uint8_t *data, size_t bytes)
{
    for (; bytes >= TAR_BLOCK_BYTES; data += TAR_BLOCK_BYTES, bytes -= TAR_BLOCK_BYTES) {
        struct tar_header *header = (struct tar_header *)data;
        if (header->checksum[0])
            snprintf(header->checksum, sizeof header->checksum, "%06o", tar_checksum(header));
    }
}

/* Returns the number of files in what `path` belongs to. */
static uint64_t read_from(const char *path)
{
    static const struct sink_methods discard;
    static const struct source_options options = {.jobs = 1};
    struct source *source = NULL;
    struct source_result result = {0};
    struct error err;
    if (source_open(path, &options, NULL, &source, &err))
        return 0;
    bool has_itself = !source->parts.count;
    for (size_t i = 0; i < source->parts.count; i++)
        has_itself |= !strcmp(source->parts.parts[i].path, path);
    fuzz_assert(has_itself);
    int rc = source->parts.count && source->container.catalog
                 ? source_transfer(source, &(struct sink){&discard}, &result, &err)
                 : 0;
    fuzz_assert(rc != ERR_IO && rc != ERR_CONFLICT);
    source_close(source);
    return result.files;
}

static uint64_t read_folder(const uint8_t *data, size_t bytes)
{
    static uint8_t content[UINT16_MAX];
    char paths[FILES_MAX][256];
    size_t count = 0;
    for (struct cursor in = cursor_over(data, bytes); in.left && count < FILES_MAX; count++) {
        size_t len = strnlen((const char *)in.at, in.left);
        const char *name = (const char *)cursor_bytes(&in, len + 1);
        size_t size = cursor_u16(&in);
        if (in.failed || size > in.left || len > 200 || strchr(name, '/') || path_fault(name))
            break;
        snprintf(paths[count], sizeof *paths, "parts/%s", name);
        seal(memcpy(content, cursor_bytes(&in, size), size), size);
        fuzz_write(paths[count], content, size);
        /* A file that was just written is waited for. */
        utimensat(AT_FDCWD, paths[count], (struct timespec[2]){0}, 0);
    }
    uint64_t files = 0;
    for (size_t i = 0; i < count; i++)
        files += read_from(paths[i]);
    while (count)
        unlink(paths[--count]);
    return files;
}

/* Each seed is one file in two parts, which both find it. */
static void seed(struct buf *folder)
{
    fuzz_assert(read_folder(folder->data, folder->len) == 2);
    fuzz_seed(folder->data, folder->len);
    buf_free(folder);
}

void fuzz_start(void)
{
    struct buf folder = {0};
    uint8_t tar[4 * TAR_BLOCK_BYTES] = {0};
    mkdir("parts", 0777);
    tar_header_write(&(struct member){"f", .size = 600}, tar);
    put_file(&folder, "x-part1.tar", tar, 700);
    put_file(&folder, "x-part2.tar", tar + 700, sizeof tar - 700);
    seed(&folder);

    put_file(&folder, "v_aa.tar", tar, 2 * TAR_BLOCK_BYTES);
    ((struct tar_header *)tar)->type = 'M';
    put_file(&folder, "v_ab.tar", tar, 3 * TAR_BLOCK_BYTES);
    seed(&folder);

#define ZIP_FIELDS "\24\0\0\0\0\0\0\0\0\0\x43\xBE\xB7\xE8\1\0\0\0\1\0\0\0\1\0\0\0"
    PUT_FILE(&folder, "s.z01", "PK\7\10PK\3\4" ZIP_FIELDS "f");
    PUT_FILE(&folder, "s.zip",
             "aPK\1\2\0\3" ZIP_FIELDS "\0\0\0\0\0\0\0\0\0\0\4\0\0\0f"
             "PK\5\6\1\0\1\0\1\0\1\0\57\0\0\0\1\0\0\0\0\0");
    seed(&folder);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_folder(data, bytes);
}
