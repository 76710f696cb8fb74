#include "archive/folder_walk.h"

#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool passes_link(const struct walk_link *link, size_t len)
{
    char way[sizeof link->target];
    struct stat st;
    snprintf(way, sizeof way, "%.*s", (int)len, link->target);
    return !fstatat(link->dir_fd, way, &st, AT_SYMLINK_NOFOLLOW) && S_ISLNK(st.st_mode);
}

/* Whether the target's text means in the copy what it means here. */
static bool stays_inside(const struct walk_link *link)
{
    size_t depth = link->depth, name_end = 0;
    if (*link->target == '/')
        return false;
    for (const char *at = link->target; *at; at += strspn(at, "/")) {
        size_t len = strcspn(at, "/");
        if (len == 2 && !memcmp(at, "..", 2)) {
            /* After a link, ".." leads to wherever that link's target lies. */
            if (!depth-- || (name_end && passes_link(link, name_end)))
                return false;
        } else if (len > 1 || *at != '.') {
            depth++;
            name_end = (size_t)(at - link->target) + len;
        }
        at += len;
    }
    return true;
}

/* `inside` is a tree path. Returns false if the result would be too long. */
static bool point_at(struct walk_link *link, const char *inside)
{
    struct buf text = {0};
    for (const char *at = link->path; (at = strchr(at, '/')); at++)
        buf_puts(&text, "../");
    buf_puts(&text, *inside ? inside : ".");
    bool fits = buf_text(&text) && text.len < sizeof link->target;
    if (fits)
        memcpy(link->target, text.data, text.len + 1);
    buf_free(&text);
    return fits;
}

/* Returns 0 or an errno. */
static int choose_fate(const struct folder_links *links, struct walk_link *link,
                       enum link_fate *fate)
{
    struct stat st;
    int sys = fstatat(link->dir_fd, path_base(link->path), &st, 0) ? errno : 0;
    *fate = links->follow ? LINK_FOLLOWED : LINK_LEAVES;
    if (sys == ENOENT || sys == ENOTDIR || sys == ELOOP)
        *fate = LINK_DANGLES;
    else if (!sys && !S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
        *fate = LINK_KEPT; /* such as one to /dev/null */
    if (sys || *fate == LINK_KEPT)
        return 0;

    char *path = path_join(links->root, link->path);
    if (!path)
        return ENOMEM;
    char *real = realpath(path, NULL);
    if (real && links->make_relative && path_within(real + 1, links->real_root + 1)) {
        const char *inside = real + strlen(links->real_root);
        if (point_at(link, inside + (*inside == '/')))
            *fate = LINK_MADE_RELATIVE;
    }
    /* The walker would see this loop too, but only after listing all else in that folder. */
    bool loops = *fate == LINK_FOLLOWED && real && path_within(links->real_root + 1, real + 1);
    free(real);
    free(path);
    return loops ? ELOOP : 0;
}

static int judge(void *state, struct walk_link *link)
{
    struct folder_links *links = state;
    enum link_fate fate = LINK_KEPT;
    int sys = stays_inside(link) ? 0 : choose_fate(links, link, &fate);
    if (sys || fate == LINK_KEPT)
        return sys;
    link->follow = fate == LINK_FOLLOWED;
    pthread_mutex_lock(&links->lock);
    struct strmap_item *row = strmap_add(&links->fates, link->path, strlen(link->path));
    if (row)
        row->number = fate;
    pthread_mutex_unlock(&links->lock);
    return row ? 0 : ENOMEM;
}

enum link_fate folder_links_fate(const struct folder_links *links, const char *path)
{
    const struct strmap_item *row =
        links->fates.count ? strmap_find(&links->fates, path, strlen(path)) : NULL;
    return row ? (enum link_fate)row->number : LINK_KEPT;
}

/* Whether a link was made to point at something that the rules leave out. */
static bool points_at_nothing(const struct folder_links *links, const struct tree_list *list)
{
    for (size_t i = 0; links->fates.count && i < list->count; i++) {
        const char *target = list->entries[i].target;
        if (!target || folder_links_fate(links, list->entries[i].path) != LINK_MADE_RELATIVE)
            continue;
        while (!strncmp(target, "../", strlen("../")))
            target += strlen("../");
        if (strcmp(target, ".") && !tree_list_find(list, target))
            return true;
    }
    return false;
}

int folder_walk(struct folder_links *links, const char *root, const struct read_settings *settings,
                struct walk_options walking, struct tree_list *out, struct error *err)
{
    const struct source_options *options = settings->options;
    *links = (struct folder_links){
        .root = root,
        .real_root = realpath(root, NULL),
        .follow = !options->refuse_links_out,
        .make_relative = !options->includes && !options->strip_components,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!links->real_root)
        return error_sys(err, errno, "cannot resolve %s", root);
    walking.follow_links = options->follow_links;
    walking.judge_link = options->keep_links ? NULL : judge;
    walking.judge_state = links;
    walking.cancel = options->cancel;
    int rc = selection_new(root, options->no_ignore_file ? SELECTION_NO_FILES : SELECTION_DATASET,
                           settings->progress, &walking.selection, err);
    /* The table would drop these anyway, but an excluded folder may be huge or unreadable. */
    for (const char *const *pattern = options->excludes; !rc && pattern && *pattern; pattern++)
        rc = selection_exclude(walking.selection, *pattern, err);
    if (!rc)
        rc = tree_walk(root, &walking, out, err);
    if (!rc && points_at_nothing(links, out)) {
        tree_list_free(out);
        links->make_relative = false;
        rc = tree_walk(root, &walking, out, err);
    }
    selection_free(walking.selection);
    return rc;
}

struct member folder_walk_member(const struct tree_entry *entry)
{
    static const uint8_t types[] = {[ENTRY_FILE] = MEMBER_FILE,
                                    [ENTRY_DIR] = MEMBER_DIR,
                                    [ENTRY_SYMLINK] = MEMBER_SYMLINK,
                                    [ENTRY_OTHER] = MEMBER_OTHER};
    return (struct member){entry->path, entry->target,     entry->size, .mtime_s = entry->mtime_s,
                           entry->mode, types[entry->type]};
}

void folder_links_free(struct folder_links *links)
{
    strmap_free(&links->fates);
    free(links->real_root);
    *links = (struct folder_links){0};
}
