#include "stage/out/out_likeness.h"

#include "base/path.h"
#include "os/io.h"
#include "os/node/own_path.h"
#include "os/platform.h"
#include "os/thread.h"
#include "stage/out/out_contents.h"
#include "tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* A ctime of its own takes a tick of the kernel's clock, so only the newest entries get one. */
#define DISTINCT_CHECKPOINTS 100
#define DISTINCT_OTHERS 16
#define TICK_MAX_MS 20

static void set_mtime(const char *path, struct timespec mtime)
{
    (void)utimensat(AT_FDCWD, path, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, mtime},
                    AT_SYMLINK_NOFOLLOW);
}

struct copying {
    const char *from, *to;
    const struct name_list *folders;
};

static int copy_time(void *context, size_t number, struct error *err)
{
    (void)err;
    const struct copying *copying = context;
    const char *path = copying->folders->items[number];
    struct stat st;
    if (!lstat(own_path_in(copying->from, path).text, &st) && S_ISDIR(st.st_mode))
        set_mtime(own_path_in(copying->to, path).text, platform_mtime(&st));
    return 0;
}

void out_likeness_copy_times(const char *from, const char *to, const struct name_list *folders,
                             int threads)
{
    if (folders->count)
        (void)thread_team_each((int)MIN_OF((size_t)MAX_OF(threads, 1), folders->count),
                               folders->count, copy_time, &(struct copying){from, to, folders},
                               &(struct error){0});
}

static int anchor_link(const char *root, const char *home, const struct tree_entry *link,
                       struct error *err)
{
    int len = (int)path_dir_len(link->path);
    struct own_path way = own_path("%.*s%s%s", len, link->path, len ? "/" : "", link->target);
    struct own_path target = own_path_in(home, way.text), path = own_path_in(root, link->path);
    if (link->target[0] == '/' || path_flatten(way.text))
        return 0;
    return unlink(path.text) || symlink(target.text, path.text)
               ? error_sys(err, errno, "cannot create %s", path.text)
               : 0;
}

static int complete_entries(const char *root, const char *dir, const char *home, int cpus,
                            struct error *err)
{
    struct tree_list list;
    struct name_list folders = {0};
    if (tree_walk(root, &(struct walk_options){.names_only = true}, &list, err))
        return err->code;
    int rc = 0;
    for (const struct tree_entry *at = list.entries; !rc && at < list.entries + list.count; at++)
        if (at->type == ENTRY_DIR)
            name_list_add(&folders, at->path);
        else if (at->type == ENTRY_SYMLINK && home)
            rc = anchor_link(root, home, at, err);
    if (!rc && !(rc = name_list_check(&folders, err)) && folders.count) {
        int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        out_likeness_copy_times(dir, root, &folders, fd < 0 ? 1 : platform_io_threads(fd, cpus));
        io_close(&fd);
    }
    name_list_free(&folders);
    tree_list_free(&list);
    return rc;
}

static int compare_mtimes(const void *a, const void *b)
{
    const struct tree_entry *x = a, *y = b;
    if (x->mtime_s != y->mtime_s)
        return x->mtime_s > y->mtime_s ? 1 : -1;
    return (x->mtime_ns > y->mtime_ns) - (x->mtime_ns < y->mtime_ns);
}

static bool is_checkpoint(const struct tree_entry *entry)
{
    struct own_path folder = own_path("%.*s", (int)path_dir_len(entry->path), entry->path);
    return out_name_is_checkpoint(path_base(entry->path), entry->type == ENTRY_DIR) &&
           !out_name_is_checkpoint(path_base(folder.text), true);
}

/* Returns its new ctime, which is later than `after_ns` unless the clock is very coarse. */
static int64_t touch(const char *root, const struct tree_entry *entry, int64_t after_ns)
{
    struct own_path path = own_path_in(root, entry->path);
    struct tree_entry now = {0};
    struct stat st;
    for (int tries = 0; tries < TICK_MAX_MS && (!tries || now.ctime_ns <= after_ns); tries++) {
        if (tries)
            platform_sleep_ms(1);
        set_mtime(path.text, (struct timespec){(time_t)entry->mtime_s, (long)entry->mtime_ns});
        if (lstat(path.text, &st))
            break;
        tree_entry_from_stat(&now, &st);
    }
    return now.ctime_ns;
}

static int order_ctimes(const char *root, struct error *err)
{
    struct tree_list list;
    if (tree_walk(root, &(struct walk_options){0}, &list, err))
        return err->code;
    if (list.count)
        qsort(list.entries, list.count, sizeof *list.entries, compare_mtimes);
    size_t checkpoints = 0;
    for (size_t i = 0; i < list.count; i++)
        checkpoints += is_checkpoint(&list.entries[i]);
    int64_t last_ns = 0;
    for (size_t i = 0; i < list.count; i++) {
        bool distinct =
            (is_checkpoint(&list.entries[i]) && checkpoints-- <= DISTINCT_CHECKPOINTS) ||
            list.count - i <= DISTINCT_OTHERS;
        last_ns = touch(root, &list.entries[i], distinct ? last_ns : 0);
    }
    tree_list_free(&list);
    return 0;
}

int out_likeness_complete(const char *root, const char *dir, const char *home, int cpus,
                          struct error *err)
{
    int rc = complete_entries(root, dir, home, cpus, err);
    return rc ? rc : order_ctimes(root, err);
}
