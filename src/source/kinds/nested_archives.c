/* --nested: a stream in which inner archives are unpacked in flight. */
#include "source/kinds/container.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEPTH_LIMIT = 8
};

/* An inner archive that is open. */
struct level {
    char *name;   /* for messages */
    char *folder; /* where its members go */
    struct container container;
    struct member_table table; /* where the container is a catalog */
    struct byte_stream *file;  /* in place of both, if it turned out to be a checkpoint */
};

struct nested_stream {
    struct member_stream base;
    const struct read_settings *settings;
    struct member_stream *outer;
    struct level levels[DEPTH_LIMIT];
    size_t depth;
    struct buf path, target;
};

/* The content of a stream's current member. */
struct member_bytes {
    struct byte_stream base;
    struct member_stream *stream;
    uint64_t left;
};

static int pull_member(struct byte_stream *in, uint8_t *data, size_t bytes, size_t *got,
                       struct error *err)
{
    struct member_bytes *self = (struct member_bytes *)in;
    *got = MIN_OF(bytes, self->left);
    self->left -= *got;
    return self->stream->methods->read(self->stream, data, *got, err);
}

static struct member_stream *innermost(struct nested_stream *self)
{
    return self->depth ? self->levels[self->depth - 1].container.stream : self->outer;
}

static struct byte_stream *open_file(const struct nested_stream *self)
{
    return self->depth ? self->levels[self->depth - 1].file : NULL;
}

static void leave(struct nested_stream *self)
{
    struct level *level = &self->levels[--self->depth];
    byte_stream_close(level->file);
    container_close(&level->container);
    member_table_free(&level->table);
    free(level->name);
    free(level->folder);
}

static int open_level(struct level *level, const struct read_settings *settings,
                      struct member_stream *parent, uint64_t bytes, struct error *err)
{
    static const struct byte_stream_methods methods = {pull_member};
    struct byte_stream *in;
    int rc =
        byte_stream_new(&methods, sizeof(struct member_bytes), settings, level->name, &in, err);
    if (rc)
        return rc;
    ((struct member_bytes *)in)->stream = parent;
    ((struct member_bytes *)in)->left = bytes;

    const uint8_t *head;
    size_t head_bytes;
    level->file = in;
    if ((rc = byte_stream_peek(in, SOURCE_FORMAT_HEAD_BYTES, &head, &head_bytes, err)) ||
        source_format_is_torch(head, head_bytes))
        return rc;
    level->file = NULL;

    struct container *container = &level->container;
    if ((rc = container_open_bytes(in, container, err)) || !container->catalog)
        return rc;
    if ((rc = container->catalog->methods->list(container->catalog, &level->table, err)))
        return rc;
    member_table_finish(&level->table);
    return member_stream_catalog(container->catalog, &level->table, &container->stream, err);
}

/* Opens the archive `member`, which becomes the folder for its contents. */
static int enter(struct nested_stream *self, struct member *member, size_t stem_len,
                 struct error *err)
{
    if (self->depth == DEPTH_LIMIT) {
        error_record(err, ERR_REFUSED, 0, "%s: %s lies inside more than %d archives",
                     self->settings->name, member->path, DEPTH_LIMIT);
        return error_hint(err, "leave it out with --exclude, or do without --nested");
    }
    struct member_stream *parent = innermost(self);
    struct level *level = &self->levels[self->depth++];
    *level = (struct level){
        .name = text_format("%s in %s", member->path, self->settings->name),
        .folder = strndup(member->path, stem_len),
        .table = {self->settings, .unfiltered = true},
    };
    if (!level->name || !level->folder)
        return error_set(err, ERR_NOMEM, "reading %s", self->settings->name);

    int rc = open_level(level, self->settings, parent, member->size, err);
    if (level->file)
        return rc;
    *member = (struct member){
        .path = level->folder, .mtime_s = member->mtime_s, .mode = 0755, .type = MEMBER_DIR};
    return rc;
}

/* Returns `path` as seen from outside every archive, tidied; NULL without memory. */
static const char *place(const struct nested_stream *self, struct buf *out, const char *path)
{
    buf_clear(out);
    buf_puts(out, self->depth ? self->levels[self->depth - 1].folder : "");
    buf_put_u8(out, '/');
    buf_puts(out, path);
    char *text = buf_text(out);
    if (text)
        path_tidy(text);
    return text;
}

static int next(struct member_stream *stream, struct member *member, struct error *err)
{
    struct nested_stream *self = (struct nested_stream *)stream;
    int rc;
    if (open_file(self))
        leave(self);
    while (!(rc = innermost(self)->methods->next(innermost(self), member, err)) && !member->path &&
           self->depth)
        leave(self);
    if (rc || !member->path)
        return rc;

    bool is_link = member->type == MEMBER_HARDLINK;
    if (!(member->path = place(self, &self->path, member->path)) ||
        (is_link && !(member->target = place(self, &self->target, member->target))))
        return error_set(err, ERR_NOMEM, "reading %s", self->settings->name);

    size_t suffix_len = member->type == MEMBER_FILE ? source_format_suffix(member->path) : 0;
    if (!suffix_len || path_fault(member->path))
        return 0;
    enum member_filter_verdict verdict;
    rc = member_filter_test(&self->settings->filter, member->path, false, &verdict, err);
    if (rc || verdict == FILTER_EXCLUDED || verdict == FILTER_MAC_FILE)
        return rc;
    return enter(self, member, strlen(member->path) - suffix_len, err);
}

static int read_content(struct member_stream *stream, uint8_t *data, size_t bytes,
                        struct error *err)
{
    struct nested_stream *self = (struct nested_stream *)stream;
    if (!open_file(self))
        return innermost(self)->methods->read(innermost(self), data, bytes, err);
    int rc = 0;
    for (size_t got = 0; !rc && bytes; data += got, bytes -= got)
        if (!(rc = byte_stream_read(open_file(self), data, bytes, &got, err)) && !got)
            rc = archive_damaged(err, open_file(self)->name, "it is cut short");
    return rc;
}

static void release(struct member_stream *stream)
{
    struct nested_stream *self = (struct nested_stream *)stream;
    while (self->depth)
        leave(self);
    member_stream_close(self->outer);
    buf_free(&self->path);
    buf_free(&self->target);
}

int member_stream_nested(const struct read_settings *settings, struct member_stream *outer,
                         struct member_stream **out, struct error *err)
{
    static const struct member_stream_methods methods = {next, read_content, release};
    struct nested_stream *self = calloc(1, sizeof *self);
    *out = (struct member_stream *)self;
    if (!self) {
        member_stream_close(outer);
        return error_set(err, ERR_NOMEM, "reading %s", settings->name);
    }
    self->base.methods = &methods;
    self->settings = settings;
    self->outer = outer;
    return 0;
}
