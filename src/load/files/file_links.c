#include "load/files/file_links.h"

#include "base/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HOPS 40 /* as in Linux */
/* A few folders that link to each other can stand for any number of files. */
#define MAX_COPIES (1 << 24)

struct follower {
    struct file_source *source;
    struct file_list copies;
    char name[PATH_MAX_BYTES];    /* of the copy being made */
    const char *inside[MAX_HOPS]; /* the links whose folders are being copied */
    size_t depth;
};

static const char *target_of(const struct file_source *source, const struct file_entry *entry)
{
    bool is_link = entry->extent < EXTENT_LOST && source->extents[entry->extent].size == LINK_SIZE;
    return is_link ? source->extents[entry->extent].target : NULL;
}

/* Takes `path` from a folder to where `way` leads from there. Returns the extent of that. */
static uint32_t resolve(const struct file_source *source, char *path, const char *way, int *hops)
{
    uint32_t extent = *way == '/' || ++*hops > MAX_HOPS ? EXTENT_LOST : EXTENT_DIR;
    for (size_t len; extent == EXTENT_DIR && *(way += strspn(way, "/")); way += len) {
        size_t end = strlen(path);
        len = strcspn(way, "/");
        if (len <= 2 && strspn(way, ".") == len) {
            path[len == 2 ? path_dir_len(path) : end] = '\0';
            extent = len == 2 && !end ? EXTENT_LOST : EXTENT_DIR;
            continue;
        }
        if (end + len + 2 > PATH_MAX_BYTES)
            return EXTENT_LOST;
        snprintf(path + end, len + 2, "%s%.*s", end ? "/" : "", (int)len, way);

        /* A folder need not be listed for its members to be. */
        const struct file_entry *entry = file_list_seek(&source->list, path);
        if (!entry || !path_within(entry->name, path))
            return EXTENT_LOST;
        if (entry->name[strlen(path)])
            continue;
        extent = entry->extent;
        if (target_of(source, entry)) {
            path[end] = '\0';
            extent = resolve(source, path, target_of(source, entry), hops);
        }
    }
    return *way ? EXTENT_LOST : extent;
}

static uint32_t resolve_link(const struct file_source *source, const struct file_entry *link,
                             char path[PATH_MAX_BYTES])
{
    snprintf(path, PATH_MAX_BYTES, "%.*s", (int)path_dir_len(link->name), link->name);
    return resolve(source, path, target_of(source, link), &(int){0});
}

/* Leaves the links to folders as they are. */
static void follow_to_files(struct file_source *source, struct file_list *list)
{
    char path[PATH_MAX_BYTES];
    for (size_t i = 0; i < list->count; i++) {
        struct file_entry *entry = &list->items[i];
        uint32_t found = target_of(source, entry) ? resolve_link(source, entry, path) : EXTENT_DIR;
        if (found == EXTENT_LOST)
            entry->extent = found;
        else if (found != EXTENT_DIR)
            source->extents[entry->extent] = source->extents[found];
    }
}

/* Copies `entry` as `self->name`, and for a link all that its folder holds. */
static int copy(struct follower *self, struct file_entry entry, struct error *err)
{
    struct file_source *source = self->source;
    char folder[PATH_MAX_BYTES] = "";
    if (target_of(source, &entry)) {
        self->inside[self->depth] = entry.name;
        entry.extent = resolve_link(source, &entry, folder);
        for (size_t i = 0; i <= self->depth; i++)
            if (path_within(self->inside[i], folder) || i + 1 == MAX_HOPS)
                entry.extent = EXTENT_LOST;
    } else if (entry.extent < EXTENT_LOST &&
               file_source_add_extent(source, source->extents[entry.extent], &entry.extent, err)) {
        return err->code;
    }
    if (self->copies.count == MAX_COPIES)
        return error_set(err, ERR_REFUSED, "the links in %s stand for over %d files", source->path,
                         MAX_COPIES);
    if (!(entry.name = arena_strdup(&source->names, self->name)))
        return error_set(err, ERR_NOMEM, "listing %s", source->path);
    int rc = file_list_add(&self->copies, entry, err);
    if (!*folder || entry.extent != EXTENT_DIR)
        return rc;

    const struct file_entry *at = file_list_seek(&source->list, folder);
    const struct file_entry *end = source->list.items + source->list.count;
    size_t len = strlen(self->name), skip = strlen(folder);
    self->depth++;
    for (; !rc && at < end && path_within(at->name, folder); at++) {
        if (len + strlen(at->name + skip) >= sizeof self->name)
            return error_set(err, ERR_REFUSED, "the links in %s make an overlong path",
                             source->path);
        memcpy(self->name + len, at->name + skip, strlen(at->name + skip) + 1);
        rc = at->name[skip] ? copy(self, *at, err) : 0;
    }
    self->depth--;
    return rc;
}

int file_links_follow(struct file_source *source, struct error *err)
{
    struct follower self = {source};
    struct file_list *list = &source->list;
    follow_to_files(source, list);
    follow_to_files(source, &source->replaced);
    for (size_t i = 0; i < source->replaced.count; i++)
        if (target_of(source, &source->replaced.items[i]))
            source->replaced.items[i].extent = EXTENT_LOST;

    int rc = 0;
    for (size_t i = 0; !rc && i < list->count; i++)
        if (target_of(source, &list->items[i])) {
            snprintf(self.name, sizeof self.name, "%s", list->items[i].name);
            rc = copy(&self, list->items[i], err);
        }
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!target_of(source, &list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
    for (size_t i = 0; !rc && i < self.copies.count; i++)
        rc = file_list_add(list, self.copies.items[i], err);
    if (self.copies.count)
        file_list_sort(list);
    free(self.copies.items);
    return rc;
}
