/* The half of load/files/file_store.h that runs on the workers. */
#include "load/files/file_store.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

void file_reader_free(struct file_reader *reader)
{
    buf_free(&reader->file);
    buf_free(&reader->container);
    zip_member_reader_free(&reader->zip);
    buf_free(&reader->trusted);
    frame_cache_user_free(&reader->cache);
}

struct frame_name {
    uint32_t source, number;
};

/* A stored frame is read whole and checked once, and again after its pack has been written to. */
static int check_frame(struct file_reader *reader, struct frame_name name, struct error *err)
{
    const struct file_source *source = reader->store->sources[name.source];
    struct frame_cache_user *user = &reader->cache;
    uint64_t stamp = source->good_stamp;
    if (source->checked_frames[name.number] == stamp)
        return 0;
    if (frame_cache_user_prepare(user, source->pack, err) ||
        pack_frame_read(source->pack, user->decoder, name.number, PACK_CHECK_FRAME,
                        user->content.data, err))
        return err->code;
    source->checked_frames[name.number] = stamp;
    return 0;
}

static int trust_frame(struct file_reader *reader, struct frame_name name, struct error *err)
{
    struct buf *trusted = &reader->trusted;
    if (check_frame(reader, name, err))
        return err->code;
    if (!trusted->len || memcmp(trusted->data + trusted->len - sizeof name, &name, sizeof name))
        buf_put(trusted, &name, sizeof name);
    return trusted->failed ? error_set(err, ERR_NOMEM, "reading a pack") : 0;
}

int file_reader_check(struct file_reader *reader, struct error *err)
{
    uint64_t start_ns = platform_now_ns();
    int rc = 0;
    for (size_t i = 0; !rc && i < reader->unchecked_count; i++)
        rc = file_source_check(reader->store->sources[reader->unchecked[i]], err);
    const struct frame_name *names = (const struct frame_name *)reader->trusted.data;
    for (size_t i = 0; !rc && i < reader->trusted.len / sizeof *names; i++)
        rc = check_frame(reader, names[i], err);
    buf_clear(&reader->trusted);
    reader->unchecked_count = 0;
    reader->read_ns += platform_now_ns() - start_ns;
    return rc;
}

/* A source that fails stays on the list, so that file_reader_check reports it too. */
static int note_read(struct file_reader *reader, const struct file_source *source,
                     struct error *err)
{
    for (size_t i = reader->unchecked_count; i--;)
        if (reader->unchecked[i] == source->number)
            return 0;
    if (reader->unchecked_count == READER_MAX_UNCHECKED) {
        if (file_source_check(reader->store->sources[reader->unchecked[READER_MAX_UNCHECKED - 1]],
                              err))
            return err->code;
        reader->unchecked_count--;
    }
    reader->unchecked[reader->unchecked_count++] = source->number;
    return 0;
}

/* O_NONBLOCK, so that a FIFO with a sample's name cannot hang a worker. */
static int open_loose(const struct file_source *folder, const struct file_entry *item)
{
    return io_open_at(folder->fd, item->name, O_RDONLY | O_NONBLOCK);
}

static int find_extent(const struct file_source *source, const struct file_entry *item,
                       struct file_extent *out, struct error *err)
{
    if (source->kind == SOURCE_FILE || item->extent == EXTENT_SELF) {
        *out = (struct file_extent){.size = source->input.bytes};
        return 0;
    }
    if (item->extent == EXTENT_LOST)
        return error_set(err, ERR_IO, "it is a link that leads to no file in the archive");
    *out = source->extents[item->extent];
    return 0;
}

int file_store_size(const struct file_store *store, const struct file_entry *item, uint64_t *out,
                    struct error *err)
{
    const struct file_source *source = store->sources[item->source];
    if (source->kind == SOURCE_MADE)
        return source->maker->size ? source->maker->size(source->maker, item->extent, out, err)
                                   : error_set(err, ERR_UNSUPPORTED, "its size is unknown");
    if (source->kind == SOURCE_FOLDER) {
        struct stat st;
        if (fstatat(source->fd, item->name, &st, 0))
            return error_sys(err, errno, "cannot read it");
        *out = st.st_size;
        return 0;
    }
    struct file_extent extent;
    int rc = find_extent(source, item, &extent, err);
    if (!rc)
        *out = extent.size;
    return rc;
}

