#include "stage/source/contents.h"

#include "base/io.h"
#include "base/text.h"
#include "stage/source/container.h"
#include "stage/source/parts.h"
#include "stage/source/transfer.h"
#include "tree/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct source {
    struct context context;
    char *path;
    char base[PATH_NAME_MAX_BYTES + 1]; /* of a folder or a single file: its name in the result */
    char name[PATH_NAME_MAX_BYTES + 1];

    int fd;
    struct stat st;
    bool is_stdin;
    struct parts parts;
    struct input input; /* of a regular file */

    struct container container;
    bool prepared; /* the roster is complete, or else `container.stream` is ready */
    bool ruin;     /* a pack that is being salvaged without its index */
    struct roster roster;
    struct roster outer; /* under --nested: the catalog's own members */
};

static bool is_pipe(const struct source *source)
{
    return !S_ISDIR(source->st.st_mode) && !source->input.name;
}

static bool is_single_file(const struct source *source)
{
    return source->input.name && !source->container.format;
}

static int choose_names(struct source *source, struct error *err)
{
    const char *base = path_base(source->parts.count ? source->parts.whole : source->path);
    char *real = NULL;
    if (S_ISDIR(source->st.st_mode) && path_fault(base)) {
        if (!(real = realpath(source->path, NULL)))
            return error_sys(err, errno, "cannot resolve %s", source->path);
        base = path_base(real);
    }
    snprintf(source->base, sizeof source->base, "%s",
             source->is_stdin   ? "stdin"
             : path_fault(base) ? "data"
                                : base);
    free(real);

    size_t suffix_len = S_ISDIR(source->st.st_mode) ? 0 : sniff_archive_suffix(source->base);
    memcpy(source->name, source->base, strlen(source->base) - suffix_len);
    return 0;
}

static int open_file(struct source *source, struct error *err)
{
    source->is_stdin = !strcmp(source->path, "-");
    source->context.name = source->is_stdin ? "standard input" : source->path;
    if (source->is_stdin && isatty(STDIN_FILENO))
        return error_set(err, ERR_USAGE, "standard input is a terminal: pipe an archive into it");
    source->fd = source->is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                  : open(source->path, O_RDONLY | O_CLOEXEC);
    if (source->fd < 0 || fstat(source->fd, &source->st))
        return error_sys(err, errno, "cannot open %s", source->context.name);

    for (size_t len = strlen(source->path); len > 1 && source->path[len - 1] == '/';)
        source->path[--len] = '\0';
    if (!S_ISREG(source->st.st_mode) || lseek(source->fd, 0, SEEK_CUR))
        return 0;
    source->input = (struct input){source->context.name, (uint64_t)source->st.st_size, source->fd};
    int rc = source->is_stdin ? 0 : parts_find(source->path, &source->parts, err);
    if (!rc && source->parts.count) {
        source->input.parts = source->parts.parts;
        source->input.part_count = source->parts.count;
        source->input.bytes = source->parts.bytes;
    }
    return rc;
}

static int salvage_without_index(struct source *source, struct error *err)
{
    err->hint[0] = '\0';
    progress_error(source->context.progress, err);
    container_close(&source->container);
    source->ruin = true;
    return container_open_ruin(&source->context, &source->input, &source->container, err);
}

static bool can_salvage(const struct source *source, int rc)
{
    return rc == ERR_DAMAGED && source->context.options->salvage && source->input.name &&
           source->container.format == FORMAT_PACK;
}

static int open_container(struct source *source, struct error *err)
{
    const struct context *context = &source->context;
    struct container *container = &source->container;
    if (S_ISDIR(source->st.st_mode))
        return catalog_open_folder(context, source->path, source->base, &container->catalog, err);

    bool expected = source->is_stdin || source->parts.count || sniff_archive_suffix(source->path);
    int rc = sniff_is_data_name(source->path)
                 ? 0
                 : container_open(context, &source->input, expected, container, err);
    if (can_salvage(source, rc))
        return salvage_without_index(source, err);
    if (rc || container->format)
        return rc;

    struct member file = {
        .path = source->base,
        .size = source->input.bytes,
        .mtime_s = source->st.st_mtime,
        .mode = source->st.st_mode & 07777,
    };
    return catalog_open_file(context, &source->input, &file, &container->catalog, err);
}

