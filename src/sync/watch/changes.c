#include "sync/watch/changes.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/socket.h"
#include "os/watcher.h"
#include "tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUIET_MS = 10,       /* a save is over once there has been no event for this long */
    QUIET_GONE_MS = 250, /* an editor may have moved the file away only to write it anew */
    SETTLE_MAX_MS = 1000,
    POLL_MS = 500,
    RIPEN_MS = 500,
    FOLLOW_ROUNDS = 8,
};

struct sighting {
    bool born;               /* it was not there before this round of events */
    bool ready;              /* more has happened to it than being opened for writing */
    uint64_t size, sized_ms; /* while it is not ready */
};

struct changes {
    struct changes_options options;
    struct selection *selection;
    bool rules_stale, folders_stale;
    bool failed; /* memory ran out while taking events */

    int fd;                /* -1 when polling */
    struct strmap folders; /* from the bytes of a folder's number to its tree path */
    struct strmap seen;    /* from a tree path to its sighting */
    bool any_ready;

    struct tree_list listed; /* when polling */
    uint64_t next_poll_ms;
};

bool change_set_is_empty(const struct change_set *set)
{
    return !set->everything && !set->paths.count;
}

void change_set_free(struct change_set *set)
{
    strmap_free(&set->paths);
    *set = (struct change_set){0};
}

static void change_set_add(struct change_set *set, const char *path)
{
    if (!strmap_add(&set->paths, path, strlen(path)))
        set->everything = true;
}

static bool bears_on_rules(const char *path)
{
    return (folder_clue(path_base(path), false) & (CLUE_GITIGNORE | CLUE_GIT | CLUE_ENVIRONMENT)) ||
           !strcmp(path, ".hpcignore") || !strcmp(path, ".rsyncignore");
}

/* Type ENTRY_NONE if it cannot be seen. */
static struct tree_entry look_at(const struct changes *changes, const char *path)
{
    struct tree_entry entry = {0};
    struct stat st;
    char *full = path_join(changes->options.root, path);
    if (full && !lstat(full, &st))
        tree_entry_from_stat(&entry, &st);
    free(full);
    return entry;
}

/* If bytecode is all that a deleted module leaves, its folder goes too: only a listing tells. */
static bool leaves_bytecode(const struct changes *changes, const char *path)
{
    char *cache = text_format("%.*s__pycache__", (int)(path_base(path) - path), path);
    bool leaves = cache && look_at(changes, path).type == ENTRY_NONE &&
                  look_at(changes, cache).type == ENTRY_DIR;
    free(cache);
    return leaves;
}

static void add_change(const struct changes *changes, const char *path, struct change_set *set)
{
    set->everything |= leaves_bytecode(changes, path);
    change_set_add(set, path);
}

static void reread_rules(struct changes *changes)
{
    struct selection *selection;
    struct error err;
    changes->rules_stale = false;
    if (changes->options.select(changes->options.context, &selection, &err)) {
        progress_error(changes->options.progress, &err);
        return;
    }
    selection_free(changes->selection);
    changes->selection = selection;
}

/* ---- Polling ---- */

static void note_polled(struct changes *changes, const char *path, struct change_set *set)
{
    changes->rules_stale |= bears_on_rules(path);
    add_change(changes, path, set);
}

static void compare_lists(struct changes *changes, const struct tree_list *now,
                          struct change_set *set)
{
    const struct tree_list *before = &changes->listed;
    for (size_t i = 0; i < now->count; i++) {
        const struct tree_entry *old = tree_list_find(before, now->entries[i].path);
        if (!old || !tree_entry_unchanged(old, &now->entries[i]))
            note_polled(changes, now->entries[i].path, set);
    }
    for (size_t i = 0; i < before->count; i++) {
        if (!tree_list_find(now, before->entries[i].path))
            note_polled(changes, before->entries[i].path, set);
    }
}

