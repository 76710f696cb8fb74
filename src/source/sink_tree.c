/* Extraction: a source's members go into a tree that nobody else sees yet. */
#include "source/contents.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "source/transfer/lfs_pointer.h"
#include "tree/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
    ITEMS_A_JOB = 1024,
    BARE_MEMBERS_A_THREAD = 128
};

struct tree_sink {
    struct sink base;
    struct tree *tree;
    const struct context *context;
    const struct item_list *items;
    struct lfs_guard lfs;
    struct error_latch failure;
};

static int need_writer(struct sink *sink, void **worker, struct error *err)
{
    struct tree_writer *writer = *worker;
    int rc = writer ? 0 : tree_writer_new(((struct tree_sink *)sink)->tree, &writer, err);
    *worker = writer;
    return rc;
}

static struct tree_put put_for(const struct item *item)
{
    return (struct tree_put){
        .path = item->member.path,
        .mode = item->member.mode,
        .mtime = {.tv_sec = (time_t)item->member.mtime_s},
        .route = TREE_DIRECT,
    };
}

static int begin(struct sink *sink, void **worker, const struct item *item, void **out,
                 struct error *err)
{
    struct tree_put put = put_for(item);
    struct tree_file *file = NULL;
    int rc = need_writer(sink, worker, err);
    if (!rc)
        rc = tree_file_begin(*worker, &put, &file, err);
    *out = file;
    return rc;
}

static int end(struct sink *sink, void **worker, const struct item *item, void *file, bool whole,
               struct error *err)
{
    struct tree_put put = put_for(item);
    int rc = need_writer(sink, worker, err);
    if (rc)
        return rc;
    if (whole && !(rc = tree_file_resize(file, item->member.size, err)))
        return tree_file_commit(*worker, file, &put, err);
    tree_file_discard(*worker, file);
    return rc;
}

static int put_piece(struct sink *sink, void **worker, const struct piece *piece, struct error *err)
{
    if (piece->file) {
        bool hole = !piece->data[0] && !memcmp(piece->data, piece->data + 1, piece->bytes - 1);
        return hole ? 0
                    : tree_file_write(piece->file, piece->offset, piece->data, piece->bytes, err);
    }
    struct tree_put put = put_for(piece->item);
    int rc = lfs_pointer_check(&((struct tree_sink *)sink)->lfs, piece, err);
    if (!rc)
        rc = need_writer(sink, worker, err);
    return rc ? rc : tree_put_file(*worker, &put, piece->data, piece->bytes, err);
}

static int retract(struct sink *sink, void **worker, const struct item *item, struct error *err)
{
    struct tree_put put = put_for(item);
    int rc = need_writer(sink, worker, err);
    return rc ? rc : tree_remove(*worker, &put, err);
}

static void free_writer(void *worker)
{
    tree_writer_free(worker);
}

static int put_bare(struct tree_writer *writer, const struct item *item, struct error *err)
{
    struct tree_put put = put_for(item);
    if (item->member.type == MEMBER_DIR)
        return tree_make_dir(writer, put.path, put.mode, put.mtime, err);
    if (item->member.type == MEMBER_SYMLINK)
        return tree_put_symlink(writer, &put, item->member.target, err);
    return tree_put_hardlink(writer, &put, item->member.target, err);
}

/* Folders and links wait until the files are there and every name is final. */
static void put_bare_members(void *state, size_t job)
{
    struct tree_sink *self = state;
    void *writer = NULL;
    struct error err;
    int rc = context_check(self->context, &err);
    size_t stop = MIN_OF((job + 1) * ITEMS_A_JOB, self->items->count);
    for (size_t i = job * ITEMS_A_JOB; i < stop && !rc; i++) {
        const struct item *item = self->items->items[i];
        if (item->state == ITEM_WANTED && item->member.type != MEMBER_FILE &&
            !(rc = need_writer(&self->base, &writer, &err)))
            rc = put_bare(writer, item, &err);
    }
    if (rc)
        error_latch_trip(&self->failure, &err);
    tree_writer_free(writer);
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
    for (size_t i = 0; i < self->items->count; i++) {
        const struct item *item = self->items->items[i];
        if (item->state == ITEM_WANTED && item->member.type == MEMBER_SYMLINK &&
            climbs_out(&item->member)) {
            progress_notice(self->context->progress, NOTICE_WARNING,
                            "%s has links to files that it does not hold, such as %s, to %s",
                            self->context->name, item->member.path, item->member.target);
            return;
        }
    }
}

static int complete(struct tree_sink *self, const struct source_result *result, struct error *err)
{
    uint64_t threads = (result->folders + result->links) / BARE_MEMBERS_A_THREAD + 1;
    parallel_for((self->items->count + ITEMS_A_JOB - 1) / ITEMS_A_JOB, put_bare_members, self,
                 (int)MIN_OF(threads, (uint64_t)self->base.threads));
    int rc = error_latch_take(&self->failure, err);
    if (!rc && *result->top)
        rc = make_top(self, result->top, err);
    return rc ? rc : tree_finish(self->tree, self->base.threads, err);
}

int source_extract(struct source *source, const char *dir, struct source_result *out,
                   struct error *err)
{
    static const struct sink_methods methods = {begin, end, put_piece, .retract = retract,
                                                .worker_free = free_writer};
    const struct context *context = source_context(source);
    struct tree_sink sink = {
        .base = {&methods, .keep_going = context->options->salvage},
        .context = context,
        .items = &source_roster(source)->list,
        .lfs = {context, source_pack(source) != NULL},
    };
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, errno, "cannot open %s", dir);
    sink.base.threads = platform_io_threads(fd, context->options->jobs);
    io_close(&fd);

    int rc = tree_open(dir, false, &sink.tree, err);
    if (!rc)
        rc = source_transfer(source, &sink.base, out, err);
    if (!rc)
        rc = complete(&sink, out, err);
    if (!rc && out->links && !context->options->keep_links && strcmp(source_kind(source), "folder"))
        warn_of_links_out(&sink);
    tree_close(sink.tree);
    return rc;
}
