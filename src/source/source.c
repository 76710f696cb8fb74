/* Opening a source, and choosing how to read it. */
#include "source/source_private.h"

#include "archive/tar/tar_scan.h"
#include "os/io.h"
#include "source/indexed/name_encoding.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool source_is_pipe(const struct source *source)
{
    return !S_ISDIR(source->st.st_mode) && !source->input.name;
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

    size_t suffix_len = S_ISDIR(source->st.st_mode) ? 0 : source_format_suffix(source->base);
    memcpy(source->name, source->base, strlen(source->base) - suffix_len);
    return 0;
}

static int open_file(struct source *source, struct error *err)
{
    source->is_stdin = !strcmp(source->path, "-");
    source->settings.name = source->is_stdin ? "standard input" : source->path;
    if (source->is_stdin && isatty(STDIN_FILENO))
        return error_set(err, ERR_USAGE, "standard input is a terminal: pipe an archive into it");
    source->fd = source->is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                  : open(source->path, O_RDONLY | O_CLOEXEC);
    if (source->fd < 0 || fstat(source->fd, &source->st))
        return error_sys(err, errno, "cannot open %s", source->settings.name);

    for (size_t len = strlen(source->path); len > 1 && source->path[len - 1] == '/';)
        source->path[--len] = '\0';
    if (!S_ISREG(source->st.st_mode) || lseek(source->fd, 0, SEEK_CUR))
        return 0;
    source->input = (struct input){source->settings.name, (uint64_t)source->st.st_size, source->fd};
    int rc = source->is_stdin
                 ? 0
                 : split_parts_find(source->path, source->settings.options, &source->parts, err);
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
    progress_error(source->settings.progress, err);
    container_close(&source->container);
    source->ruin = true;
    return container_open_ruin(&source->settings, &source->input, &source->container, err);
}

static bool can_salvage(const struct source *source, int rc)
{
    return rc == ERR_DAMAGED && source->settings.options->salvage && source->input.name &&
           source->container.format == &format_pack;
}

static int open_container(struct source *source, struct error *err)
{
    const struct read_settings *settings = &source->settings;
    struct container *container = &source->container;
    if (S_ISDIR(source->st.st_mode))
        return catalog_open_folder(settings, source->path, source->base, &container->catalog, err);

    bool expected = source->is_stdin || source->parts.count || source_format_suffix(source->path);
    int rc = source_format_is_data(source->path)
                 ? 0
                 : container_open(settings, &source->input, expected, container, err);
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
    return catalog_open_file(settings, &source->input, &file, &container->catalog, err);
}

/* The likeliest damage to a split archive is the loss of its last part. */
int source_explain(const struct source *source, int rc, struct error *err)
{
    const struct split_parts *parts = &source->parts;
    char hint[sizeof err->hint];
    if (rc != ERR_DAMAGED || !parts->next)
        return rc;
    memcpy(hint, err->hint, sizeof hint);
    if (parts->count && !tar_ended_between_members(err))
        error_hint(err, "check that %.200s is not missing, and that each part or volume is whole",
                   parts->next);
    else
        error_hint(err, "if it has more parts, %.100s is missing; %s", path_base(parts->next),
                   hint);
    return rc;
}

int source_open(const char *path, const struct source_options *options, struct progress *progress,
                struct source **out, struct error *err)
{
    if (options->follow_links && options->keep_links)
        return error_set(err, ERR_USAGE, "give --follow-links or --keep-links, not both");
    struct source *source = calloc(1, sizeof *source);
    if (!source)
        return error_set(err, ERR_NOMEM, "opening %s", path);
    source->fd = -1;
    source->settings = (struct read_settings){.options = options, .progress = progress};
    source->table = (struct member_table){&source->settings};
    source->outer = (struct member_table){&source->settings, .unfiltered = true};

    source->path = strdup(path);
    int rc = source->path ? open_file(source, err) : error_set(err, ERR_NOMEM, "opening %s", path);
    if (!rc)
        rc = name_encoding_check(options->name_encoding, err);
    if (!rc)
        rc = choose_names(source, err);
    if (!rc)
        rc = member_filter_init(&source->settings.filter, options, progress, err);
    /* A pipe is left untouched until its contents are wanted. */
    if (!rc && !source_is_pipe(source))
        rc = source_explain(source, open_container(source, err), err);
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
    member_table_free(&source->table);
    member_table_free(&source->outer);
    member_filter_free(&source->settings.filter);
    split_parts_free(&source->parts);
    io_close(&source->fd);
    free(source->path);
    free(source);
}