/* A large tree is listed less often, so that this takes a tenth of the time at most. */
static int poll_tree(struct changes *changes, struct change_set *set, struct error *err)
{
    uint64_t start_ms = platform_now_ms();
    struct tree_list now;
    int rc = tree_walk(changes->options.root,
                       &(struct walk_options){.selection = changes->selection}, &now, err);
    if (rc)
        return rc;
    compare_lists(changes, &now, set);
    tree_list_free(&changes->listed);
    changes->listed = now;
    uint64_t least_ms = changes->options.poll_ms ? changes->options.poll_ms : POLL_MS;
    changes->next_poll_ms = start_ms + MAX_OF(least_ms, 10 * (platform_now_ms() - start_ms));
    return 0;
}

static int start_polling(struct changes *changes, struct error *err)
{
    struct change_set all = {0};
    io_close(&changes->fd);
    int rc = poll_tree(changes, &all, err);
    changes->rules_stale = false;
    change_set_free(&all);
    return rc;
}

static int wait_by_polling(struct changes *changes, int timeout_ms, struct change_set *set,
                           struct error *err)
{
    uint64_t now_ms = platform_now_ms();
    if (now_ms < changes->next_poll_ms)
        platform_sleep_ms((long)MIN_OF(changes->next_poll_ms - now_ms, (uint64_t)timeout_ms));
    if (platform_now_ms() < changes->next_poll_ms)
        return 0;
    int rc = poll_tree(changes, set, err);
    if (rc || !changes->rules_stale)
        return rc;
    set->everything = true;
    reread_rules(changes);
    return start_polling(changes, err);
}

/* ---- The kernel's events ---- */

/* Returns an errno. A folder that is gone or unreadable is the sync's to report. */
static int watch_folder(struct changes *changes, const char *path, struct strmap *folders,
                        bool *added)
{
    char *full = path_join(changes->options.root, path);
    int folder = full ? watcher_add(changes->fd, full) : -1, sys = errno;
    free(full);
    if (folder < 0)
        return sys == ENOSPC || sys == ENOMEM ? sys : 0;
    *added |= !strmap_find(&changes->folders, (const char *)&folder, sizeof folder);
    struct strmap_item *item = strmap_add(folders, (const char *)&folder, sizeof folder);
    return item && (item->value = arena_strdup(&folders->keys, path)) ? 0 : ENOMEM;
}

static int watch_listed(struct changes *changes, const struct tree_list *list, bool *added)
{
    struct strmap folders = {0};
    int sys = watch_folder(changes, "", &folders, added);
    for (size_t i = 0; !sys && i < list->count; i++) {
        const struct tree_entry *entry = &list->entries[i];
        if (entry->type == ENTRY_DIR)
            sys = watch_folder(changes, entry->path, &folders, added);
    }
    size_t position = 0;
    for (struct strmap_item *old; (old = strmap_next(&changes->folders, &position));) {
        int folder;
        memcpy(&folder, old->key, sizeof folder);
        if (!strmap_find(&folders, old->key, old->len))
            watcher_remove(changes->fd, folder);
    }
    strmap_free(&changes->folders);
    changes->folders = folders;
    return sys;
}

static int fall_back_to_polling(struct changes *changes, int sys, struct error *err)
{
    if (sys != ENOSYS)
        progress_notice(changes->options.progress, NOTICE_WARNING,
                        "polling %s, because the kernel cannot watch it: %s", changes->options.root,
                        sys == ENOSPC ? "fs.inotify.max_user_watches is too low" : strerror(sys));
    return start_polling(changes, err);
}

/* A folder may be made inside another before that one is watched, so look until none is new. */
static int follow_folders(struct changes *changes, struct error *err)
{
    struct walk_options options = {.selection = changes->selection, .names_only = true};
    bool added = true;
    for (int round = 0; added && round < FOLLOW_ROUNDS; round++) {
        struct tree_list list;
        int rc = tree_walk(changes->options.root, &options, &list, err);
        if (rc)
            return rc;
        added = false;
        int sys = watch_listed(changes, &list, &added);
        tree_list_free(&list);
        if (sys)
            return fall_back_to_polling(changes, sys, err);
    }
    changes->folders_stale = added;
    return 0;
}

