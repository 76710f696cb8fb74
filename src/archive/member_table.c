#include "archive/member_table.h"

#include "tree/entry.h"

#include <string.h>

enum {
    SKIPPED_NAMED_AT_MOST = 5
};

static int out_of_memory(const struct member_table *table, struct error *err)
{
    return error_set(err, ERR_NOMEM, "listing %s", table->settings->name);
}

static int refuse(const struct member_table *table, const char *path, const char *why,
                  const char *other, struct error *err)
{
    error_record(err, ERR_REFUSED, 0, "%s: the member %.400s %s%.400s", table->settings->name, path,
                 why, other);
    error_hint(err, "make the archive again without that member");
    return ERR_REFUSED;
}

static char *tidied(struct member_table *table, const char *path)
{
    buf_clear(&table->name);
    buf_puts(&table->name, path);
    char *copy = buf_text(&table->name);
    if (copy)
        path_tidy(copy);
    return copy;
}

static bool is_too_deep(const char *path)
{
    size_t len = strlen(path), depth = 1;
    for (size_t i = 0; len > 2 * TABLE_DEPTH_LIMIT && i < len; i++)
        depth += path[i] == '/';
    return depth > TABLE_DEPTH_LIMIT;
}

static int check_member(struct member_table *table, struct member *member, struct error *err)
{
    /* Most names are tidy already. */
    const char *path = member->path, *fault = path_fault(path);
    if (fault && !(path = member->path = tidied(table, path)))
        return out_of_memory(table, err);
    if (fault && *path && (fault = path_fault(path)))
        return refuse(table, path, fault, "", err);
    if (is_too_deep(path))
        return refuse(table, path, "has a name of over 256 components", "", err);
    if (!*path && member->type != MEMBER_DIR)
        return refuse(table, "after the last one read", "has no name", "", err);
    if (member->type == MEMBER_SYMLINK &&
        (!*member->target || strlen(member->target) >= TREE_TARGET_MAX_BYTES))
        return refuse(table, path, "is a link to an empty or overlong path", "", err);
    if (member->size > TABLE_FILE_LIMIT_BYTES)
        return refuse(table, path, "is over the limit of 64 TiB", "", err);
    if (table->list.count >= TABLE_MEMBER_LIMIT)
        return refuse(table, path, "is past the limit of two billion members", "", err);
    return 0;
}

/* Makes the link refer to the content that its target has at this point in the source. */
static int resolve_link(struct member_table *table, struct member_row *link, struct error *err)
{
    table->by_source.by_source_path = true;
    for (; table->by_source_count < link->number; table->by_source_count++)
        if (!member_index_put(&table->by_source, &table->list,
                              table->list.rows[table->by_source_count]))
            return out_of_memory(table, err);

    const char *target = tidied(table, link->member.target);
    if (!target)
        return out_of_memory(table, err);
    struct member_row *found =
        member_index_find(&table->by_source, &table->list, target, strlen(target));
    if (!found || found->member.type == MEMBER_DIR)
        return refuse(table, link->member.path,
                      "is a hard link to no earlier file: ", link->member.target, err);

    /* Not the hash, which another thread may be computing. */
    const struct member *file = &found->member;
    link->member =
        (struct member){link->member.path,        file->target, file->size, file->position,
                        .mtime_s = file->mtime_s, file->mode,   file->type};
    if (found->member.type == MEMBER_FILE || found->member.type == MEMBER_HARDLINK) {
        link->member.type = MEMBER_HARDLINK;
        link->origin = found->member.type == MEMBER_FILE ? found : found->origin;
    }
    return 0;
}

static void strip(struct member_row *row, unsigned components)
{
    const char *path = row->member.path;
    for (; components && *path; components--) {
        path += strcspn(path, "/");
        path += *path == '/';
    }
    row->stripped_bytes = (uint16_t)(path - row->member.path);
    row->member.path = path;
}

static void note_top(struct member_table *table, const struct member *member)
{
    if (table->many_tops)
        return;
    if (!*table->top)
        memcpy(table->top, member->path, strcspn(member->path, "/"));
    size_t len = strlen(table->top);
    if (strncmp(member->path, table->top, len) ||
        (member->path[len] != '/' && (member->path[len] || member->type != MEMBER_DIR))) {
        table->many_tops = true;
        table->top[0] = '\0';
    }
}

static int choose(struct member_table *table, struct member_row *row, bool *wanted,
                  struct error *err)
{
    const struct source_options *options = table->settings->options;
    struct member *member = &row->member;
    *wanted = *member->path;
    if (!*wanted || table->unfiltered)
        return 0;

    enum member_filter_verdict verdict;
    bool is_dir = member->type == MEMBER_DIR;
    int rc = member_filter_test(&table->settings->filter, member->path, is_dir, &verdict, err);
    if (rc)
        return rc;
    strip(row, options->strip_components);
    if (verdict == FILTER_MAC_FILE)
        table->mac_files += !is_dir;
    else if (*member->path)
        note_top(table, member);
    *wanted = verdict == FILTER_TAKEN && *member->path &&
              (!options->only || !strcmp(options->only, member->path));
    return 0;
}

static int refuse_below(const struct member_table *table, const char *path,
                        const struct member_row *parent, struct error *err)
{
    return refuse(table, path,
                  parent->member.type == MEMBER_SYMLINK ? "would be written through the link "
                                                        : "lies below the file ",
                  parent->member.path, err);
}