uint64_t source_input_bytes(const struct source *source)
{
    return source->input.bytes;
}

const char *source_name(const struct source *source)
{
    return source->name;
}

const char *source_kind(const struct source *source)
{
    const struct source_format *format = source->container.format;
    return format ? format->name : S_ISDIR(source->st.st_mode) ? "folder" : "file";
}

const struct pack *source_pack(const struct source *source)
{
    return catalog_pack(source->container.catalog);
}

const struct read_settings *source_settings(const struct source *source)
{
    return &source->settings;
}

struct member_table *source_table(struct source *source)
{
    return &source->table;
}

/* Opens the input as a stream, whatever it could be read as. */
static int open_as_stream(struct source *source, struct error *err)
{
    struct byte_stream *in;
    container_close(&source->container);
    int rc = source_is_pipe(source)
                 ? byte_stream_open_pipe(&source->settings, source->fd, &in, err)
                 : byte_stream_open_input(&source->settings, &source->input, 0, &in, err);
    return rc ? rc : container_open_bytes(in, &source->container, err);
}

/* Lists a catalog into `table`, or finds that it must be read as a stream after all. */
static int list_catalog(struct source *source, struct member_table *table, struct error *err)
{
    struct catalog *catalog = source->container.catalog;
    int rc = catalog->methods->list(catalog, table, err);
    if (!rc) {
        member_table_finish(table);
        return 0;
    }
    member_table_free(table);
    if (rc == ERR_UNSUPPORTED && source->container.format == &format_tar)
        return open_as_stream(source, err);
    return can_salvage(source, rc) ? salvage_without_index(source, err) : rc;
}

static bool holds_archives(const struct member_table *table)
{
    for (size_t i = 0; i < table->list.count; i++)
        if (member_row_is_file(table->list.rows[i]) &&
            source_format_suffix(table->list.rows[i]->member.path))
            return true;
    return false;
}

static int copy_outer_table(struct source *source, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; i < source->outer.list.count && !rc; i++)
        if (source->outer.list.rows[i]->state == ROW_WANTED)
            rc = member_table_add(&source->table, &source->outer.list.rows[i]->member, NULL, err);
    member_table_free(&source->outer);
    if (!rc)
        member_table_finish(&source->table);
    return rc;
}

static int open_nested(struct source *source, struct error *err)
{
    struct container *container = &source->container;
    int rc = container->catalog ? member_stream_catalog(container->catalog, &source->outer,
                                                        &container->stream, err)
                                : 0;
    return rc ? rc
              : member_stream_nested(&source->settings, container->stream, &container->stream, err);
}

int source_prepare(struct source *source, struct error *err)
{
    struct container *container = &source->container;
    bool nested = source->settings.options->nested;
    if (source->prepared)
        return 0;
    if (source->parts.count > 1)
        progress_notice(source->settings.progress, NOTICE_INFO, "reading %zu parts, %s to %s",
                        source->parts.count, source->parts.parts[0].path,
                        path_base(source->parts.parts[source->parts.count - 1].path));
    int rc = source_is_pipe(source) ? open_as_stream(source, err) : 0;
    if (!rc && container->catalog)
        rc = list_catalog(source, nested ? &source->outer : &source->table, err);
    if (!rc && nested)
        rc = container->catalog && !holds_archives(&source->outer) ? copy_outer_table(source, err)
                                                                   : open_nested(source, err);
    source->prepared = !rc;
    return source_explain(source, rc, err);
}

int source_reopen_stream(struct source *source, struct error *err)
{
    struct container *container = &source->container;
    int rc = 0;
    if (container->catalog) {
        member_stream_close(container->stream);
        container->stream = NULL;
    } else if (container->format != &format_tar) {
        container_close(container);
        rc = source->ruin ? container_open_ruin(&source->settings, &source->input, container, err)
                          : container_open(&source->settings, &source->input, true, container, err);
    } else {
        rc = open_as_stream(source, err);
    }
    return !rc && source->settings.options->nested ? open_nested(source, err) : rc;
}

int source_is_stream(struct source *source, bool *out, struct error *err)
{
    int rc = source_prepare(source, err);
    *out = source->container.stream;
    return rc;
}
