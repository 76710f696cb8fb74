/* Plain tars: the scanner, and the table that decides what becomes of each name. */
#include "fuzz.h"

#include "archive/member_table.h"
#include "archive/tar/tar_header.h"
#include "os/io.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static void put_member(struct buf *tar, struct member member, const char *content)
{
    member.size = strlen(content);
    size_t at = tar->len, header_bytes = tar_header_bytes(&member);
    buf_put_zeros(tar, header_bytes + tar_padded(member.size));
    fuzz_assert(!tar->failed);
    tar_header_write(&member, tar->data + at);
    memcpy(tar->data + at + header_bytes, content, member.size);
}

static void seed(struct buf *tar)
{
    buf_put_zeros(tar, TAR_BLOCK_BYTES);
    fuzz_seed(tar->data, tar->len);
    buf_free(tar);
}

void fuzz_start(void)
{
    struct buf tar = {0};
    put_member(&tar, (struct member){"d/b"}, "");
    put_member(&tar, (struct member){"./d/a", "d/b", .type = MEMBER_HARDLINK}, "");
    put_member(&tar, (struct member){"d/c", "..", .type = MEMBER_SYMLINK}, "");
    put_member(&tar, (struct member){"d/b", .type = MEMBER_DIR}, "");
    put_member(&tar, (struct member){"d/b/c", .mtime_s = -1}, "text");
    seed(&tar);

    put_member(&tar, (struct member){"pax"}, "12 path=d/e\n10 size=1\n13 mtime=1.5\n");
    ((struct tar_header *)tar.data)->type = 'x';
    put_member(&tar, (struct member){"x"}, "1");
    seed(&tar);

    char name[120] = "";
    memset(name, 'n', sizeof name - 1);
    put_member(&tar, (struct member){name, name, .type = MEMBER_SYMLINK}, "");
    seed(&tar);
}

/* Gives each block that has something in the place of a checksum the right one. */
static void seal(struct buf *tar)
{
    for (size_t at = 0; at + TAR_BLOCK_BYTES <= tar->len; at += TAR_BLOCK_BYTES) {
        struct tar_header *header = (struct tar_header *)(tar->data + at);
        if (header->checksum[0])
            snprintf(header->checksum, sizeof header->checksum, "%06o", tar_checksum(header));
    }
}

struct listing {
    struct member_table table;
    uint64_t tar_bytes;
};

static int add(void *settings, const struct member *member, struct error *err)
{
    struct listing *listing = settings;
    fuzz_assert(member->size <= listing->tar_bytes &&
                member->position <= listing->tar_bytes - member->size);
    return member_table_add(&listing->table, member, NULL, err);
}

/* What extraction relies on: no name twice, none below a file or a link, and links to files. */
static void check(const struct member_rows *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct member_row *row = list->rows[i];
        if (row->state != ROW_WANTED)
            continue;
        fuzz_assert(!path_fault(row->member.path));
        if (row->member.type == MEMBER_HARDLINK)
            fuzz_assert(member_row_is_file(member_table_file_of(row)));
        for (size_t k = 0; k < list->count; k++) {
            const struct member_row *other = list->rows[k];
            if (k != i && other->state == ROW_WANTED &&
                path_within(other->member.path, row->member.path))
                fuzz_assert(row->member.type == MEMBER_DIR &&
                            strcmp(other->member.path, row->member.path));
        }
    }
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct buf tar = {0};
    buf_put(&tar, data, bytes);
    seal(&tar);
    fuzz_write("tar", tar.data, tar.len);
    buf_free(&tar);

    struct input input = {"tar", bytes, open("tar", O_RDONLY | O_CLOEXEC)};
    for (unsigned strip = 0; strip < 2; strip++) {
        struct read_settings settings = {"tar",
                                         &(struct source_options){.strip_components = strip}};
        struct listing listing = {{&settings}, bytes};
        struct error err;
        if (!tar_scan(&input, add, &listing, &err)) {
            member_table_finish(&listing.table);
            check(&listing.table.list);
        }
        member_table_free(&listing.table);
    }
    io_close(&input.fd);
}
