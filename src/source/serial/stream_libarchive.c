/* The streams that libarchive reads: tar in every dialect, 7z, and rarer methods within a zip. */
#include "source/serial/member_stream.h"

#include "archive/tar/tar_header.h"
#include "source/serial/bridge.h"

#include <archive_entry.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#ifdef __APPLE__
#include <xlocale.h>
#define UTF8_LOCALE "UTF-8"
#else
#define UTF8_LOCALE "C.UTF-8"
#endif

struct archive_stream {
    struct member_stream base;
    struct bridge bridge;
    bool is_tar;
    uint64_t vouched_bytes;
    /* Tar names keep their bytes in the C locale, which is ours; 7z's UTF-16 needs a UTF-8 one. */
    locale_t locale;

    struct archive_entry *entry;
    uint64_t offset; /* read so far, of the entry */
    /* libarchive's current block. A gap before it is a hole. */
    const uint8_t *block;
    size_t block_bytes;
    uint64_t block_offset;
};

void member_stream_close(struct member_stream *stream)
{
    if (stream)
        stream->methods->release(stream);
    free(stream);
}

static int fail_in_entry(const struct archive_stream *self, struct error *err)
{
    int rc = bridge_error(&self->bridge, err);
    const char *path = self->entry ? archive_entry_pathname(self->entry) : NULL;
    if (path && rc != ERR_CANCELLED)
        error_prefix(err, "cannot read %s", path);
    return rc;
}

/* A tar cut between two members looks whole to libarchive. One that its writer never closed is
 * whole, if the compression around it shows that nothing was lost since. */
static int check_end_blocks(const struct archive_stream *self, uint64_t members_end,
                            struct error *err)
{
    const struct bridge *bridge = &self->bridge;
    if (bridge->failure.code)
        return bridge_error(bridge, err);
    if (bridge->fed_bytes == members_end)
        return members_end <= self->vouched_bytes
                   ? 0
                   : tar_refuse_without_end(bridge->name, bridge->in->input, err);
    if (bridge->fed_bytes < members_end + TAR_BLOCK_BYTES || bridge->nonzero_end > members_end)
        return archive_damaged(err, bridge->name, "it is cut short, without tar's end blocks");
    /* Zeros that come out of a decoder were written on purpose. */
    return bridge->in->below ? 0
                             : tar_check_padding(bridge->name, bridge->in->input, 0, members_end,
                                                 bridge->fed_bytes, err);
}

/* Maven's archiver leaves junk in the second end block, which libarchive takes for a bad header. */
static bool ends_in_junk(struct archive_stream *self, uint64_t members_end)
{
    const struct bridge *bridge = &self->bridge;
    uint64_t end = members_end + TAR_END_BYTES;
    return (uint64_t)archive_filter_bytes(bridge->archive, 0) == end &&
           archive_read_next_header(bridge->archive, &self->entry) == ARCHIVE_EOF &&
           !bridge->failure.code && bridge->fed_bytes == end;
}

/* Most warnings are about character sets or access lists, which do not concern us. */
static bool is_harmless(const struct bridge *bridge, int result)
{
    const char *cause = archive_error_string(bridge->archive);
    return result == ARCHIVE_OK ||
           (result == ARCHIVE_WARN &&
            !(cause && (strstr(cause, "alformed") || strstr(cause, "nvalid pax"))));
}

static int describe(struct archive_stream *self, struct member *member, struct error *err)
{
    struct archive_entry *entry = self->entry;
    *member = (struct member){
        .path = archive_entry_pathname(entry),
        .mtime_s = archive_entry_mtime(entry),
        .mode = archive_entry_perm(entry) & 07777,
        .type = MEMBER_OTHER,
    };
    if ((member->target = archive_entry_hardlink(entry))) {
        member->type = MEMBER_HARDLINK;
    } else if (archive_entry_filetype(entry) == AE_IFLNK) {
        member->type = MEMBER_SYMLINK;
        member->target = archive_entry_symlink(entry) ? archive_entry_symlink(entry) : "";
    } else if (archive_entry_filetype(entry) == AE_IFDIR) {
        member->type = MEMBER_DIR;
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
        member->type = MEMBER_FILE;
        member->size = (uint64_t)archive_entry_size(entry);
    }
    if (member->path)
        return 0;
    error_record(err, ERR_UNSUPPORTED, 0, "%s has a member whose name cannot be read",
                 self->bridge.name);
    return error_hint(err, "names outside ASCII in a 7z need the " UTF8_LOCALE
                           " locale, or the hpcstage that `hpcsync install` brings");
}

