/* Reading a source from end to end, into a sink. */
#include "source/source_private.h"

#include "os/platform.h"
#include "source/indexed/file_version.h"
#include "source/transfer/transfer.h"

#include <errno.h>
#include <string.h>
#include <time.h>

static bool is_single_file(const struct source *source)
{
    return source->input.name && !source->container.format;
}

static int list_stream(struct source *source, struct error *err)
{
    struct member_stream *stream = source->container.stream;
    struct member member;
    int rc;
    while (!(rc = stream->methods->next(stream, &member, err)) && member.path)
        if ((rc = member_table_add(&source->table, &member, NULL, err)))
            break;
    return rc;
}

/* A stream has gone past the content by the time that a link shows it to be needed. */
static int fetch_stand_ins(struct source *source, struct sink *sink, struct error *err)
{
    const struct member_row *first = NULL;
    for (size_t i = 0; i < source->table.list.count && !first; i++)
        if (source->table.list.rows[i]->stands_in)
            first = source->table.list.rows[i];
    if (!first)
        return 0;
    if (source_is_pipe(source)) {
        error_record(
            err, ERR_UNSUPPORTED, 0, "%s: %s is a hard link to %s, which was left out or replaced",
            source->settings.name, first->member.path, member_row_source_path(first->origin));
        return error_hint(err, "select that member too, or give the archive as a file");
    }
    int rc = source_reopen_stream(source, err);
    return rc ? rc : transfer_stand_ins(source->container.stream, &source->table, sink, err);
}

static int read_stream(struct source *source, struct sink *sink, uint64_t *faults,
                       struct error *err)
{
    /* Other streams are checked only at their end, so nothing before the damage can be trusted. */
    bool trusted = source->container.format == &format_pack && !source->container.catalog;
    bool cut = false;
    int rc;
    if (sink) {
        sink->keep_going &= trusted;
        rc = transfer_stream(source->container.stream, &source->table, sink, &cut, err);
    } else if ((rc = list_stream(source, err)) == ERR_DAMAGED && source->ruin) {
        rc = 0;
    }
    if (rc)
        return rc;
    *faults += cut || source->ruin;
    member_table_finish(&source->table);
    if (sink && !(rc = fetch_stand_ins(source, sink, err)) && sink->tar_layout)
        rc = transfer_links(&source->table, sink, err);
    return rc;
}

static int read_catalog(struct source *source, struct sink *sink, uint64_t *faults,
                        struct error *err)
{
    struct catalog *catalog = source->container.catalog;
    catalog->thorough = sink->keep_going;
    int rc = transfer_catalog(catalog, &source->table, sink, err);
    if (!rc && catalog->thorough && catalog->methods->audit)
        rc = catalog->methods->audit(catalog, faults, err);
    return rc;
}

/* A plain tar or a single file has no checksum that would show this. A folder's files are checked
 * as they are read. */
static int check_unchanged(const struct source *source, struct error *err)
{
    struct stat now;
    if (!source->input.name || source_pack(source))
        return 0;
    if (source->parts.count)
        return split_parts_check_unchanged(&source->parts, source->settings.name, err);
    if (fstat(source->fd, &now))
        return error_sys(err, errno, "cannot read %s", source->settings.name);
    return file_version_of_stat(&now) == file_version_of_stat(&source->st)
               ? 0
               : file_version_conflict(NULL, source->settings.name, err);
}

static void let_times_settle(const struct source *source)
{
    long wait_ms = source->container.catalog ? source->container.catalog->unsettled_ms : 0;
    struct timespec now;
    if (source->input.name && !source_pack(source) && !clock_gettime(CLOCK_REALTIME, &now)) {
        struct tree_entry file;
        tree_entry_from_stat(&file, &source->st);
        wait_ms = file_version_unsettled_ms(&file, now);
    }
    if (wait_ms)
        platform_sleep_ms(wait_ms);
}

static void count(struct source *source, struct source_result *out)
{
    const struct member_table *table = &source->table;
    for (size_t i = 0; i < table->list.count; i++) {
        struct member_row *row = table->list.rows[i];
        int type = row->member.type;
        if (row->state == ROW_WANTED && type == MEMBER_HARDLINK &&
            member_table_file_of(row)->state == ROW_DAMAGED) {
            row->state = ROW_DAMAGED;
            progress_notice(source->settings.progress, NOTICE_ERROR,
                            "%s is a hard link to the damaged %s", row->member.path,
                            row->member.target);
        }
        out->damaged += row->state == ROW_DAMAGED;
        if (row->state != ROW_WANTED)
            continue;
        out->files += type == MEMBER_FILE;
        out->folders += type == MEMBER_DIR;
        out->links += type == MEMBER_SYMLINK || type == MEMBER_HARDLINK;
        out->bytes += type == MEMBER_FILE ? row->member.size : 0;
    }
    out->mac_files = table->mac_files;
    memcpy(out->top, is_single_file(source) && out->files ? source->base : table->top,
           sizeof out->top);
}

int source_transfer(struct source *source, struct sink *sink, struct source_result *out,
                    struct error *err)
{
    const struct source_options *options = source->settings.options;
    uint64_t faults = 0;
    *out = (struct source_result){0};
    int rc = source_prepare(source, err);
    if (!rc && sink && !source->container.stream)
        rc = source_match_includes(source, &out->unmatched, err);
    if (!rc && sink)
        let_times_settle(source);
    if (!rc && source->container.stream)
        rc = read_stream(source, sink, &faults, err);
    else if (!rc && sink)
        rc = read_catalog(source, sink, &faults, err);
    if (rc || (rc = check_unchanged(source, err)))
        return source_explain(source, rc, err);
    if (sink && source->container.stream &&
        (rc = source_match_includes(source, &out->unmatched, err)))
        return rc;

    count(source, out);
    if (faults && !out->damaged)
        out->damaged = 1;
    return options->is_shard ? 0 : source_check_selection(options, source->settings.name, out, err);
}

int source_check_selection(const struct source_options *options, const char *name,
                           const struct source_result *result, struct error *err)
{
    bool filtered = options->includes || options->excludes || options->strip_components;
    if (result->files || result->links || result->damaged || !filtered)
        return 0;
    error_record(err, ERR_REFUSED, 0, "the options select no file of %s", name);
    return error_hint(err, "hpcstage list names its members");
}
