#include "load/files/file_listing.h"

#include "archive/folder_walk.h"
#include "archive/tar/tar_scan.h"
#include "base/text.h"
#include "load/files/clutter.h"
#include "load/files/file_links.h"
#include "load/files/foreign_formats.h"
#include "load/files/zip_member.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct lister {
    struct file_source *source;
    struct source_options options;
    struct read_settings settings;
    bool has_links;
};

/* It borrows the member's strings. A hard link comes with the place of its content. A folder's
 * FIFO, which hpcstage skips with a warning, is listed and fails when read: we cannot warn. */
static int add_member(struct lister *self, struct file_list *list, const struct member *member,
                      struct error *err)
{
    struct file_source *source = self->source;
    enum member_filter_verdict verdict;
    int rc = member_filter_test(&self->settings.filter, member->path, member->type == MEMBER_DIR,
                                &verdict, err);
    if (rc || verdict != FILTER_TAKEN)
        return rc;

    struct file_entry entry = {member->path, source->number};
    struct file_extent extent = {{member->position}, member->size, {member->hash}};
    if (member->type == MEMBER_SYMLINK) {
        extent = (struct file_extent){.target = member->target, .size = LINK_SIZE};
        self->has_links = true;
    }
    if (member->type == MEMBER_DIR)
        entry.extent = EXTENT_DIR;
    else if (member->type == MEMBER_SYMLINK || source->kind != SOURCE_FOLDER)
        rc = file_source_add_extent(source, extent, &entry.extent, err);
    return rc ? rc : file_list_add(list, entry, err);
}

/* Where no rule hides what a link leads to, following it on the way gives the same files, sooner.
 * Only a loop of links stops that, which hpcstage would copy as it is. */
static int walk(struct lister *self, struct tree_list *tree, struct error *err)
{
    struct folder_links links;
    int rc = folder_walk(&links, self->source->path, &self->settings,
                         (struct walk_options){.names_only = true}, tree, err);
    folder_links_free(&links);
    for (size_t i = 0; !rc && self->options.follow_links && i < tree->skipped_count; i++)
        if (tree->skipped[i].sys == ELOOP) {
            self->options.follow_links = false;
            tree_list_free(tree);
            return walk(self, tree, err);
        }
    return rc;
}

static int list_folder(struct lister *self, struct error *err)
{
    struct file_source *source = self->source;
    struct tree_list tree = {0};
    self->options.follow_links = faccessat(source->fd, ".hpcignore", F_OK, 0) != 0;
    int rc = walk(self, &tree, err);

    /* Only root can read lost+found. */
    for (size_t i = 0; !rc && i < tree.skipped_count; i++)
        if (tree.skipped[i].cause == SKIP_FAULT && !clutter_matches(tree.skipped[i].path, true))
            rc = tree_skip_error(source->path, &tree.skipped[i], err);
    if (!rc) /* the extent that all files share */
        rc = file_source_add_extent(source, (struct file_extent){0}, &(uint32_t){0}, err);
    for (size_t i = 0; !rc && i < tree.count; i++) {
        struct member member = folder_walk_member(&tree.entries[i]);
        rc = add_member(self, &source->list, &member, err);
    }
    arena_adopt(&source->names, &tree.strings);
    tree_list_free(&tree);
    return rc;
}

/* A pack's index is a finished member table. */
static int list_pack(struct lister *self, struct error *err)
{
    struct file_source *source = self->source;
    struct pack_page page = {0};
    int rc = 0;
    for (size_t number = 0; !rc && number < pack_info(source->pack)->page_count; number++) {
        rc = pack_page_load(source->pack, number, &page, err);
        for (size_t i = 0; !rc && i < page.count; i++)
            rc = add_member(self, &source->list, &page.members[i], err);
        arena_adopt(&source->names, &page.strings);
    }
    pack_page_free(&page);
    return rc;
}

static int add_row(void *state, const struct member_row *row, struct error *err)
{
    struct lister *self = state;
    if (row->state == ROW_REPLACED && row->member.type != MEMBER_DIR)
        return add_member(self, &self->source->replaced, &row->member, err);
    return row->state == ROW_WANTED ? add_member(self, &self->source->list, &row->member, err) : 0;
}

/* A symlink's target is its content. A member's `hash` carries its number in the directory. */
static int list_zip(const struct file_source *source, struct member_table *table, struct error *err)
{
    struct zip_member_reader reader = {0};
    char target[PATH_MAX_BYTES];
    int rc = 0;
    for (size_t i = 0; !rc && i < source->zip.count; i++) {
        const struct zip_entry *entry = &source->zip.entries[i];
        struct member member = {entry->path, .hash = i, .mode = entry->mode, .type = entry->type,
                                .size = entry->type == MEMBER_FILE ? entry->size : 0};
        if (entry->type == MEMBER_SYMLINK) {
            if (entry->size >= sizeof target)
                rc = error_set(err, ERR_DAMAGED, "it is a link to an overlong path");
            else if (!(rc = zip_member_check(entry, err)))
                rc = zip_member_read(&reader, &source->input, entry, target, err);
            target[rc ? 0 : entry->size] = '\0';
            member.target = target;
        }
        rc = rc ? error_prefix(err, "%s in %s", entry->path, source->path)
                : member_table_add(table, &member, NULL, err);
    }
    zip_member_reader_free(&reader);
    return rc;
}

