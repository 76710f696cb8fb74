/* What can be told of a source before it is read: whether it has changed, and its size. */
#include "source/source_private.h"

#include "tree/entry.h"

#include <errno.h>

static void put_patterns(struct buf *out, const char *const *patterns)
{
    for (; patterns && *patterns; patterns++) {
        buf_put_u8(out, 1);
        buf_put_string(out, *patterns);
    }
    buf_put_u8(out, 0);
}

/* Not the device number, which differs from node to node. */
static void put_file_state(struct buf *out, const struct stat *st)
{
    struct tree_entry entry;
    tree_entry_from_stat(&entry, st);
    buf_put_u64(out, entry.inode);
    buf_put_u64(out, entry.size);
    buf_put_svarint(out, entry.mtime_s);
    buf_put_u32(out, entry.mtime_ns);
    buf_put_svarint(out, entry.ctime_ns);
}

static int put_state(struct source *source, struct buf *out, struct error *err)
{
    if (source_pack(source)) {
        buf_put_u64(out, pack_info(source_pack(source))->root_hash);
        return 0;
    }
    buf_put_string(out, source->base);
    if (S_ISDIR(source->st.st_mode)) {
        int rc = source_prepare(source, err);
        if (!rc)
            buf_put(out, &source->container.catalog->stamp, sizeof(struct hash128));
        return rc;
    }
    if (!source->parts.count)
        put_file_state(out, &source->st);
    for (size_t i = 0; i < source->parts.count; i++) {
        struct stat st;
        if (stat(source->parts.parts[i].path, &st))
            return error_sys(err, errno, "cannot read %s", source->parts.parts[i].path);
        put_file_state(out, &st);
    }
    return 0;
}

void source_put_options(struct buf *out, const struct source_options *options)
{
    put_patterns(out, options->includes);
    put_patterns(out, options->excludes);
    buf_put_varint(out, options->strip_components);
    buf_put_u8(out, options->nested | options->keep_mac_files << 1 | options->salvage << 2 |
                        options->follow_links << 3 | options->keep_links << 4 |
                        options->keep_lfs_pointers << 5);
    if (options->name_encoding)
        buf_put_string(out, options->name_encoding);
}

int source_fingerprint(struct source *source, struct hash128 *out, bool *known, struct error *err)
{
    *out = (struct hash128){0};
    if (!(*known = !source->is_stdin && !source_is_pipe(source)))
        return 0;

    struct buf state = {0};
    source_put_options(&state, source->settings.options);
    int rc = put_state(source, &state, err);
    if (!rc && state.failed)
        rc = error_set(err, ERR_NOMEM, "opening %s", source->settings.name);
    if (!rc)
        *out = hash128(state.data, state.len);
    buf_free(&state);
    return rc;
}

bool source_tells_size(const struct source *source)
{
    return source->container.catalog && !source->settings.options->nested;
}

int source_measure(struct source *source, uint64_t block_bytes, struct source_size *out,
                   struct error *err)
{
    const struct source_options *options = source->settings.options;
    *out = (struct source_size){0};
    int rc = source_is_pipe(source) ? 0 : source_prepare(source, err);
    if (rc || source_is_pipe(source))
        return rc;
    if (source->container.stream) {
        /* Compression does not make data larger, but headers and padding do. */
        bool whole = !options->includes && !options->excludes && !options->strip_components;
        const struct source_format *format = source->container.format;
        if (whole && format && !format->open_catalog)
            out->bytes = source->input.bytes - source->input.bytes / 16;
        return 0;
    }

    out->exact = true;
    block_bytes = MAX_OF(block_bytes, 1);
    for (size_t i = 0; i < source->table.list.count; i++) {
        const struct member_row *row = source->table.list.rows[i];
        out->inodes += row->state == ROW_WANTED && row->member.type != MEMBER_HARDLINK;
        if (member_row_is_file(row))
            out->bytes += (row->member.size + block_bytes - 1) / block_bytes * block_bytes;
    }
    return 0;
}
