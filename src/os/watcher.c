#include "os/watcher.h"

#include "os/platform.h"

#include <errno.h>

#ifdef PLATFORM_LINUX

#include <sys/inotify.h>
#include <unistd.h>

int watcher_open(void)
{
    return inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
}

#define EVENTS                                                                     \
    (IN_CREATE | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE | IN_DELETE | IN_MOVE_SELF | \
     IN_DELETE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK)

int watcher_add(int fd, const char *dir)
{
    return inotify_add_watch(fd, dir, EVENTS);
}

int watcher_add_with_writes(int fd, const char *dir)
{
    return inotify_add_watch(fd, dir, EVENTS | IN_MODIFY | IN_DONT_FOLLOW);
}

void watcher_remove(int fd, int folder)
{
    inotify_rm_watch(fd, folder); /* fails if the folder is gone, which is as good */
}

static enum watcher_change change_of(uint32_t mask)
{
    if (mask & IN_Q_OVERFLOW)
        return WATCHER_LOST;
    if (mask & IN_CREATE)
        return WATCHER_CREATED;
    if (mask & IN_MODIFY)
        return WATCHER_WRITTEN;
    return mask & (IN_CLOSE_WRITE | IN_ATTRIB) ? WATCHER_SAVED : WATCHER_MOVED;
}

int watcher_read(int fd, void (*take)(void *context, const struct watcher_event *event),
                 void *context)
{
    _Alignas(struct inotify_event) char events[32768];
    ssize_t got = read(fd, events, sizeof events);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -1;
    for (const char *at = events; at < events + got;) {
        const struct inotify_event *event = (const void *)at;
        if (!(event->mask & IN_IGNORED))
            take(context, &(struct watcher_event){
                              change_of(event->mask), event->wd, event->len ? event->name : "",
                              event->mask & IN_ISDIR, event->mask & IN_CLOSE_WRITE});
        at += sizeof *event + event->len;
    }
    return 0;
}

#else

static int unsupported(void)
{
    errno = ENOSYS;
    return -1;
}

int watcher_open(void)
{
    return unsupported();
}

int watcher_add(int fd, const char *dir)
{
    (void)fd, (void)dir;
    return unsupported();
}

int watcher_add_with_writes(int fd, const char *dir)
{
    return watcher_add(fd, dir);
}

void watcher_remove(int fd, int folder)
{
    (void)fd, (void)folder;
}

int watcher_read(int fd, void (*take)(void *context, const struct watcher_event *event),
                 void *context)
{
    (void)fd, (void)take, (void)context;
    return unsupported();
}

#endif