static int advance(struct archive_stream *self, struct member *member, struct error *err)
{
    struct archive *archive = self->bridge.archive;
    if (self->entry && archive_read_data_skip(archive) != ARCHIVE_OK)
        return fail_in_entry(self, err);
    uint64_t members_end = (uint64_t)archive_filter_bytes(archive, 0);

    self->offset = self->block_offset = self->block_bytes = 0;
    int result = archive_read_next_header(archive, &self->entry);
    member->path = NULL;
    if (result == ARCHIVE_EOF)
        return self->is_tar ? check_end_blocks(self, members_end, err) : 0;
    if (result == ARCHIVE_RETRY && self->is_tar && ends_in_junk(self, members_end))
        return 0;
    if (!is_harmless(&self->bridge, result) || (result != ARCHIVE_OK && !self->is_tar))
        return bridge_error(&self->bridge, err);
    return describe(self, member, err);
}

static int next(struct member_stream *stream, struct member *member, struct error *err)
{
    struct archive_stream *self = (struct archive_stream *)stream;
    locale_t saved = self->locale ? uselocale(self->locale) : (locale_t)0;
    int rc = advance(self, member, err);
    if (saved)
        uselocale(saved);
    return rc;
}

static int next_block(struct archive_stream *self, struct error *err)
{
    const void *block = NULL;
    la_int64_t offset = 0;
    int result = archive_read_data_block(self->bridge.archive, &block, &self->block_bytes, &offset);
    self->block = block;
    self->block_offset = (uint64_t)offset;
    if (result == ARCHIVE_EOF)
        self->block_bytes = 0;
    /* A sparse file that ends in a hole has its end at a later offset. */
    if (result == ARCHIVE_EOF
            ? offset <= (la_int64_t)self->offset
            : result != ARCHIVE_OK || (self->block_bytes && offset < (la_int64_t)self->offset))
        return fail_in_entry(self, err);
    return 0;
}

static int read_content(struct member_stream *stream, uint8_t *data, size_t bytes,
                        struct error *err)
{
    struct archive_stream *self = (struct archive_stream *)stream;
    while (bytes) {
        size_t share = 0;
        if (self->offset < self->block_offset) {
            share = MIN_OF(bytes, self->block_offset - self->offset);
            memset(data, 0, share);
        } else if (self->offset < self->block_offset + self->block_bytes) {
            size_t from = self->offset - self->block_offset;
            share = MIN_OF(bytes, self->block_bytes - from);
            memcpy(data, self->block + from, share);
        } else if (next_block(self, err)) {
            return err->code;
        }
        self->offset += share;
        data += share;
        bytes -= share;
    }
    return 0;
}

static void release(struct member_stream *stream)
{
    struct archive_stream *self = (struct archive_stream *)stream;
    archive_read_free(self->bridge.archive);
    byte_stream_close(self->bridge.in);
    if (self->locale)
        freelocale(self->locale);
}

static int support_tar(struct archive *archive)
{
    bool failed = archive_read_support_format_tar(archive) ||
                  archive_read_set_options(archive, "tar:read_concatenated_archives,tar:!mac-ext");
    return failed ? ARCHIVE_FATAL : ARCHIVE_OK;
}

static int start(struct byte_stream *in, bridge_setup *setup, bool seeks,
                 struct member_stream **out, struct error *err)
{
    static const struct member_stream_methods methods = {next, read_content, release};
    struct archive_stream *self = calloc(1, sizeof *self);
    if (!self) {
        int rc = error_set(err, ERR_NOMEM, "reading %s", in->name);
        byte_stream_close(in);
        return rc;
    }
    self->base.methods = &methods;
    self->is_tar = setup == support_tar;
    if (seeks)
        self->locale = newlocale(LC_CTYPE_MASK, UTF8_LOCALE, (locale_t)0);
    *out = &self->base;
    return bridge_open(&self->bridge, in, setup, seeks, err);
}

int member_stream_tar(struct byte_stream *in, uint64_t vouched_bytes, struct member_stream **out,
                      struct error *err)
{
    int rc = start(in, support_tar, false, out, err);
    if (!rc)
        ((struct archive_stream *)*out)->vouched_bytes = vouched_bytes;
    return rc;
}

int member_stream_7z(struct byte_stream *in, struct member_stream **out, struct error *err)
{
    return start(in, archive_read_support_format_7zip, true, out, err);
}

int member_stream_zip_member(struct byte_stream *in, struct member_stream **out, struct error *err)
{
    int rc = start(in, archive_read_support_format_zip_streamable, false, out, err);
    if (rc)
        return rc;
    /* Its warnings are about the name, which the caller has from the central directory. */
    struct bridge *bridge = &((struct archive_stream *)*out)->bridge;
    struct archive_entry *entry;
    int result = archive_read_next_header(bridge->archive, &entry);
    return result == ARCHIVE_OK || result == ARCHIVE_WARN ? 0 : bridge_error(bridge, err);
}