static int list_members(struct lister *self, struct error *err)
{
    struct file_source *source = self->source;
    struct member_table table = {&self->settings};
    int rc = source->kind == SOURCE_ZIP ? list_zip(source, &table, err)
                                        : tar_list(&source->input, &table, err);
    if (!rc) {
        member_table_finish(&table);
        /* Growing step by step would copy them while the rows still take their memory. */
        struct file_list *list = &source->list;
        list->items = array_grow(NULL, &list->cap, table.list.count, sizeof *list->items);
        source->extents =
            array_grow(NULL, &source->extent_cap, table.list.count, sizeof *source->extents);
        rc = list->items && source->extents ? member_rows_drain(&table.list, add_row, self, err)
                                            : error_set(err, ERR_NOMEM, "listing %s", source->path);
    }
    if (!rc && table.out_of_order) {
        file_list_sort(&source->list);
        file_list_sort(&source->replaced);
    }
    arena_adopt(&source->names, &table.list.strings);
    member_table_free(&table);
    return rc;
}

int file_listing_read(struct file_source *source, struct error *err)
{
    static int (*const listers[])(struct lister *, struct error *) = {[SOURCE_FOLDER] = list_folder,
                                                                      [SOURCE_PACK] = list_pack,
                                                                      [SOURCE_TAR] = list_members,
                                                                      [SOURCE_ZIP] = list_members};
    source->listed = true;
    if (source->kind == SOURCE_FILE) {
        error_record(err, ERR_UNSUPPORTED, 0,
                     "%s is neither a folder, a pack, a plain tar nor a zip", source->path);
        error_hint(err, "if it is another kind of archive, convert it with hpcstage pack, or "
                        "unpack it with hpcstage extract");
        return foreign_formats_hint(source->path, err);
    }

    struct lister self = {source, .settings = {source->path, &self.options}};
    int rc = listers[source->kind](&self, err);
    if (rc || !self.has_links || (rc = file_links_follow(source, err)))
        return rc;
    for (size_t i = 0; source->kind == SOURCE_FOLDER && i < source->list.count; i++)
        if (source->list.items[i].extent < EXTENT_LOST)
            source->list.items[i].extent = 0;
    return 0;
}

size_t file_listing_top_len(const struct file_source *source)
{
    const struct file_list *list = &source->list;
    if (source->kind == SOURCE_FOLDER || !list->count)
        return 0;

    /* The list is sorted, so its two ends tell. */
    const struct file_entry *first = &list->items[0], *last = &list->items[list->count - 1];
    size_t len = strcspn(first->name, "/");
    bool is_dir = first->name[len] || first->extent == EXTENT_DIR;
    return is_dir && !strncmp(first->name, last->name, len) && last->name[len] == '/' ? len : 0;
}

static const char *name_below(const char *name, const char *root)
{
    size_t len = strlen(root);
    return !strncmp(name, root, len) && name[len] == '/' ? name + len + 1 : NULL;
}

/* Returns false, and changes nothing, if nothing lies below `root`. */
static bool keep_below(struct file_list *list, const char *root)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        const char *name = name_below(list->items[i].name, root);
        if (name) {
            list->items[kept] = list->items[i];
            list->items[kept++].name = name;
        }
    }
    if (kept)
        list->count = kept;
    return kept;
}

static bool enter_root(struct file_source *source, const char *root)
{
    if (!keep_below(&source->list, root))
        return false;
    if (!keep_below(&source->replaced, root))
        source->replaced.count = 0;
    return true;
}

int file_listing_enter(struct file_source *source, bool below_top, struct error *err)
{
    for (size_t i = 0; *source->inner && i < source->list.count; i++)
        if (file_list_add(&source->whole, source->list.items[i], err))
            return err->code;

    size_t top_len = below_top ? file_listing_top_len(source) : 0;
    char *root = text_format("%.*s/%s", (int)top_len, top_len ? source->list.items[0].name : "",
                             source->inner);
    if (!root)
        return error_set(err, ERR_NOMEM, "listing %s", source->path);
    path_tidy(root);

    /* The caller may have spelt the top folder out. */
    bool found = !*root || enter_root(source, root) || enter_root(source, source->inner);
    free(root);
    if (!found)
        return error_set(err, ERR_IO, "%s holds no folder %s", source->path, source->inner);
    return 0;
}

struct file_entry *file_listing_find(const struct file_source *source, const char *name)
{
    struct file_entry *entry = file_list_seek(&source->list, name);
    return entry && !strcmp(entry->name, name) ? entry : NULL;
}
