/* cat: one member's content goes to a descriptor. */
#include "source/contents.h"

#include "os/io.h"
#include "source/kinds/container.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct member_sink {
    struct sink base;
    const char *path;
    int fd;
    /* A stream's member waits here, since a later one may replace it or a checksum fail. */
    int spool;
};

static int write_out(const struct member_sink *self, const void *data, size_t bytes,
                     struct error *err)
{
    return io_write(self->fd, data, bytes) ? error_sys(err, errno, "cannot write %s", self->path)
                                           : 0;
}

static int put_chunk(struct sink *sink, void **worker, const struct member_chunk *chunk,
                     struct error *err)
{
    (void)worker;
    const struct member_sink *self = (const struct member_sink *)sink;
    if (self->spool >= 0)
        return spool_write(self->spool, self->path, chunk->data, chunk->bytes, err);
    return write_out(self, chunk->data, chunk->bytes, err);
}

static int retract(struct sink *sink, void **worker, const struct member_row *row,
                   struct error *err)
{
    (void)worker;
    struct member_sink *self = (struct member_sink *)sink;
    io_close(&self->spool);
    return spool_create(row->member.path, &self->spool, err);
}

static int empty_spool(const struct member_sink *self, struct error *err)
{
    uint8_t data[64 << 10];
    for (uint64_t offset = 0;; offset += sizeof data) {
        ssize_t got = io_pread(self->spool, data, sizeof data, offset);
        if (got < 0)
            return error_sys(err, errno, "cannot read the temporary copy of %s", self->path);
        int rc = write_out(self, data, (size_t)got, err);
        if (rc || (size_t)got < sizeof data)
            return rc;
    }
}

static int explain_absence(struct source *source, const char *path, struct error *err)
{
    const struct member_rows *list = &source_table(source)->list;
    const char *name = source_settings(source)->name;
    for (size_t i = 0; i < list->count; i++) {
        const struct member *member = &list->rows[i]->member;
        if (list->rows[i]->state != ROW_WANTED)
            continue;
        if (member->type == MEMBER_DIR)
            return error_set(err, ERR_REFUSED, "%s in %s is a folder", path, name);
        return error_set(err, ERR_REFUSED, "%s in %s is a symlink to %s", path, name,
                         member->target);
    }
    error_record(err, ERR_REFUSED, 0, "%s has no member %s", name, path);
    return error_hint(err, "`hpcstage list` shows the names, which start with any top folder");
}

/* The checksum of a file of several chunks is known only after the last one. Reading it twice costs
 * less than a temporary copy, and needs no room. */
static int check_first(struct source *source, struct error *err)
{
    static const struct sink_methods discard;
    const struct member_rows *list = &source_table(source)->list;
    bool has_checksum = source_pack(source) || !strcmp(source_kind(source), "zip");
    for (size_t i = 0; has_checksum && i < list->count; i++)
        if (member_row_is_file(list->rows[i]) && list->rows[i]->member.size > MEMBER_CHUNK_BYTES)
            return source_transfer(source, &(struct sink){&discard}, &(struct source_result){0},
                                   err);
    return 0;
}

int source_write_member(struct source *source, int fd, struct error *err)
{
    static const struct sink_methods methods = {.put = put_chunk, .retract = retract};
    struct member_sink sink = {
        {&methods, .one_thread = true}, source_settings(source)->options->only, fd, -1};
    struct source_result result;
    bool is_stream;
    int rc = source_is_stream(source, &is_stream, err);
    if (!rc)
        rc = is_stream ? spool_create(sink.path, &sink.spool, err) : check_first(source, err);
    if (!rc)
        rc = source_transfer(source, &sink.base, &result, err);
    if (!rc && !result.files)
        rc = explain_absence(source, sink.path, err);
    if (!rc && is_stream)
        rc = empty_spool(&sink, err);
    io_close(&sink.spool);
    return rc;
}
