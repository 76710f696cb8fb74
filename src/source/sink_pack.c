/* Packing: each batch of a source's members becomes a frame. */
#include "source/source_private.h"

#include "archive/pack/pack_writer.h"
#include "archive/tar/tar_header.h"
#include "source/transfer/lfs_pointer.h"
#include "tree/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Frames that may wait for a slower one, beyond one for each thread. */
enum {
    SPARE_FRAMES = 16
};

struct pack_sink {
    struct sink base;
    struct pack_writer *writer;
    struct lfs_guard lfs;
};

static int put_chunk(struct sink *sink, void **worker, const struct member_chunk *chunk,
                     struct error *err)
{
    (void)worker;
    const struct member *member = &chunk->row->member;
    if (!chunk->offset)
        tar_header_write(member, chunk->buffer - tar_header_bytes(member));
    if (chunk->bytes && chunk->data != chunk->buffer)
        memcpy(chunk->buffer, chunk->data, chunk->bytes);
    memset(chunk->buffer + chunk->bytes, 0, tar_padded(chunk->bytes) - chunk->bytes);
    return lfs_pointer_check(&((struct pack_sink *)sink)->lfs, chunk, err);
}

static int flush(struct sink *sink, void **worker, uint64_t number, const uint8_t *data,
                 size_t bytes, struct error *err)
{
    if (!*worker && !(*worker = pack_encoder_new()))
        return error_set(err, ERR_NOMEM, "compressing");
    return pack_writer_put_frame(((struct pack_sink *)sink)->writer, *worker, number, data, bytes,
                                 err);
}

static void abort_frames(struct sink *sink)
{
    pack_writer_abort(((struct pack_sink *)sink)->writer);
}

static void free_encoder(void *worker)
{
    pack_encoder_free(worker);
}

static int compare_paths(const void *a, const void *b)
{
    return path_compare((*(const struct member *const *)a)->path,
                        (*(const struct member *const *)b)->path);
}

/* In the index, the first name of some content is its file, and the others link to that. The row
 * that came with the content notes that name in its `target`. */
static void settle_contents(struct member **members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct member *member = members[i];
        if (member->type != MEMBER_FILE && member->type != MEMBER_HARDLINK)
            continue;
        struct member_row *file = (struct member_row *)member;
        if (member->type == MEMBER_HARDLINK)
            file = member_table_file_of(file);
        member->type = file->member.target ? MEMBER_HARDLINK : MEMBER_FILE;
        if (!file->member.target)
            file->member.target = member->path;
        member->target = file->member.target;
        member->position = file->packed_position;
        member->hash = file->member.hash;
    }
}

static int write_index(struct pack_writer *writer, struct source *source, struct pack_info *info,
                       struct error *err)
{
    const struct member_table *table = source_table(source);
    struct member **members = malloc((table->list.count + 1) * sizeof *members);
    if (!members)
        return error_set(err, ERR_NOMEM, "writing the index");
    size_t count = 0;
    for (size_t i = 0; i < table->list.count; i++)
        if (table->list.rows[i]->state == ROW_WANTED)
            members[count++] = &table->list.rows[i]->member;
    if (table->out_of_order)
        qsort(members, count, sizeof *members, compare_paths);
    settle_contents(members, count);

    struct pack_index index = {(const struct member *const *)members, count,
                               source_settings(source)->options->jobs};
    int rc = pack_writer_finish(writer, &index, info, err);
    free(members);
    return rc;
}

static int write_output(void *file, uint64_t offset, const void *data, size_t bytes,
                        struct error *err)
{
    return tree_file_write_out(file, offset, data, bytes, err);
}

int source_stream_pack(struct source *source, pack_output *output, void *context, int level,
                       struct source_result *result, struct pack_info *info, struct error *err)
{
    static const struct sink_methods methods = {
        .put = put_chunk, .flush = flush, .abort = abort_frames, .worker_free = free_encoder};
    struct pack_sink sink = {.base = {&methods, .tar_layout = true},
                             .lfs = {source_settings(source), source_pack(source) != NULL}};
    size_t window = (size_t)source_settings(source)->options->jobs + SPARE_FRAMES;
    int rc = pack_writer_new(output, context, level, window, &sink.writer, err);
    if (!rc)
        rc = source_transfer(source, &sink.base, result, err);
    if (!rc)
        rc = write_index(sink.writer, source, info, err);
    pack_writer_free(sink.writer);
    return rc ? rc : read_settings_check_cancel(source_settings(source), err);
}

int source_write_pack(struct source *source, const struct pack_target *target, int level,
                      struct source_result *result, struct pack_info *info, struct error *err)
{
    struct tree_put put = {target->name, 0600,         TREE_NO_MTIME,
                           TREE_ATOMIC,  .sync = true, .temp_tag = target->temp_tag};
    struct tree *tree = NULL;
    struct tree_writer *writer = NULL;
    struct tree_file *file = NULL;
    /* A stream's names are known only once it has been read. */
    int rc = target->old ? source_prepare(source, err) : 0;
    bool listed = !source->container.stream;
    if (!rc && target->old && listed)
        rc = replaced_pack_check(source, target->old, err);
    if (!rc)
        rc = tree_open(target->dir, false, &tree, err);
    if (!rc)
        rc = tree_writer_new(tree, &writer, err);
    if (!rc)
        rc = tree_file_begin(writer, &put, &file, err);
    if (!rc)
        rc = source_stream_pack(source, write_output, file, level, result, info, err);
    if (!rc && target->old && !listed)
        rc = replaced_pack_check(source, target->old, err);
    if (!rc)
        rc = pack_access_grant(source, tree_file_fd(file), target->name, err);
    if (rc)
        tree_file_discard(writer, file);
    else
        rc = tree_file_commit(writer, file, &put, err);
    tree_writer_free(writer);
    tree_close(tree);
    return rc;
}
