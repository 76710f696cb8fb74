#include "load/files/file_listing.h"

#include "archive/tar/tar_scan.h"
#include "base/path.h"
#include "base/text.h"
#include "load/files/clutter.h"
#include "tree/walk.h"

#include <stdlib.h>
#include <string.h>

#define MAX_LINK_HOPS 40

/* While an archive is listed, a link's extent has this size, and its position indexes `targets`. */
#define LINK_SIZE UINT64_MAX

struct lister {
    struct file_source *source;
    const char **targets; /* from the archive's root; "" where one leads outside */
    size_t target_count, target_cap;
};

static int no_memory(const struct file_source *source, struct error *err)
{
    return error_set(err, ERR_NOMEM, "listing %s", source->path);
}

static int list_folder(struct file_source *source, struct error *err)
{
    const struct walk_options options = {.follow_links = true, .names_only = true};
    struct tree_list tree;
    if (tree_walk(source->path, &options, &tree, err))
        return err->code;

    /* Only root can read lost+found. */
    int rc = 0;
    for (size_t i = 0; !rc && i < tree.skipped_count; i++) {
        const struct tree_skip *skip = &tree.skipped[i];
        if (skip->cause == SKIP_FAULT && !clutter_matches(skip->path, true))
            rc = tree_skip_error(source->path, skip, err);
    }
    for (size_t i = 0; !rc && i < tree.count; i++) {
        const struct tree_entry *entry = &tree.entries[i];
        struct file_entry item = {entry->path, source->number,
                                  entry->type == ENTRY_DIR ? EXTENT_DIR : 0};
        if (entry->type == ENTRY_SYMLINK)
            item.extent = EXTENT_LOST;
        if (!path_is_mac_litter(entry->path, entry->type == ENTRY_DIR))
            rc = file_list_add(&source->list, item, err);
    }
    arena_adopt(&source->names, &tree.strings);
    tree_list_free(&tree);
    return rc;
}

/* Resolves ".." in a tidy path, in place. The result is "" if it climbs above the root. */
static void resolve_dots(char *path)
{
    size_t len = 0;
    for (const char *part = path; *part;) {
        size_t part_len = strcspn(part, "/");
        const char *next = part + part_len + (part[part_len] == '/');
        if (part_len != 2 || memcmp(part, "..", 2)) {
            if (len)
                path[len++] = '/';
            memmove(path + len, part, part_len);
            len += part_len;
        } else if (len) {
            while (len && path[--len] != '/')
                continue;
        } else {
            break;
        }
        part = next;
    }
    path[len] = '\0';
}

static int add_target(struct lister *lister, const char *name, const struct member *link,
                      struct error *err)
{
    bool symbolic = link->type == MEMBER_SYMLINK;
    bool outside = symbolic && link->target[0] == '/';
    char *target =
        text_format("%.*s/%s", symbolic ? (int)path_dir_len(name) : 0, name, link->target);
    const char **targets =
        array_grow(lister->targets, &lister->target_cap, lister->target_count + 1, sizeof *targets);
    const char *kept = NULL;
    if (targets)
        lister->targets = targets;
    if (targets && target) {
        path_tidy(target);
        resolve_dots(target);
        kept = arena_strdup(&lister->source->names, outside ? "" : target);
    }
    free(target);
    if (!kept)
        return no_memory(lister->source, err);
    targets[lister->target_count++] = kept;
    return 0;
}

static int add_extent(struct file_source *source, struct file_extent extent, uint32_t *out,
                      struct error *err)
{
    if (source->extent_count == EXTENT_LOST)
        return error_set(err, ERR_REFUSED, "%s has over four billion members", source->path);
    struct file_extent *extents =
        array_grow(source->extents, &source->extent_cap, source->extent_count + 1, sizeof extent);
    if (!extents)
        return no_memory(source, err);
    source->extents = extents;
    *out = source->extent_count++;
    extents[*out] = extent;
    return 0;
}

