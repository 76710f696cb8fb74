/* The only code that creates, replaces or removes anything in a user's tree.
 *
 * Every path is a tree path, checked here and resolved one component at a time without following
 * links, so no name can reach outside the root (ERR_REFUSED). Missing parent folders are made.
 * Owner and group are never set, a folder keeps an inherited setgid bit, setuid and setgid are
 * otherwise dropped, the umask applies, and atime is left at now. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "tree/entry.h"

#include <stddef.h>
#include <time.h>

/* A tree is shared by all threads. Each thread works on it through a writer of its own, which
 * keeps one descriptor: that of the folder it used last. So a writer is for one piece of work, not
 * for keeping while others rearrange the tree. */
struct tree;
struct tree_writer;

/* `root` itself may be a link. With `create` it is made if missing, parents included. */
int tree_open(const char *root, bool create, struct tree **out, struct error *err);
/* The same, but messages call the root `shown`, as for a folder that is about to be renamed. */
int tree_open_as(const char *root, const char *shown, bool create, struct tree **out,
                 struct error *err);
/* Lets `path` and its parents be links to folders, because the user named it. Call it before
 * the first writer is made. */
int tree_trust_path(struct tree *tree, const char *path, struct error *err);
/* Lets those paths be links to files too, in a tree that is only read. */
void tree_trust_files(struct tree *tree);
/* Gives folders their modes and mtimes. Call it last, when no writer is at work. */
int tree_finish(struct tree *tree, int threads, struct error *err);
void tree_close(struct tree *tree);

int tree_writer_new(struct tree *tree, struct tree_writer **out, struct error *err);
void tree_writer_free(struct tree_writer *writer);

/* What stands at `path`: type ENTRY_NONE if nothing does. `target` stays NULL. */
int tree_stat(struct tree_writer *writer, const char *path, struct tree_entry *out,
              struct error *err);
/* Opens a regular file for reading, by the same safe route. `seen` may be NULL. */
int tree_open_file(struct tree_writer *writer, const char *path, int *fd, struct tree_entry *seen,
                   struct error *err);

/* Replaces the contents of `target` with a symlink's, NUL-terminated. `seen` may be NULL. */
int tree_read_link(struct tree_writer *writer, const char *path, struct buf *target,
                   struct tree_entry *seen, struct error *err);

/* An mtime that leaves the time alone. */
#define TREE_NO_MTIME ((struct timespec){.tv_nsec = UTIME_OMIT})

/* Makes a folder, or accepts the one that is there. It stays writable until tree_finish, which
 * a new one needs only if it has an mtime or its owner lacks some permission. */
int tree_make_dir(struct tree_writer *writer, const char *path, mode_t mode, struct timespec mtime,
                  struct error *err);

/* Takes from an existing folder the permissions that `mode` lacks. */
int tree_narrow_dir(struct tree_writer *writer, const char *path, mode_t mode, struct error *err);

/* Makes an existing folder writable for its owner, until tree_finish gives back its very mode. */
int tree_unlock_dir(struct tree_writer *writer, const char *path, struct error *err);

enum tree_route {
    /* Through a temporary name, so that `path` is old or new at every moment. */
    TREE_ATOMIC,
    /* Straight under its name, for a tree that nobody sees yet. If the name is taken: ERR_IO with
     * EEXIST. */
    TREE_DIRECT,
    /* Like TREE_ATOMIC, but the temporary name follows from the path and `resume_key`, and what
     * an earlier or a parallel attempt wrote there is kept. It gets its mode at the commit. */
    TREE_RESUMABLE,
};

struct tree_put {
    const char *path;
    mode_t mode;
    struct timespec mtime;
    enum tree_route route;
    uint64_t resume_key;
    bool only_resumes; /* a TREE_RESUMABLE file is not made, and a missing one is ENOENT */
    /* Unless NULL: what must stand at `path` (ENTRY_NONE for nothing) just before the rename,
     * else ERR_CONFLICT. A folder is never replaced. Of several who make a file there at once, one
     * succeeds; those who found its tree_lock_name taken get EBUSY with that. */
    const struct tree_entry *expected;
    /* Unless NULL: the tree path that whatever is being replaced is kept under. From another
     * file system it is copied there, up to 1 GiB for the tree; beyond that: EXDEV. */
    const char *backup;
    /* Unless NULL: gets what stands at `path` afterwards. */
    struct tree_entry *result;
    bool sync; /* reach the disk before the rename */
    /* Unless 0: the first eight digits of a TREE_ATOMIC temporary name, so that a later run can
     * tell which stale files are its own. */
    uint32_t temp_tag;
};

/* A whole file in one call. */
int tree_put_file(struct tree_writer *writer, const struct tree_put *put, const void *data,
                  size_t bytes, struct error *err);
int tree_put_symlink(struct tree_writer *writer, const struct tree_put *put, const char *target,
                     struct error *err);
/* Another name for the tree path `existing`. It ignores the mode and the mtime. */
int tree_put_hardlink(struct tree_writer *writer, const struct tree_put *put, const char *existing,
                      struct error *err);

/* A file in pieces. Any thread may write pieces, and any writer of the tree may end it. */
struct tree_file;

/* Uses the path, mode, route, resume_key, only_resumes and temp_tag of `put`. */
int tree_file_begin(struct tree_writer *writer, const struct tree_put *put, struct tree_file **out,
                    struct error *err);
int tree_file_write(struct tree_file *file, uint64_t offset, const void *data, size_t bytes,
                    struct error *err);
/* The same, for a file whose commit will wait for the disk, which this sets to work at once. That
 * is one that is synced, or that replaces another: ext4, XFS and btrfs then write it out first. */
int tree_file_write_out(struct tree_file *file, uint64_t offset, const void *data, size_t bytes,
                        struct error *err);
/* Fails if the storage has lost a write that it took. Only a local disk tells without being waited
 * for. */
int tree_file_check_storage(struct tree_file *file, struct error *err);
/* Sets the size, as for a file that ends in a hole. */
int tree_file_resize(struct tree_file *file, uint64_t bytes, struct error *err);
/* For reading back and for locks. It belongs to the file. */
int tree_file_fd(const struct tree_file *file);

/* Each of these three frees the file. Commit uses the rest of `put`, and discards on failure. */
int tree_file_commit(struct tree_writer *writer, struct tree_file *file, const struct tree_put *put,
                     struct error *err);
void tree_file_discard(struct tree_writer *writer, struct tree_file *file);
/* Closes a TREE_RESUMABLE file and leaves it for a later attempt. */
int tree_file_suspend(struct tree_file *file, struct error *err);

/* Changes a regular file's mode and mtime. Uses path, expected and result too. */
int tree_restamp(struct tree_writer *writer, const struct tree_put *put, struct error *err);

/* Renames `from`, which may be a folder, to put->path. Uses expected, backup and result. */
int tree_move(struct tree_writer *writer, const char *from, const struct tree_put *put,
              struct error *err);

/* Removes a file, a link or an empty folder; nothing there is no error. Uses path, expected and
 * backup. */
int tree_remove(struct tree_writer *writer, const struct tree_put *put, struct error *err);
/* Removes `path` and all below it, read-only folders too, never through a link. */
int tree_remove_all(struct tree_writer *writer, const char *path, struct error *err);
