#include "source/kinds/container.h"

#include "archive/pack/pack_format.h"
#include "archive/tar/tar_scan.h"
#include "archive/zip/zip_directory.h"
#include "base/text.h"
#include "os/io.h"
#include "source/transfer/lfs_pointer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Browsers sometimes compress a download a second time. */
enum {
    COMPRESSION_LAYERS = 3
};

static const char *spool_dir(void)
{
    const char *dir = getenv("TMPDIR");
    return dir && *dir ? dir : "/tmp";
}

static int spool_failed(const char *purpose, int cause, struct error *err)
{
    error_record(err, ERR_IO, cause, "cannot keep a temporary copy of %s in %s", purpose,
                 spool_dir());
    return error_hint(err, "set TMPDIR to a folder with room for it");
}

int spool_create(const char *purpose, int *fd, struct error *err)
{
    char *path = text_format("%s/hpcstage.XXXXXX", spool_dir());
    if (!path)
        return error_set(err, ERR_NOMEM, "reading %s", purpose);
    int rc = 0;
    if ((*fd = mkstemp(path)) < 0 || unlink(path) || fcntl(*fd, F_SETFD, FD_CLOEXEC)) {
        rc = spool_failed(purpose, errno, err);
        io_close(fd);
    }
    free(path);
    return rc;
}

int spool_write(int fd, const char *purpose, const void *data, size_t bytes, struct error *err)
{
    return io_write(fd, data, bytes) ? spool_failed(purpose, errno, err) : 0;
}

static int spool_bytes(struct byte_stream *in, struct input *spool, struct error *err)
{
    int rc = spool_create(in->name, &spool->fd, err);
    if (rc)
        return rc;
    spool->name = in->name;
    const uint8_t *data;
    size_t bytes;
    while (!rc && !(rc = byte_stream_peek(in, 1, &data, &bytes, err)) && bytes) {
        rc = spool_write(spool->fd, in->name, data, bytes, err);
        byte_stream_consume(in, bytes);
        spool->bytes += bytes;
    }
    return rc;
}

static int not_an_archive(const char *name, const uint8_t *data, size_t bytes, struct error *err)
{
    size_t blank = 0;
    while (blank < bytes && data[blank] && strchr(" \t\r\n", data[blank]))
        blank++;
    bool is_pointer = lfs_pointer_is(data, bytes);
    const char *what = "no archive that we can read, or is cut short";
    if (!bytes)
        what = "empty";
    else if (blank < bytes && data[blank] == '<')
        what = "a web page, not an archive";
    else if (is_pointer)
        what = "a Git LFS pointer, not an archive";
    error_record(err, ERR_DAMAGED, 0, "%s is %s", name, what);
    error_hint(err, is_pointer ? LFS_POINTER_REMEDY
                               : "copy or download it again, with any other parts that it has; "
                                 "`file` shows what it holds");
    return ERR_DAMAGED;
}

/* A tar without members is all zeros, which only its name can tell from other zeros. */
static const struct source_format *identify(const uint8_t *data, size_t bytes, bool expected)
{
    if (expected && bytes >= SOURCE_FORMAT_HEAD_BYTES && !data[0] &&
        !memcmp(data, data + 1, SOURCE_FORMAT_HEAD_BYTES - 1))
        return &format_tar;
    return source_format_of(data, bytes);
}

static int open_seekable(const struct read_settings *settings, const struct input *input,
                         struct container *out, struct error *err)
{
    if (out->format->open_catalog)
        return out->format->open_catalog(settings, input, &out->catalog, err);
    struct byte_stream *in;
    int rc = byte_stream_open_input(settings, input, 0, &in, err);
    return rc ? rc : out->format->open_stream(in, &out->stream, err);
}

/* Takes off any compression. A tar is read as it comes, and is named for the innermost one. Other
 * formats seek, so they need a temporary copy. */
static int open_bytes(struct byte_stream *in, bool expected, struct container *out,
                      struct error *err)
{
    int rc;
    const uint8_t *head;
    size_t bytes;
    uint64_t vouched_bytes = 0;
    for (int layer = 0; !(rc = byte_stream_peek(in, SOURCE_FORMAT_HEAD_BYTES, &head, &bytes, err));
         layer++) {
        const struct source_format *format = identify(head, bytes, expected);
        if (!out->format || format != &format_tar)
            out->format = format && format->decode && layer == COMPRESSION_LAYERS ? NULL : format;
        /* libarchive would take the rest of a member for a file. */
        if (format == &format_tar &&
            tar_volume_lead_bytes(&(struct input){in->name, bytes, .memory = head}, head)) {
            rc = archive_damaged(err, in->name, "it is a later volume of a multi-volume tar");
            error_hint(err, "give the volumes as plain files, named alike but for a number");
            break;
        }
        if (format == &format_tar)
            return member_stream_tar(in, vouched_bytes, &out->stream, err);
        vouched_bytes = format && format->vouches_for ? format->vouches_for(head, bytes) : 0;
        if (!out->format)
            rc = expected ? not_an_archive(in->name, head, bytes, err) : 0;
        else if (out->format->decode && !(rc = out->format->decode(&in, err)))
            continue;
        else if (!rc && !(rc = spool_bytes(in, &out->spool, err)))
            rc = open_seekable(in->settings, &out->spool, out, err);
        break;
    }
    byte_stream_close(in);
    return rc;
}

int container_open_bytes(struct byte_stream *in, struct container *out, struct error *err)
{
    return open_bytes(in, true, out, err);
}

int container_open(const struct read_settings *settings, const struct input *input, bool expected,
                   struct container *out, struct error *err)
{
    uint8_t start[SOURCE_FORMAT_HEAD_BYTES];
    size_t bytes = MIN_OF(sizeof start, input->bytes);
    bool is_pack = false;
    int rc = input_read(input, 0, start, bytes, err);
    if (rc || (source_format_suffix(input->name) && source_format_is_torch(start, bytes)))
        return rc;
    const struct source_format *format = identify(start, bytes, expected);
    /* A zip is found from its end, and may have anything before it. */
    if (!source_format_of(start, bytes) && text_ends_with(input->name, ".zip") &&
        zip_directory_exists(input))
        format = &format_zip;
    if (format && format->needs_suffix && !expected &&
        !text_ends_with(input->name, format->needs_suffix))
        return 0;
    if ((!format || format->decode) && (rc = pack_detect(input, &is_pack, err)))
        return rc;
    if (is_pack || (format && !format->decode)) {
        out->format = is_pack ? &format_pack : format;
        return open_seekable(settings, input, out, err);
    }

    struct byte_stream *in;
    rc = byte_stream_open_input(settings, input, 0, &in, err);
    return rc ? rc : open_bytes(in, expected, out, err);
}

int container_open_ruin(const struct read_settings *settings, const struct input *input,
                        struct container *out, struct error *err)
{
    struct byte_stream *in = NULL;
    out->format = &format_pack;
    int rc = byte_stream_open_input(settings, input, PACK_LEAD_BYTES, &in, err);
    if (!rc && !(rc = decode_pack(&in, err)))
        return member_stream_tar(in, 0, &out->stream, err);
    byte_stream_close(in);
    return rc;
}

void container_close(struct container *container)
{
    member_stream_close(container->stream);
    catalog_close(container->catalog);
    if (container->spool.name)
        io_close(&container->spool.fd);
    *container = (struct container){0};
}
