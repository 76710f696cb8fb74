#include "source/members/member_table.h"

#include "tree/entry.h"

#include <string.h>

enum {
    SKIPPED_NAMED_AT_MOST = 5
};

static int out_of_memory(const struct roster *roster, struct error *err)
{
    return error_set(err, ERR_NOMEM, "listing %s", roster->context->name);
}

static int refuse(const struct roster *roster, const char *path, const char *why, const char *other,
                  struct error *err)
{
    error_record(err, ERR_REFUSED, 0, "%s: the member %.400s %s%.400s", roster->context->name, path,
                 why, other);
    error_hint(err, "make the archive again without that member");
    return ERR_REFUSED;
}

static char *tidied(struct roster *roster, const char *path)
{
    buf_clear(&roster->name);
    buf_puts(&roster->name, path);
    char *copy = buf_text(&roster->name);
    if (copy)
        path_tidy(copy);
    return copy;
}

static bool is_too_deep(const char *path)
{
    size_t len = strlen(path), depth = 1;
    for (size_t i = 0; len > 2 * ROSTER_DEPTH_LIMIT && i < len; i++)
        depth += path[i] == '/';
    return depth > ROSTER_DEPTH_LIMIT;
}

static int check_member(struct roster *roster, struct member *member, struct error *err)
{
    /* Most names are tidy already. */
    const char *path = member->path, *fault = path_fault(path);
    if (fault && !(path = member->path = tidied(roster, path)))
        return out_of_memory(roster, err);
    if (fault && *path && (fault = path_fault(path)))
        return refuse(roster, path, fault, "", err);
    if (is_too_deep(path))
        return refuse(roster, path, "has a name of over 256 components", "", err);
    if (!*path && member->type != MEMBER_DIR)
        return refuse(roster, "after the last one read", "has no name", "", err);
    if (member->type == MEMBER_SYMLINK &&
        (!*member->target || strlen(member->target) >= TREE_TARGET_MAX_BYTES))
        return refuse(roster, path, "is a link to an empty or overlong path", "", err);
    if (member->size > ROSTER_FILE_LIMIT_BYTES)
        return refuse(roster, path, "is over the limit of 64 TiB", "", err);
    if (roster->list.count >= ROSTER_MEMBER_LIMIT)
        return refuse(roster, path, "is past the limit of two billion members", "", err);
    return 0;
}