/* The sync has the last word, so a path that cannot be judged counts. */
static bool is_selected(const struct changes *changes, const char *path, bool is_dir)
{
    enum verdict verdict;
    struct error ignored;
    return selection_test(changes->selection, path, is_dir, &verdict, NULL, &ignored) ||
           verdict != VERDICT_IGNORED;
}

/* NULL without memory. */
static struct sighting *add_sighting(struct changes *changes, const char *path, bool born)
{
    struct strmap_item *item = strmap_add(&changes->seen, path, strlen(path));
    if (item && !item->value &&
        (item->value = arena_alloc(&changes->seen.keys, sizeof(struct sighting))))
        *(struct sighting *)item->value = (struct sighting){born};
    changes->failed |= !item || !item->value;
    return item ? item->value : NULL;
}

static void sight(struct changes *changes, const char *path, const struct watcher_event *event)
{
    struct sighting *sighting = add_sighting(changes, path, event->change == WATCHER_CREATED);
    if (!sighting)
        return;
    sighting->ready = true;
    if (event->change == WATCHER_CREATED) {
        /* A link is whole once it has a name. A new file is not until it is closed. */
        struct tree_entry entry = look_at(changes, path);
        *sighting = (struct sighting){sighting->born, entry.type != ENTRY_FILE || entry.hard_linked,
                                      entry.size, platform_now_ms()};
    }
    changes->any_ready |= sighting->ready;
    changes->folders_stale |= event->is_dir;
}

/* A file that was written under another name or none, and then linked into place, is never closed
 * under this one. So a new file also counts once it has stopped growing. */
static void ripen(struct changes *changes)
{
    uint64_t now_ms = platform_now_ms();
    size_t position = 0;
    for (struct strmap_item *item; (item = strmap_next(&changes->seen, &position));) {
        struct sighting *sighting = item->value;
        if (sighting->ready || now_ms - sighting->sized_ms < RIPEN_MS)
            continue;
        uint64_t size = look_at(changes, item->key).size;
        *sighting = (struct sighting){sighting->born, size == sighting->size, size, now_ms};
        changes->any_ready |= sighting->ready;
    }
}

static void take_event(void *context, const struct watcher_event *event)
{
    struct changes *changes = context;
    const struct strmap_item *folder =
        strmap_find(&changes->folders, (const char *)&event->folder, sizeof event->folder);
    const char *dir = folder ? folder->value : NULL;
    /* What befalls any other folder is also an event in its parent. */
    bool root_moved = dir && !*dir && !*event->name && event->change == WATCHER_MOVED;
    changes->rules_stale |= event->change == WATCHER_LOST || root_moved;
    if (!dir || !*event->name)
        return;
    char *path = path_join(dir, event->name);
    if (!path)
        changes->failed = true;
    else if (bears_on_rules(path))
        changes->rules_stale = true;
    else if (is_selected(changes, path, event->is_dir))
        sight(changes, path, event);
    free(path);
}

static bool any_is_gone(const struct changes *changes)
{
    size_t position = 0;
    for (struct strmap_item *item; (item = strmap_next(&changes->seen, &position));) {
        const struct sighting *sighting = item->value;
        if (!sighting->born && look_at(changes, item->key).type == ENTRY_NONE)
            return true;
    }
    return false;
}

static bool has_news(const struct changes *changes)
{
    return changes->any_ready || changes->rules_stale || changes->folders_stale;
}