static int make_room(struct buf *file, uint64_t bytes, struct error *err)
{
    if (bytes > STORE_MAX_FILE_BYTES)
        return error_set(err, ERR_REFUSED, "it has %s, and a sample's file must stay under 2 GiB",
                         text_size(bytes).text);
    buf_clear(file);
    if (!buf_reserve(file, bytes + 1))
        return error_set(err, ERR_NOMEM, "reading %s", text_size(bytes).text);
    file->len = bytes;
    return 0;
}

int file_reader_make_room(struct file_reader *reader, uint64_t bytes, struct error *err)
{
    return make_room(&reader->file, bytes, err);
}

static int read_open_file(int fd, struct buf *file, struct error *err)
{
    struct stat st;
    if (fstat(fd, &st))
        return error_sys(err, errno, "cannot read it");
    if (!S_ISREG(st.st_mode))
        return error_set(err, ERR_IO, "it is not a regular file");
    if (make_room(file, st.st_size, err))
        return err->code;

    ssize_t got = io_read(fd, file->data, file->len);
    if (got < 0)
        return error_sys(err, errno, "cannot read it");
    file->len = got;
    return 0;
}

static int load_loose(struct file_reader *reader, const struct file_source *folder,
                      const struct file_entry *item, struct error *err)
{
    int fd = open_loose(folder, item);
    if (fd < 0)
        return error_sys(err, errno, "cannot open it");
    int rc = read_open_file(fd, &reader->file, err);
    close(fd);
    return rc;
}

struct content_reader {
    struct file_reader *reader;
    const struct file_source *source;
    bool unhashed; /* nothing later checks the bytes of a pack */
};

static int read_block(const struct content_reader *self, size_t number, struct pack_frame block,
                      uint64_t position, void *out, size_t bytes, struct error *err)
{
    struct file_reader *reader = self->reader;
    const struct file_source *source = self->source;
    size_t offset = position - block.position;
    bool kept = node_cache_read(reader->store->node_cache, &reader->cache, source, number, offset,
                                out, bytes);
    /* What is kept was checked as it came, and a stat by path would go to shared storage. */
    if ((!kept || source->fd >= 0) && note_read(reader, source, err))
        return err->code;
    if (kept)
        return 0;
    if (!source->pack)
        return input_read(&source->input, position, out, bytes, err);
    if (!block.stored)
        return frame_cache_read(reader->store->cache, &reader->cache, source->number, number,
                                offset, out, bytes, err);
    if (self->unhashed && trust_frame(reader, (struct frame_name){source->number, number}, err))
        return err->code;
    return pack_read_stored(source->pack, position, out, bytes, err);
}

static int read_content(void *context, uint64_t position, void *out, size_t bytes,
                        struct error *err)
{
    const struct content_reader *self = context;
    const struct file_source *source = self->source;
    const struct file_store *store = self->reader->store;
    if (source->kind == SOURCE_MEMORY)
        return file_store_read_memory(store, source, position, out, bytes, err);
    bool inside = bytes <= source->input.bytes && position <= source->input.bytes - bytes;
    if (!source->pack && !(inside && node_cache_has(store->node_cache, source)))
        return note_read(self->reader, source, err)
                   ? err->code
                   : input_read(&source->input, position, out, bytes, err);

    for (size_t done = 0, part; done < bytes; done += part, position += part) {
        size_t number = file_source_block_at(source, position);
        struct pack_frame block = file_source_block(source, number);
        part = MIN_OF(bytes - done, block.position + block.bytes - position);
        if (read_block(self, number, block, position, (uint8_t *)out + done, part, err))
            return err->code;
    }
    return 0;
}

