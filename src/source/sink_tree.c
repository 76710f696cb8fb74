/* Extraction: a source's members go into a tree that nobody else sees yet. */
#include "source/contents.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/thread.h"
#include "source/transfer/lfs_pointer.h"
#include "tree/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS_A_JOB = 1024,
    BARE_MEMBERS_A_THREAD = 128
};

struct tree_sink {
    struct sink base;
    struct tree *tree;
    const struct read_settings *settings;
    const struct member_rows *rows;
    struct lfs_guard lfs;
};

static int need_writer(struct sink *sink, void **worker, struct error *err)
{
    struct tree_writer *writer = *worker;
    int rc = writer ? 0 : tree_writer_new(((struct tree_sink *)sink)->tree, &writer, err);
    *worker = writer;
    return rc;
}

/* Whatever mode an archive claims, the owner can read what was staged. */
static struct tree_put put_for(const struct member_row *row)
{
    return (struct tree_put){
        .path = row->member.path,
        .mode = row->member.mode | S_IRUSR | (row->member.type == MEMBER_DIR ? S_IXUSR : 0),
        .mtime = {.tv_sec = (time_t)row->member.mtime_s},
        .route = TREE_DIRECT,
    };
}

static int begin(struct sink *sink, void **worker, const struct member_row *row, void **out,
                 struct error *err)
{
    struct tree_put put = put_for(row);
    struct tree_file *file = NULL;
    int rc = need_writer(sink, worker, err);
    if (!rc)
        rc = tree_file_begin(*worker, &put, &file, err);
    *out = file;
    return rc;
}

static int end(struct sink *sink, void **worker, const struct member_row *row, void *file,
               bool whole, struct error *err)
{
    struct tree_put put = put_for(row);
    int rc = need_writer(sink, worker, err);
    if (rc)
        return rc;
    if (whole && !(rc = tree_file_resize(file, row->member.size, err)))
        return tree_file_commit(*worker, file, &put, err);
    tree_file_discard(*worker, file);
    return rc;
}

static int put_chunk(struct sink *sink, void **worker, const struct member_chunk *chunk,
                     struct error *err)
{
    if (chunk->file) {
        bool hole = !chunk->data[0] && !memcmp(chunk->data, chunk->data + 1, chunk->bytes - 1);
        return hole ? 0
                    : tree_file_write(chunk->file, chunk->offset, chunk->data, chunk->bytes, err);
    }
    struct tree_put put = put_for(chunk->row);
    int rc = lfs_pointer_check(&((struct tree_sink *)sink)->lfs, chunk, err);
    if (!rc)
        rc = need_writer(sink, worker, err);
    return rc ? rc : tree_put_file(*worker, &put, chunk->data, chunk->bytes, err);
}

static int retract(struct sink *sink, void **worker, const struct member_row *row,
                   struct error *err)
{
    struct tree_put put = put_for(row);
    int rc = need_writer(sink, worker, err);
    return rc ? rc : tree_remove(*worker, &put, err);
}

static void free_writer(void *worker)
{
    tree_writer_free(worker);
}

static int put_bare(struct tree_writer *writer, const struct member_row *row, struct error *err)
{
    struct tree_put put = put_for(row);
    if (row->member.type == MEMBER_DIR)
        return tree_make_dir(writer, put.path, put.mode, put.mtime, err);
    if (row->member.type == MEMBER_SYMLINK)
        return tree_put_symlink(writer, &put, row->member.target, err);
    return tree_put_hardlink(writer, &put, row->member.target, err);
}

/* Folders and links wait until the files are there and every name is final. */
static int put_bare_members(void *state, size_t job, struct error *err)
{
    struct tree_sink *self = state;
    void *writer = NULL;
    int rc = read_settings_check_cancel(self->settings, err);
    size_t stop = MIN_OF((job + 1) * ROWS_A_JOB, self->rows->count);
    for (size_t i = job * ROWS_A_JOB; i < stop && !rc; i++) {
        const struct member_row *row = self->rows->rows[i];
        if (row->state == ROW_WANTED && row->member.type != MEMBER_FILE &&
            !(rc = need_writer(&self->base, &writer, err)))
            rc = put_bare(writer, row, err);
    }
    tree_writer_free(writer);
    return rc;
}

/* The top folder exists even if the filters chose nothing in it. */
static int make_top(struct tree_sink *self, const char *top, struct error *err)
{
    void *writer = NULL;
    struct tree_entry found;
    int rc = need_writer(&self->base, &writer, err);
    if (!rc && !(rc = tree_stat(writer, top, &found, err)) && found.type == ENTRY_NONE)
        rc = tree_make_dir(writer, top, 0777, TREE_NO_MTIME, err);
    tree_writer_free(writer);
    return rc;
}

static bool climbs_out(const struct member *link)
{
    const char *target = link->target;
    for (const char *at = link->path; (at = strchr(at, '/')); at++)
        if (text_starts_with(target, "../"))
            target += strlen("../");
    return text_starts_with(target, "../");
}

/* An archive does not hold what such links point to, so nothing can mend them here. */
static void warn_of_links_out(const struct tree_sink *self)
{
    for (size_t i = 0; i < self->rows->count; i++) {
        const struct member_row *row = self->rows->rows[i];
        if (row->state == ROW_WANTED && row->member.type == MEMBER_SYMLINK &&
            climbs_out(&row->member)) {
            progress_notice(self->settings->progress, NOTICE_WARNING,
                            "%s has links to files that it does not hold, such as %s, to %s",
                            self->settings->name, row->member.path, row->member.target);
            return;
        }
    }
}

static int complete(struct tree_sink *self, const struct source_result *result, struct error *err)
{
    uint64_t threads = (result->folders + result->links) / BARE_MEMBERS_A_THREAD + 1;
    int rc = thread_team_each((int)MIN_OF(threads, (uint64_t)self->base.threads),
                              (self->rows->count + ROWS_A_JOB - 1) / ROWS_A_JOB, put_bare_members,
                              self, err);
    if (!rc && *result->top)
        rc = make_top(self, result->top, err);
    return rc ? rc : tree_finish(self->tree, self->base.threads, err);
}

int source_extract(struct source *source, const char *dir, const char *shown,
                   struct source_result *out, struct error *err)
{
    static const struct sink_methods methods = {begin, end, put_chunk, .retract = retract,
                                                .worker_free = free_writer};
    const struct read_settings *settings = source_settings(source);
    struct tree_sink sink = {
        .base = {&methods, .keep_going = settings->options->salvage},
        .settings = settings,
        .rows = &source_table(source)->list,
        .lfs = {settings, source_pack(source) != NULL},
    };
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, errno, "cannot open %s", shown);
    sink.base.threads = platform_io_threads(fd, settings->options->jobs);
    io_close(&fd);

    int rc = tree_open_as(dir, shown, false, &sink.tree, err);
    if (!rc)
        rc = source_transfer(source, &sink.base, out, err);
    if (!rc)
        rc = complete(&sink, out, err);
    if (!rc && out->links && !settings->options->keep_links &&
        strcmp(source_kind(source), "folder"))
        warn_of_links_out(&sink);
    tree_close(sink.tree);
    return rc;
}