/* The likeliest damage to a split archive is the loss of its last part. */
static int explain(const struct source *source, int rc, struct error *err)
{
    if (rc == ERR_DAMAGED && source->parts.count && source->parts.next)
        error_hint(err, "check that %.200s is not missing, and that each part is whole",
                   source->parts.next);
    return rc;
}

int source_open(const char *path, const struct source_options *options, struct progress *progress,
                struct source **out, struct error *err)
{
    struct source *source = calloc(1, sizeof *source);
    if (!source)
        return error_set(err, ERR_NOMEM, "opening %s", path);
    source->fd = -1;
    source->context = (struct context){.options = options, .progress = progress};
    source->roster = (struct roster){&source->context};
    source->outer = (struct roster){&source->context, .unfiltered = true};

    source->path = strdup(path);
    int rc = source->path ? open_file(source, err) : error_set(err, ERR_NOMEM, "opening %s", path);
    if (!rc)
        rc = choose_names(source, err);
    if (!rc)
        rc = filter_init(&source->context.filter, options, progress, err);
    /* A pipe is left untouched until its contents are wanted. */
    if (!rc && !is_pipe(source))
        rc = explain(source, open_container(source, err), err);
    if (rc)
        source_close(source);
    else
        *out = source;
    return rc;
}

void source_close(struct source *source)
{
    if (!source)
        return;
    container_close(&source->container);
    roster_free(&source->roster);
    roster_free(&source->outer);
    filter_free(&source->context.filter);
    parts_free(&source->parts);
    io_close(&source->fd);
    free(source->path);
    free(source);
}

const char *source_name(const struct source *source)
{
    return source->name;
}

const char *source_kind(const struct source *source)
{
    return S_ISDIR(source->st.st_mode) ? "folder" : sniff_format_name(source->container.format);
}

const struct pack *source_pack(const struct source *source)
{
    return catalog_pack(source->container.catalog);
}

const struct context *source_context(const struct source *source)
{
    return &source->context;
}

struct roster *source_roster(struct source *source)
{
    return &source->roster;
}

/* Opens the input as a stream, whatever it could be read as. */
static int open_as_stream(struct source *source, struct error *err)
{
    struct flow *flow;
    container_close(&source->container);
    int rc = is_pipe(source) ? flow_open_pipe(&source->context, source->fd, &flow, err)
                             : flow_open_input(&source->context, &source->input, 0, &flow, err);
    return rc ? rc : container_open_flow(flow, &source->container, err);
}

/* Lists a catalog into `roster`, or finds that it must be read as a stream after all. */
static int list_catalog(struct source *source, struct roster *roster, struct error *err)
{
    struct catalog *catalog = source->container.catalog;
    int rc = catalog->methods->list(catalog, roster, err);
    if (!rc) {
        roster_finish(roster);
        return 0;
    }
    roster_free(roster);
    if (rc == ERR_UNSUPPORTED && source->container.format == FORMAT_TAR)
        return open_as_stream(source, err);
    return can_salvage(source, rc) ? salvage_without_index(source, err) : rc;
}

static bool holds_archives(const struct roster *roster)
{
    for (size_t i = 0; i < roster->list.count; i++)
        if (item_is_wanted_file(roster->list.items[i]) &&
            sniff_archive_suffix(roster->list.items[i]->member.path))
            return true;
    return false;
}

static int copy_outer_roster(struct source *source, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; i < source->outer.list.count && !rc; i++)
        if (source->outer.list.items[i]->state == ITEM_WANTED)
            rc = roster_add(&source->roster, &source->outer.list.items[i]->member, NULL, err);
    roster_free(&source->outer);
    if (!rc)
        roster_finish(&source->roster);
    return rc;
}

static int open_nested(struct source *source, struct error *err)
{
    struct container *container = &source->container;
    int rc = container->catalog
                 ? stream_open_catalog(container->catalog, &source->outer, &container->stream, err)
                 : 0;
    return rc ? rc
              : stream_open_nested(&source->context, container->stream, &container->stream, err);
}