static int load_zip_member(struct file_reader *reader, const struct file_source *source,
                           const struct zip_entry *entry, struct error *err)
{
    if (zip_member_check(entry, err) || make_room(&reader->file, entry->size, err))
        return err->code;
    struct input zip = source->input;
    zip.read = read_content;
    zip.context = &(struct content_reader){reader, source};
    return zip_member_read(&reader->zip, &zip, entry, reader->file.data, err);
}

static int load_member(struct file_reader *reader, const struct file_source *source,
                       const struct file_entry *item, struct error *err)
{
    struct buf *file = &reader->file;
    struct file_extent extent;
    if (find_extent(source, item, &extent, err))
        return err->code;
    if (source->kind == SOURCE_ZIP)
        return load_zip_member(reader, source, &source->zip.entries[extent.zip_number], err);
    if (make_room(file, extent.size, err) ||
        read_content(&(struct content_reader){reader, source}, extent.position, file->data,
                     file->len, err))
        return err->code;

    if (source->pack && member_hash(file->data, file->len) != extent.hash) {
        error_record(err, ERR_DAMAGED, 0, "its content does not match the hash in the pack");
        return error_hint(err, "hpcstage verify lists the damage");
    }
    return 0;
}

static void count_read(struct file_reader *reader, uint64_t start_ns, uint64_t bytes)
{
    reader->read_ns += platform_now_ns() - start_ns;
    reader->bytes_read += bytes;
}

int file_store_load(struct file_reader *reader, const struct file_entry *item, struct error *err)
{
    const struct file_source *source = reader->store->sources[item->source];
    uint64_t start_ns = platform_now_ns();
    if (source->kind == SOURCE_MADE) {
        /* It may read other files, which must not count twice. */
        const uint64_t read_ns = reader->read_ns, bytes_read = reader->bytes_read;
        int rc = source->maker->load(source->maker, reader, item->extent, err);
        reader->read_ns = read_ns;
        count_read(reader, start_ns, rc || reader->bytes_read != bytes_read ? 0 : reader->file.len);
        return rc;
    }
    int rc = source->kind == SOURCE_FOLDER ? load_loose(reader, source, item, err)
                                           : load_member(reader, source, item, err);
    count_read(reader, start_ns, rc ? 0 : reader->file.len);
    return rc;
}

static bool split_loose(const struct file_source *folder, const struct file_entry *item,
                        const struct iovec slices[2], size_t bytes)
{
    int fd = open_loose(folder, item);
    if (fd < 0)
        return false;

    /* Room for one byte too many tells a longer file without a call to fstat. */
    char excess;
    const struct iovec all[] = {slices[0], slices[1], {&excess, 1}};
    bool whole = readv(fd, all, COUNT_OF(all)) == (ssize_t)bytes;
    close(fd);
    return whole;
}

bool file_store_load_split(struct file_reader *reader, const struct file_entry *item,
                           const struct iovec slices[2])
{
    const struct file_source *source = reader->store->sources[item->source];
    size_t bytes = slices[0].iov_len + slices[1].iov_len;
    uint64_t start_ns = platform_now_ns();
    struct file_extent extent;
    struct error ignored;

    bool whole = false;
    if (source->kind == SOURCE_FOLDER)
        whole = split_loose(source, item, slices, bytes);
    else if (source->kind == SOURCE_TAR && !node_cache_has(reader->store->node_cache, source))
        whole = !find_extent(source, item, &extent, &ignored) && extent.size == bytes &&
                !note_read(reader, source, &ignored) &&
                !input_read_scattered(&source->input, extent.position, slices, 2, &ignored);
    count_read(reader, start_ns, whole ? bytes : 0);
    return whole;
}

int file_store_read_range(struct file_reader *reader, const struct file_entry *item,
                          uint64_t offset, void *out, size_t bytes, struct error *err)
{
    const struct file_source *source = reader->store->sources[item->source];
    uint64_t start_ns = platform_now_ns();
    struct file_extent extent;
    int rc = find_extent(source, item, &extent, err);
    if (!rc)
        rc = read_content(&(struct content_reader){reader, source, .unhashed = true},
                          extent.position + offset, out, bytes, err);
    count_read(reader, start_ns, rc ? 0 : bytes);
    return rc;
}