/* Makes the link refer to the content that its target has at this point in the source. */
static int resolve_link(struct roster *roster, struct item *link, struct error *err)
{
    roster->by_source.by_source_path = true;
    for (; roster->by_source_count < link->number; roster->by_source_count++)
        if (!item_index_put(&roster->by_source, &roster->list,
                            roster->list.items[roster->by_source_count]))
            return out_of_memory(roster, err);

    const char *target = tidied(roster, link->member.target);
    if (!target)
        return out_of_memory(roster, err);
    struct item *found = item_index_find(&roster->by_source, &roster->list, target, strlen(target));
    if (!found || found->member.type == MEMBER_DIR)
        return refuse(roster, link->member.path,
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

static void strip(struct item *item, unsigned components)
{
    const char *path = item->member.path;
    for (; components && *path; components--) {
        path += strcspn(path, "/");
        path += *path == '/';
    }
    item->stripped_bytes = (uint16_t)(path - item->member.path);
    item->member.path = path;
}

static void note_top(struct roster *roster, const struct member *member)
{
    if (roster->many_tops)
        return;
    if (!*roster->top)
        memcpy(roster->top, member->path, strcspn(member->path, "/"));
    size_t len = strlen(roster->top);
    if (strncmp(member->path, roster->top, len) ||
        (member->path[len] != '/' && (member->path[len] || member->type != MEMBER_DIR))) {
        roster->many_tops = true;
        roster->top[0] = '\0';
    }
}

static int choose(struct roster *roster, struct item *item, bool *wanted, struct error *err)
{
    const struct source_options *options = roster->context->options;
    struct member *member = &item->member;
    *wanted = *member->path;
    if (!*wanted || roster->unfiltered)
        return 0;

    enum filter_verdict verdict;
    bool is_dir = member->type == MEMBER_DIR;
    int rc = filter_test(&roster->context->filter, member->path, is_dir, &verdict, err);
    if (rc)
        return rc;
    strip(item, options->strip_components);
    if (verdict == FILTER_LITTER)
        roster->mac_files += !is_dir;
    else if (*member->path)
        note_top(roster, member);
    *wanted = verdict == FILTER_TAKEN && *member->path &&
              (!options->only || !strcmp(options->only, member->path));
    return 0;
}

static int refuse_below(const struct roster *roster, const char *path, const struct item *parent,
                        struct error *err)
{
    return refuse(roster, path,
                  parent->member.type == MEMBER_SYMLINK ? "would be written through the link "
                                                        : "lies below the file ",
                  parent->member.path, err);
}

static int claim_parents(struct roster *roster, const char *path, struct error *err)
{
    for (size_t len = strlen(path); len--;) {
        if (path[len] != '/')
            continue;
        if (strmap_find(&roster->parents, path, len))
            break;
        const struct item *parent = item_index_find(&roster->wanted, &roster->list, path, len);
        if (parent && parent->member.type != MEMBER_DIR)
            return refuse_below(roster, path, parent, err);
        if (!strmap_add(&roster->parents, path, len))
            return out_of_memory(roster, err);
    }
    return 0;
}

static int claim_in_index(struct roster *roster, struct item *item, struct item **replaced,
                          struct error *err)
{
    const char *path = item->member.path;
    size_t len = strlen(path);
    if (item->member.type != MEMBER_DIR && strmap_find(&roster->parents, path, len))
        return refuse(roster, path, "has the name of a folder that holds earlier members", "", err);
    int rc = claim_parents(roster, path, err);
    if (rc)
        return rc;

    struct item *earlier = item_index_find(&roster->wanted, &roster->list, path, len);
    if (earlier && earlier == item->origin)
        return 0; /* a link to itself, which tar writes for a file that was named twice */
    if (earlier && (earlier->member.type != MEMBER_DIR || item->member.type != MEMBER_DIR) &&
        strcmp(item_source_path(earlier), item_source_path(item))) {
        error_record(err, ERR_REFUSED, 0, "%s: %.300s and %.300s would both become %.300s",
                     roster->context->name, item_source_path(earlier), item_source_path(item),
                     path);
        return error_hint(err, "strip fewer components, or choose one with --include or --exclude");
    }
    if (!item_index_put(&roster->wanted, &roster->list, item))
        return out_of_memory(roster, err);
    item->state = ITEM_WANTED;
    if (earlier) {
        *replaced = item_is_wanted_file(earlier) ? earlier : NULL;
        earlier->state = ITEM_REPLACED;
    }
    return 0;
}

static int index_wanted(struct roster *roster, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; i < roster->list.count && !rc; i++) {
        const struct item *item = roster->list.items[i];
        if (item->state != ITEM_WANTED)
            continue;
        rc = item_index_put(&roster->wanted, &roster->list, item)
                 ? claim_parents(roster, item->member.path, err)
                 : out_of_memory(roster, err);
    }
    return rc;
}

/* Gives the item its name at the destination. */
static int claim(struct roster *roster, struct item *item, struct item **replaced,
                 struct error *err)
{
    const struct item *last = roster->last_wanted;
    const char *path = item->member.path;
    if (!roster->out_of_order && (!last || path_compare(last->member.path, path) < 0)) {
        if (last && last->member.type != MEMBER_DIR && path_within(path, last->member.path))
            return refuse_below(roster, path, last, err);
        item->state = ITEM_WANTED;
        roster->last_wanted = item;
        return 0;
    }
    int rc = roster->out_of_order ? 0 : index_wanted(roster, err);
    roster->out_of_order = true;
    return rc ? rc : claim_in_index(roster, item, replaced, err);
}

int roster_add(struct roster *roster, const struct member *member, struct admission *out,
               struct error *err)
{
    struct member tidy = *member;
    int rc = check_member(roster, &tidy, err);
    if (rc)
        return rc;
    struct admission admission = {.item = item_list_add(&roster->list, &tidy)};
    if (!admission.item)
        return out_of_memory(roster, err);

    bool wanted = false;
    roster->needs_finishing |= member->type == MEMBER_HARDLINK || member->type == MEMBER_OTHER;
    if (member->type == MEMBER_HARDLINK)
        rc = resolve_link(roster, admission.item, err);
    if (!rc)
        rc = choose(roster, admission.item, &wanted, err);
    if (!rc && wanted)
        rc = claim(roster, admission.item, &admission.replaced, err);
    if (out)
        *out = admission;
    return rc;
}

struct item *roster_file_of(const struct item *link)
{
    return link->origin->origin ? link->origin->origin : link->origin;
}

static void settle_link(struct item *link)
{
    struct item *file = roster_file_of(link);
    if (file->state == ITEM_WANTED || file->state == ITEM_DAMAGED) {
        link->member.target = file->member.path;
        return;
    }
    file->origin = link;
    link->stands_in = true;
    link->member.hash = file->member.hash;
    link->member.type = MEMBER_FILE;
    link->member.target = NULL;
}

static void free_indexes(struct roster *roster)
{
    item_index_free(&roster->wanted);
    item_index_free(&roster->by_source);
}

void roster_finish(struct roster *roster)
{
    struct progress *progress = roster->context->progress;
    size_t skipped = 0;
    for (size_t i = 0; roster->needs_finishing && i < roster->list.count; i++) {
        struct item *item = roster->list.items[i];
        if (item->state == ITEM_WANTED && item->member.type == MEMBER_HARDLINK)
            settle_link(item);
        if (item->state == ITEM_WANTED && item->member.type == MEMBER_OTHER) {
            item->state = ITEM_UNWANTED;
            progress_notice(progress,
                            skipped++ < SKIPPED_NAMED_AT_MOST ? NOTICE_WARNING : NOTICE_DETAIL,
                            "skipped %s, which is a device, FIFO or socket", item->member.path);
        }
    }
    if (skipped > SKIPPED_NAMED_AT_MOST)
        progress_notice(progress, NOTICE_WARNING, "skipped %zu devices, FIFOs and sockets in all",
                        skipped);
    free_indexes(roster);
}

void roster_free(struct roster *roster)
{
    free_indexes(roster);
    item_list_free(&roster->list);
    strmap_free(&roster->parents);
    buf_free(&roster->name);
    *roster = (struct roster){.context = roster->context, .unfiltered = roster->unfiltered};
}