static int add_member(void *context, const struct member *member, struct error *err)
{
    struct lister *lister = context;
    struct file_source *source = lister->source;
    char *name = arena_strdup(&source->names, member->path);
    if (!name)
        return no_memory(source, err);
    path_tidy(name);
    if (!*name || member->type == MEMBER_OTHER ||
        path_is_mac_litter(name, member->type == MEMBER_DIR))
        return 0;

    struct file_entry item = {name, source->number, EXTENT_DIR};
    struct file_extent extent = {member->position, member->size, member->hash};
    if (member->type == MEMBER_SYMLINK || (member->type == MEMBER_HARDLINK && !source->pack)) {
        extent = (struct file_extent){.position = lister->target_count, .size = LINK_SIZE};
        if (add_target(lister, name, member, err))
            return err->code;
        /* tar writes a file that it is given twice as a link to itself. */
        if (member->type == MEMBER_HARDLINK && !strcmp(lister->targets[extent.position], name))
            return 0;
    }
    if (member->type != MEMBER_DIR && add_extent(source, extent, &item.extent, err))
        return err->code;
    return file_list_add(&source->list, item, err);
}

static int scan_pack(struct lister *lister, struct error *err)
{
    const struct pack *pack = lister->source->pack;
    struct pack_page page = {0};
    int rc = 0;
    for (size_t number = 0; !rc && number < pack_info(pack)->page_count; number++) {
        rc = pack_page_load(pack, number, &page, err);
        for (size_t i = 0; !rc && i < page.count; i++)
            rc = add_member(lister, &page.members[i], err);
    }
    pack_page_free(&page);
    return rc;
}

static int compare_names(const void *a, const void *b)
{
    return path_compare(((const struct file_entry *)a)->name, ((const struct file_entry *)b)->name);
}

static int compare_members(const void *a, const void *b)
{
    const struct file_entry *x = a, *y = b;
    int order = compare_names(a, b);
    return order ? order : (x->extent > y->extent) - (x->extent < y->extent);
}

/* Of members with one name the last is listed, as it is the one that tar extracts. */
static int sort_tar(struct file_source *source, struct error *err)
{
    struct file_list *list = &source->list;
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_members);

    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (i + 1 == list->count || compare_names(&list->items[i], &list->items[i + 1]))
            list->items[kept++] = list->items[i];
        else if (list->items[i].extent != EXTENT_DIR &&
                 file_list_add(&source->replaced, list->items[i], err))
            return err->code;
    }
    list->count = kept;
    return 0;
}

static uint32_t follow_link(const struct lister *lister, uint32_t extent)
{
    const struct file_source *source = lister->source;
    for (int hop = 0; hop < MAX_LINK_HOPS && extent < EXTENT_LOST; hop++) {
        if (source->extents[extent].size != LINK_SIZE)
            return extent;
        const struct file_entry *target =
            file_listing_find(source, lister->targets[source->extents[extent].position]);
        extent = target ? target->extent : EXTENT_LOST;
    }
    return EXTENT_LOST;
}

/* A link keeps its own extent, and so its place in the archive's order. */
static void resolve_links(const struct lister *lister, struct file_list *list)
{
    struct file_extent *extents = lister->source->extents;
    for (size_t i = 0; lister->target_count && i < list->count; i++) {
        struct file_entry *item = &list->items[i];
        if (item->extent == EXTENT_DIR)
            continue;
        uint32_t target = follow_link(lister, item->extent);
        if (target == EXTENT_LOST)
            item->extent = target;
        else
            extents[item->extent] = extents[target];
    }
}

static int list_archive(struct file_source *source, struct error *err)
{
    struct lister lister = {.source = source};
    int rc =
        source->pack ? scan_pack(&lister, err) : tar_scan(&source->input, add_member, &lister, err);
    if (!rc && !source->pack)
        rc = sort_tar(source, err);
    if (!rc) {
        resolve_links(&lister, &source->list);
        resolve_links(&lister, &source->replaced);
    }
    free(lister.targets);
    return rc;
}

int file_listing_read(struct file_source *source, struct error *err)
{
    source->listed = true;
    if (source->kind == SOURCE_FOLDER)
        return list_folder(source, err);
    if (source->kind != SOURCE_FILE)
        return list_archive(source, err);

    error_record(err, ERR_UNSUPPORTED, 0, "%s is neither a folder, a pack nor a plain tar",
                 source->path);
    return error_hint(err, "if it is another kind of archive, convert it with hpcstage pack, or "
                           "unpack it with hpcstage extract");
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
        return no_memory(source, err);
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
    const struct file_entry key = {.name = name};
    if (!source->list.count)
        return NULL;
    return bsearch(&key, source->list.items, source->list.count, sizeof key, compare_names);
}