/* Takes events until there is news and they pause, or there is none after `timeout_ms`. */
static int collect(struct changes *changes, int timeout_ms, struct error *err)
{
    uint64_t deadline_ms = platform_now_ms() + (has_news(changes) ? SETTLE_MAX_MS : timeout_ms);
    for (uint64_t now_ms; (now_ms = platform_now_ms()) < deadline_ms;) {
        bool had_news = has_news(changes);
        if (!socket_wait_readable(changes->fd, had_news ? QUIET_MS : (int)(deadline_ms - now_ms)) &&
            !(had_news && any_is_gone(changes) && socket_wait_readable(changes->fd, QUIET_GONE_MS)))
            break;
        if (watcher_read(changes->fd, take_event, changes))
            return error_sys(err, errno, "cannot watch %s", changes->options.root);
        if (changes->failed)
            return error_set(err, ERR_NOMEM, "cannot watch %s", changes->options.root);
        if (!had_news && has_news(changes))
            deadline_ms = platform_now_ms() + SETTLE_MAX_MS;
    }
    return 0;
}

/* What came and went, such as an editor's temporary file, is left out. A file that is still being
 * written waits for a later round. */
static void hand_over(struct changes *changes, struct change_set *set)
{
    struct strmap seen = changes->seen;
    changes->seen = (struct strmap){0};
    changes->any_ready = false;
    size_t position = 0;
    for (struct strmap_item *item; (item = strmap_next(&seen, &position));) {
        const struct sighting *sighting = item->value;
        struct sighting *kept = sighting->ready ? NULL : add_sighting(changes, item->key, false);
        if (kept)
            *kept = *sighting;
        else if (!sighting->born || look_at(changes, item->key).type != ENTRY_NONE)
            add_change(changes, item->key, set);
    }
    strmap_free(&seen);
}

static int wait_for_events(struct changes *changes, int timeout_ms, struct change_set *set,
                           struct error *err)
{
    ripen(changes);
    int rc = collect(changes, timeout_ms, err);
    if (rc || !has_news(changes))
        return rc;
    hand_over(changes, set);
    if (changes->failed)
        return error_set(err, ERR_NOMEM, "cannot watch %s", changes->options.root);
    if (changes->rules_stale) {
        set->everything = changes->folders_stale = true;
        reread_rules(changes);
    }
    rc = changes->folders_stale ? follow_folders(changes, err) : 0;
    set->everything |= changes->folders_stale;
    return rc;
}

int changes_wait(struct changes *changes, int timeout_ms, struct change_set *set, struct error *err)
{
    changes->rules_stale |= selection_sources_changed(changes->selection);
    return changes->fd < 0 ? wait_by_polling(changes, timeout_ms, set, err)
                           : wait_for_events(changes, timeout_ms, set, err);
}

/* The kernel knows nothing of what another machine writes to a shared or a forwarded folder. */
static bool events_can_be_trusted(const char *root)
{
    struct fs_info info;
    int fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool local =
        fd >= 0 && !platform_fs_info(fd, &info) && (info.kind == FS_DISK || info.kind == FS_MEMORY);
    io_close(&fd);
    return local;
}

static int begin(struct changes *changes, struct error *err)
{
    int rc = changes->options.select(changes->options.context, &changes->selection, err);
    if (rc)
        return rc;
    if (changes->options.poll_ms || !events_can_be_trusted(changes->options.root))
        return start_polling(changes, err);
    changes->fd = watcher_open();
    return changes->fd < 0 ? fall_back_to_polling(changes, errno, err)
                           : follow_folders(changes, err);
}

int changes_new(const struct changes_options *options, struct changes **out, struct error *err)
{
    struct changes *changes = malloc(sizeof *changes);
    if (!changes)
        return error_set(err, ERR_NOMEM, "cannot watch %s", options->root);
    *changes = (struct changes){.options = *options, .fd = -1};
    int rc = begin(changes, err);
    if (rc)
        changes_free(changes);
    else
        *out = changes;
    return rc;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    io_close(&changes->fd);
    selection_free(changes->selection);
    strmap_free(&changes->folders);
    strmap_free(&changes->seen);
    tree_list_free(&changes->listed);
    free(changes);
}