static int prepare(struct source *source, struct error *err)
{
    struct container *container = &source->container;
    bool nested = source->context.options->nested;
    if (source->prepared)
        return 0;
    int rc = is_pipe(source) ? open_as_stream(source, err) : 0;
    if (!rc && container->catalog)
        rc = list_catalog(source, nested ? &source->outer : &source->roster, err);
    if (!rc && nested)
        rc = container->catalog && !holds_archives(&source->outer) ? copy_outer_roster(source, err)
                                                                   : open_nested(source, err);
    source->prepared = !rc;
    return explain(source, rc, err);
}

int source_is_stream(struct source *source, bool *out, struct error *err)
{
    int rc = prepare(source, err);
    *out = source->container.stream;
    return rc;
}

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
        int rc = prepare(source, err);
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

int source_fingerprint(struct source *source, struct hash128 *out, bool *known, struct error *err)
{
    const struct source_options *options = source->context.options;
    *out = (struct hash128){0};
    if (!(*known = !source->is_stdin && !is_pipe(source)))
        return 0;

    struct buf state = {0};
    put_patterns(&state, options->includes);
    put_patterns(&state, options->excludes);
    buf_put_varint(&state, options->strip_components);
    buf_put_u8(&state, options->nested | options->keep_mac_files << 1 | options->salvage << 2 |
                           options->follow_links << 3);
    int rc = put_state(source, &state, err);
    if (!rc && state.failed)
        rc = error_set(err, ERR_NOMEM, "opening %s", source->context.name);
    if (!rc)
        *out = hash128(state.data, state.len);
    buf_free(&state);
    return rc;
}

int source_measure(struct source *source, uint64_t block_bytes, struct source_size *out,
                   struct error *err)
{
    const struct source_options *options = source->context.options;
    *out = (struct source_size){0};
    int rc = is_pipe(source) ? 0 : prepare(source, err);
    if (rc || is_pipe(source))
        return rc;
    if (source->container.stream) {
        /* Compression does not make data larger, but headers and padding do. */
        bool whole = !options->includes && !options->excludes && !options->strip_components;
        if (whole && source->container.format >= FORMAT_7Z && !source->ruin && !source_pack(source))
            out->bytes = source->input.bytes - source->input.bytes / 16;
        return 0;
    }

    out->exact = true;
    block_bytes = MAX_OF(block_bytes, 1);
    for (size_t i = 0; i < source->roster.list.count; i++) {
        const struct item *item = source->roster.list.items[i];
        out->inodes += item->state == ITEM_WANTED && item->member.type != MEMBER_HARDLINK;
        if (item_is_wanted_file(item))
            out->bytes += (item->member.size + block_bytes - 1) / block_bytes * block_bytes;
    }
    return 0;
}

static int list_stream(struct source *source, struct error *err)
{
    struct stream *stream = source->container.stream;
    struct member member;
    int rc;
    while (!(rc = stream->methods->next(stream, &member, err)) && member.path)
        if ((rc = roster_add(&source->roster, &member, NULL, err)))
            break;
    return rc;
}

static int reopen_stream(struct source *source, struct error *err)
{
    struct container *container = &source->container;
    int rc = 0;
    if (container->catalog) {
        stream_close(container->stream);
        container->stream = NULL;
    } else if (source->ruin || container->format == FORMAT_7Z) {
        container_close(container);
        rc = source->ruin ? container_open_ruin(&source->context, &source->input, container, err)
                          : container_open(&source->context, &source->input, true, container, err);
    } else {
        rc = open_as_stream(source, err);
    }
    return !rc && source->context.options->nested ? open_nested(source, err) : rc;
}

/* A stream has gone past the content by the time that a link shows it to be needed. */
static int fetch_stand_ins(struct source *source, struct sink *sink, struct error *err)
{
    const struct item *first = NULL;
    for (size_t i = 0; i < source->roster.list.count && !first; i++)
        if (source->roster.list.items[i]->stands_in)
            first = source->roster.list.items[i];
    if (!first)
        return 0;
    if (is_pipe(source)) {
        error_record(err, ERR_UNSUPPORTED, 0,
                     "%s: %s is a hard link to %s, which was left out or replaced",
                     source->context.name, first->member.path, item_source_path(first->origin));
        return error_hint(err, "select that member too, or give the archive as a file");
    }
    int rc = reopen_stream(source, err);
    return rc ? rc : transfer_stand_ins(source->container.stream, &source->roster, sink, err);
}

