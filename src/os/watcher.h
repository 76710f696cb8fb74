/* The kernel's notice of changes in folders, where it gives any. */
#pragma once

#include <stdbool.h>

enum watcher_change {
    WATCHER_CREATED, /* a new name; a file may still be being written */
    WATCHER_SAVED,   /* written and closed, or given other attributes */
    WATCHER_WRITTEN, /* only after watcher_add_with_writes */
    WATCHER_MOVED,   /* the name came, went or was replaced */
    WATCHER_LOST,    /* events were dropped, so anything may have changed */
};

struct watcher_event {
    enum watcher_change change;
    int folder;       /* from watcher_add */
    const char *name; /* within it; "" for the folder itself */
    bool is_dir;
    bool closed; /* a writer closed it */
};

/* Calls that return int return -1 with errno set on failure. */

/* Returns a descriptor, which is readable while there are events. ENOSYS: poll instead. */
int watcher_open(void);
/* Returns a number for the folder, which is the same each time that it is added.
 * ENOSPC: the user's limit on watched folders is reached. */
int watcher_add(int fd, const char *dir);
/* The same, with an event for each write too. A link to a folder is not followed. */
int watcher_add_with_writes(int fd, const char *dir);
void watcher_remove(int fd, int folder);
/* Passes on some of the waiting events. */
int watcher_read(int fd, void (*take)(void *context, const struct watcher_event *event),
                 void *context);