static int note_parents(struct member_table *table, const char *path, struct error *err)
{
    for (size_t len = strlen(path); len--;) {
        if (path[len] != '/')
            continue;
        if (strmap_find(&table->parents, path, len))
            break;
        const struct member_row *parent =
            member_index_find(&table->wanted, &table->list, path, len);
        if (parent && parent->member.type != MEMBER_DIR)
            return refuse_below(table, path, parent, err);
        if (!strmap_add(&table->parents, path, len))
            return out_of_memory(table, err);
    }
    return 0;
}

static int place_by_index(struct member_table *table, struct member_row *row,
                          struct member_row **replaced, struct error *err)
{
    const char *path = row->member.path;
    size_t len = strlen(path);
    if (row->member.type != MEMBER_DIR && strmap_find(&table->parents, path, len))
        return refuse(table, path, "has the name of a folder that holds earlier members", "", err);
    int rc = note_parents(table, path, err);
    if (rc)
        return rc;

    struct member_row *earlier = member_index_find(&table->wanted, &table->list, path, len);
    if (earlier && earlier == row->origin)
        return 0; /* a link to itself, which tar writes for a file that was named twice */
    if (earlier && (earlier->member.type != MEMBER_DIR || row->member.type != MEMBER_DIR) &&
        strcmp(member_row_source_path(earlier), member_row_source_path(row))) {
        error_record(err, ERR_REFUSED, 0, "%s: %.300s and %.300s would both become %.300s",
                     table->settings->name, member_row_source_path(earlier),
                     member_row_source_path(row), path);
        return error_hint(err, "strip fewer components, or choose one with --include or --exclude");
    }
    if (!member_index_put(&table->wanted, &table->list, row))
        return out_of_memory(table, err);
    row->state = ROW_WANTED;
    if (earlier) {
        *replaced = member_row_is_file(earlier) ? earlier : NULL;
        earlier->state = ROW_REPLACED;
    }
    return 0;
}

static int index_wanted(struct member_table *table, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; i < table->list.count && !rc; i++) {
        const struct member_row *row = table->list.rows[i];
        if (row->state != ROW_WANTED)
            continue;
        rc = member_index_put(&table->wanted, &table->list, row)
                 ? note_parents(table, row->member.path, err)
                 : out_of_memory(table, err);
    }
    return rc;
}

/* Gives the row its name at the destination. */
static int place(struct member_table *table, struct member_row *row, struct member_row **replaced,
                 struct error *err)
{
    const struct member_row *last = table->last_wanted;
    const char *path = row->member.path;
    if (!table->out_of_order && (!last || path_compare(last->member.path, path) < 0)) {
        if (last && last->member.type != MEMBER_DIR && path_within(path, last->member.path))
            return refuse_below(table, path, last, err);
        row->state = ROW_WANTED;
        table->last_wanted = row;
        return 0;
    }
    int rc = table->out_of_order ? 0 : index_wanted(table, err);
    table->out_of_order = true;
    return rc ? rc : place_by_index(table, row, replaced, err);
}

int member_table_add(struct member_table *table, const struct member *member, struct admission *out,
                     struct error *err)
{
    struct member tidy = *member;
    int rc = check_member(table, &tidy, err);
    if (rc)
        return rc;
    struct admission admission = {.row = member_rows_add(&table->list, &tidy)};
    if (!admission.row)
        return out_of_memory(table, err);

    bool wanted = false;
    table->needs_finishing |= member->type == MEMBER_HARDLINK || member->type == MEMBER_OTHER;
    if (member->type == MEMBER_HARDLINK)
        rc = resolve_link(table, admission.row, err);
    if (!rc)
        rc = choose(table, admission.row, &wanted, err);
    if (!rc && wanted)
        rc = place(table, admission.row, &admission.replaced, err);
    if (out)
        *out = admission;
    return rc;
}

struct member_row *member_table_file_of(const struct member_row *link)
{
    return link->origin->origin ? link->origin->origin : link->origin;
}

static void settle_link(struct member_row *link)
{
    struct member_row *file = member_table_file_of(link);
    if (file->state == ROW_WANTED || file->state == ROW_DAMAGED) {
        link->member.target = file->member.path;
        return;
    }
    file->origin = link;
    link->stands_in = true;
    link->member.hash = file->member.hash;
    link->member.type = MEMBER_FILE;
    link->member.target = NULL;
}

static void free_indexes(struct member_table *table)
{
    member_index_free(&table->wanted);
    member_index_free(&table->by_source);
}

void member_table_finish(struct member_table *table)
{
    struct progress *progress = table->settings->progress;
    size_t skipped = 0;
    for (size_t i = 0; table->needs_finishing && i < table->list.count; i++) {
        struct member_row *row = table->list.rows[i];
        if (row->state == ROW_WANTED && row->member.type == MEMBER_HARDLINK)
            settle_link(row);
        if (row->state == ROW_WANTED && row->member.type == MEMBER_OTHER) {
            row->state = ROW_UNWANTED;
            progress_notice(progress,
                            skipped++ < SKIPPED_NAMED_AT_MOST ? NOTICE_WARNING : NOTICE_DETAIL,
                            "skipped %s, which is a device, FIFO or socket", row->member.path);
        }
    }
    if (skipped > SKIPPED_NAMED_AT_MOST)
        progress_notice(progress, NOTICE_WARNING, "skipped %zu devices, FIFOs and sockets in all",
                        skipped);
    free_indexes(table);
}

void member_table_free(struct member_table *table)
{
    free_indexes(table);
    member_rows_free(&table->list);
    strmap_free(&table->parents);
    buf_free(&table->name);
    *table = (struct member_table){.settings = table->settings, .unfiltered = table->unfiltered};
}