static int read_stream(struct source *source, struct sink *sink, uint64_t *faults,
                       struct error *err)
{
    /* Other streams are checked only at their end, so nothing before the damage can be trusted. */
    bool trusted = source->container.format == FORMAT_PACK && !source->container.catalog;
    bool cut = false;
    int rc;
    if (sink) {
        sink->keep_going &= trusted;
        rc = transfer_stream(source->container.stream, &source->roster, sink, &cut, err);
    } else if ((rc = list_stream(source, err)) == ERR_DAMAGED && source->ruin) {
        rc = 0;
    }
    if (rc)
        return rc;
    *faults += cut || source->ruin;
    roster_finish(&source->roster);
    if (sink && !(rc = fetch_stand_ins(source, sink, err)) && sink->tar_layout)
        rc = transfer_links(&source->roster, sink, err);
    return rc;
}

static int read_catalog(struct source *source, struct sink *sink, uint64_t *faults,
                        struct error *err)
{
    struct catalog *catalog = source->container.catalog;
    catalog->thorough = sink->keep_going;
    int rc = transfer_catalog(catalog, &source->roster, sink, err);
    if (!rc && catalog->thorough && catalog->methods->audit)
        rc = catalog->methods->audit(catalog, faults, err);
    return rc;
}

/* A plain tar or a single file has no checksum that would show this. */
static int check_unchanged(const struct source *source, struct error *err)
{
    struct stat now;
    struct tree_entry before, after;
    if (!source->input.name || source_pack(source))
        return 0;
    if (fstat(source->fd, &now))
        return error_sys(err, errno, "cannot read %s", source->context.name);
    tree_entry_from_stat(&before, &source->st);
    tree_entry_from_stat(&after, &now);
    if (before.size == after.size && before.mtime_s == after.mtime_s &&
        before.mtime_ns == after.mtime_ns)
        return 0;
    error_record(err, ERR_CONFLICT, 0, "%s changed while it was being read", source->context.name);
    return error_hint(err, "try again once nothing writes to it");
}

static void count(struct source *source, struct source_result *out)
{
    const struct roster *roster = &source->roster;
    for (size_t i = 0; i < roster->list.count; i++) {
        struct item *item = roster->list.items[i];
        int type = item->member.type;
        if (item->state == ITEM_WANTED && type == MEMBER_HARDLINK &&
            roster_file_of(item)->state == ITEM_DAMAGED) {
            item->state = ITEM_DAMAGED;
            progress_notice(source->context.progress, NOTICE_ERROR,
                            "%s is a hard link to the damaged %s", item->member.path,
                            item->member.target);
        }
        out->damaged += item->state == ITEM_DAMAGED;
        if (item->state != ITEM_WANTED)
            continue;
        out->files += type == MEMBER_FILE;
        out->folders += type == MEMBER_DIR;
        out->links += type == MEMBER_SYMLINK || type == MEMBER_HARDLINK;
        out->bytes += type == MEMBER_FILE ? item->member.size : 0;
    }
    out->mac_files = roster->mac_files;
    memcpy(out->top, is_single_file(source) && out->files ? source->base : roster->top,
           sizeof out->top);
}

int source_transfer(struct source *source, struct sink *sink, struct source_result *out,
                    struct error *err)
{
    const struct source_options *options = source->context.options;
    uint64_t faults = 0;
    *out = (struct source_result){0};
    int rc = prepare(source, err);
    if (!rc && source->container.stream)
        rc = read_stream(source, sink, &faults, err);
    else if (!rc && sink)
        rc = read_catalog(source, sink, &faults, err);
    if (rc || (rc = check_unchanged(source, err)))
        return explain(source, rc, err);

    count(source, out);
    if (faults && !out->damaged)
        out->damaged = 1;
    if (!out->files && !out->links &&
        (options->includes || options->excludes || options->strip_components))
        progress_notice(source->context.progress, NOTICE_WARNING,
                        "the options select no file of %s", source->context.name);
    return 0;
}
