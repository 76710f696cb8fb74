#include "stage/out/out_events.h"

#include "base/path.h"
#include "base/strmap.h"
#include "os/io.h"
#include "os/node/own_path.h"
#include "os/platform.h"
#include "os/thread.h"
#include "os/watcher.h"
#include "tree/walk.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define PAUSE_MS 10 /* in which the kernel folds a file's writes into one event */
#define READS_AT_ONCE 64
#define BACKLOG_MAX_BYTES (64 << 20)

struct out_events {
    const char *root;
    struct progress *progress;
    int fd, stop_fds[2];
    pthread_t thread;
    bool listening;

    pthread_mutex_t lock;  /* guards all below, and reading `fd` */
    struct strmap folders; /* from the bytes of a folder's number to its tree path */
    struct buf backlog;
    bool missed, blind;
};

static void add_event(struct out_events *events, enum out_event event, const char *path)
{
    if (events->backlog.len > BACKLOG_MAX_BYTES) {
        events->missed = true;
        return;
    }
    buf_put_u8(&events->backlog, event);
    buf_put_varint(&events->backlog, platform_now_ms());
    buf_put_string(&events->backlog, path);
}

static void go_blind(struct out_events *events, int sys)
{
    if (!events->blind)
        progress_notice(events->progress, NOTICE_DETAIL,
                        "listing %s now and then, because the kernel cannot watch it: %s",
                        events->root,
                        sys == ENOSPC ? "fs.inotify.max_user_watches is too low" : strerror(sys));
    events->blind = true;
}

/* Returns whether it was not yet watched under this path. */
static bool watch_folder(struct out_events *events, const char *path)
{
    int number = watcher_add_with_writes(events->fd, own_path_in(events->root, path).text);
    if (number < 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            go_blind(events, errno);
        return false;
    }
    struct strmap_item *item = strmap_add(&events->folders, (char *)&number, sizeof number);
    if (item && item->value && !strcmp(item->value, path))
        return false;
    if (item && (item->value = arena_strdup(&events->folders.keys, path)))
        return true;
    go_blind(events, ENOMEM);
    return false;
}

/* What was made in a folder before it was watched had no events. So this lists it until every
 * folder in it was watched before the listing, and tells of the entries as `*found`. */
static void watch_tree(struct out_events *events, const char *top, const enum out_event *found)
{
    struct own_path dir = own_path_in(events->root, top);
    const char *slash = *top ? "/" : "";
    (void)watch_folder(events, top);
    for (bool again = true; again && !events->blind;) {
        struct tree_list list;
        struct error err;
        if (tree_walk(dir.text, &(struct walk_options){.threads = 1, .names_only = true}, &list,
                      &err)) {
            events->missed |= err.sys != ENOENT;
            return;
        }
        again = false;
        for (const struct tree_entry *at = list.entries; at < list.entries + list.count; at++)
            if (at->type == ENTRY_DIR)
                again |= watch_folder(events, own_path("%s%s%s", top, slash, at->path).text);
        for (size_t i = 0; found && !again && i < list.count; i++)
            add_event(events, *found, own_path("%s%s%s", top, slash, list.entries[i].path).text);
        tree_list_free(&list);
    }
}

static enum out_event kind_of(const struct watcher_event *event)
{
    if (event->change == WATCHER_MOVED)
        return event->is_dir ? OUT_FOLDER_MOVED : OUT_MOVED;
    if (event->change == WATCHER_SAVED)
        return event->closed ? OUT_CLOSED : OUT_TOUCHED;
    return OUT_WRITTEN;
}

static void hear(void *context, const struct watcher_event *event)
{
    struct out_events *events = context;
    if (event->change == WATCHER_LOST) {
        events->missed = true;
        watch_tree(events, "", NULL);
        return;
    }
    const struct strmap_item *folder =
        strmap_find(&events->folders, (const char *)&event->folder, sizeof event->folder);
    if (!folder || !folder->value)
        return;
    if (!*event->name) {
        /* A script that starts afresh removes the root itself, and makes it again. */
        if (!*(char *)folder->value && event->change == WATCHER_MOVED)
            go_blind(events, ENOENT);
        return;
    }
    if (tree_is_temp_name(event->name))
        return;
    char *path = path_join(folder->value, event->name);
    events->missed |= !path;
    if (path)
        add_event(events, kind_of(event), path);
    if (path && event->is_dir &&
        (event->change == WATCHER_CREATED || event->change == WATCHER_MOVED))
        watch_tree(events, path,
                   &(enum out_event){event->change == WATCHER_MOVED ? OUT_MOVED : OUT_WRITTEN});
    free(path);
}

static void read_events(struct out_events *events)
{
    struct pollfd waiting = {events->fd, POLLIN};
    for (int i = 0; i < READS_AT_ONCE && poll(&waiting, 1, 0) > 0; i++)
        events->missed |= watcher_read(events->fd, hear, events) != 0;
}

static void *listen_for_events(void *context)
{
    struct out_events *events = context;
    struct pollfd fds[] = {{events->stop_fds[0], POLLIN}, {events->fd, POLLIN}};
    while (poll(fds, COUNT_OF(fds), -1) < 0 || !fds[0].revents) {
        pthread_mutex_lock(&events->lock);
        read_events(events);
        pthread_mutex_unlock(&events->lock);
        (void)poll(fds, 1, PAUSE_MS);
    }
    return NULL;
}

int out_events_start(const char *root, struct progress *progress, struct out_events **out,
                     struct error *err)
{
    struct out_events *events = malloc(sizeof *events);
    if (!events)
        return error_set(err, ERR_NOMEM, "cannot watch %s", root);
    *events = (struct out_events){root, progress, watcher_open(), .stop_fds = {-1, -1},
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    int rc = 0;
    if (events->fd < 0) {
        go_blind(events, errno);
    } else if (platform_pipe(events->stop_fds)) {
        rc = error_sys(err, errno, "cannot watch %s", root);
    } else {
        watch_tree(events, "", NULL);
        events->blind |= events->missed;
        rc = thread_start(&events->thread, listen_for_events, events, err);
        events->listening = !rc;
    }
    if (rc)
        out_events_stop(events);
    else
        *out = events;
    return rc;
}

void out_events_stop(struct out_events *events)
{
    if (!events)
        return;
    io_close(&events->stop_fds[1]);
    if (events->listening)
        pthread_join(events->thread, NULL);
    io_close(&events->stop_fds[0]);
    io_close(&events->fd);
    strmap_free(&events->folders);
    buf_free(&events->backlog);
    pthread_mutex_destroy(&events->lock);
    free(events);
}

bool out_events_take(struct out_events *events, out_event_fn *take, void *context)
{
    pthread_mutex_lock(&events->lock);
    read_events(events);
    struct buf backlog = events->backlog;
    bool complete = !events->missed && !events->blind && !backlog.failed;
    events->backlog = (struct buf){0};
    events->missed = false;
    pthread_mutex_unlock(&events->lock);

    for (struct cursor in = cursor_over(backlog.data, backlog.len); in.left && !in.failed;) {
        enum out_event event = cursor_u8(&in);
        uint64_t at_ms = cursor_varint(&in);
        const char *path = cursor_string(&in);
        if (!in.failed)
            take(context, event, path, at_ms);
    }
    buf_free(&backlog);
    return complete;
}
