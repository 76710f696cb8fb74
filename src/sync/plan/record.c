#include "sync/plan/record.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/state_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define RECORD_MAX_BYTES ((size_t)2 << 30)
#define PARTS_SUFFIX ".parts" /* an empty file, beside the record of a pair never synced whole */

struct record {
    char *stem; /* the path of each file, less its suffix */
    char *dir, *path, *journal_path;
    uint64_t stored_hash; /* of the file as it is on disk */
    int journal_fd;       /* also carries the lock; -1 when only reading */
    pthread_mutex_t journal_lock;
};

struct pair_name {
    char text[40];
};

/* Without `far`, what the names of all pairs of `near` start with. */
static struct pair_name name_pair(const char *near, const char *far)
{
    struct pair_name name;
    int len = snprintf(name.text, sizeof name.text, "%016" PRIx64 "-", hash64(near, strlen(near)));
    if (far)
        snprintf(name.text + len, sizeof name.text - len, "%016" PRIx64, hash64(far, strlen(far)));
    return name;
}

static int name_files(struct record *record, const char *stem, bool create, struct error *err)
{
    record->stem = strdup(stem);
    record->dir = strndup(stem, path_dir_len(stem));
    record->path = text_format("%s.record", stem);
    record->journal_path = text_format("%s.journal", stem);
    if (!record->stem || !record->dir || !record->path || !record->journal_path)
        return error_set(err, ERR_NOMEM, "cannot open the sync record");
    return create ? io_make_dirs(record->dir, 0700, err) : 0;
}

/* Where locks are refused, the check before each rename is what keeps two syncs apart. */
static int lock_journal(struct record *record, struct progress *progress, struct error *err)
{
    record->journal_fd = open(record->journal_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (record->journal_fd < 0)
        return error_sys(err, errno, "cannot open %s", record->journal_path);
    if (flock(record->journal_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        progress_notice(progress, NOTICE_INFO, "waiting for another sync of these folders to end");
        while (flock(record->journal_fd, LOCK_EX) && errno == EINTR)
            ;
    }
    return 0;
}

static int load_rows(struct record *record, struct progress *progress, struct table *table,
                     struct error *err)
{
    struct buf file = {0};
    int rc = state_dir_read(record->path, RECORD_MAX_BYTES, &file, err);
    if (!rc && file.len) {
        record->stored_hash = hash64(file.data, file.len);
        if (record_decode(&file, table, err))
            rc = error_prefix(err, "cannot use the sync record %s", record->path);
    }
    buf_free(&file);
    if (rc != ERR_DAMAGED)
        return rc;
    progress_notice(progress, NOTICE_WARNING, "%s; files that differ now count as conflicts",
                    err->message);
    table_free(table);
    return 0;
}

static int load_journal(struct record *record, struct table *table, struct error *err)
{
    struct buf file = {0};
    int rc = state_dir_read(record->journal_path, RECORD_MAX_BYTES, &file, err);
    bool replayed = !rc && file.len;
    if (replayed && record_replay(file.data, file.len, table, err))
        rc = error_prefix(err, "cannot use %s", record->journal_path);
    buf_free(&file);
    /* Its end may be torn, which would hide all that is appended. */
    return !rc && replayed ? record_save(record, table, err) : rc;
}

int record_open(const char *near, const char *far, bool to_write, struct progress *progress,
                struct table *table, struct record **out, struct error *err)
{
    char *stem;
    if (state_dir_path(name_pair(near, far).text, &stem, err))
        return err->code;
    int rc = record_open_at(stem, to_write, progress, table, out, err);
    free(stem);
    return rc;
}

int record_open_at(const char *stem, bool to_write, struct progress *progress, struct table *table,
                   struct record **out, struct error *err)
{
    struct record *record = malloc(sizeof *record);
    if (!record)
        return error_set(err, ERR_NOMEM, "cannot open the sync record");
    *record = (struct record){.journal_fd = -1, .journal_lock = PTHREAD_MUTEX_INITIALIZER};
    int rc = name_files(record, stem, to_write, err);
    if (!rc && to_write)
        rc = lock_journal(record, progress, err);
    if (!rc)
        rc = load_rows(record, progress, table, err);
    if (!rc)
        rc = load_journal(record, table, err);
    if (rc)
        record_close(record);
    else
        *out = record;
    return rc;
}

static int write_piece(void *fd, const void *data, size_t bytes)
{
    return io_write(*(int *)fd, data, bytes);
}

static int write_table(int fd, const void *table)
{
    return record_encode(table, write_piece, &fd);
}

static int hash_piece(void *hasher, const void *data, size_t bytes)
{
    hasher_add(hasher, data, bytes);
    return 0;
}

/* A kill during a save leaves a draft as large as the record. */
static int replace_record(const struct record *record, const struct table *table, struct error *err)
{
    const char *name = path_base(record->path);
    DIR *dir = opendir(record->dir);
    for (const struct dirent *item; dir && (item = readdir(dir));)
        if (text_starts_with(item->d_name, name) && text_ends_with(item->d_name, ".tmp"))
            unlinkat(dirfd(dir), item->d_name, 0);
    if (dir)
        closedir(dir);
    return io_replace_file_by(record->path, write_table, table, 0600, err);
}

int record_save(struct record *record, const struct table *table, struct error *err)
{
    if (record->journal_fd < 0)
        return 0;
    struct hasher *hasher = hasher_new();
    bool hashed = hasher && !record_encode(table, hash_piece, hasher);
    uint64_t hash = hashed ? hasher_64(hasher) : 0;
    hasher_free(hasher);
    if (!hashed)
        return error_set(err, ERR_NOMEM, "cannot write %s", record->path);
    if (hash != record->stored_hash && replace_record(record, table, err))
        return err->code;
    record->stored_hash = hash;
    if (ftruncate(record->journal_fd, 0))
        return error_sys(err, errno, "cannot write %s", record->journal_path);
    return 0;
}

void record_set_whole(const struct record *record, bool whole)
{
    char *mark = record->journal_fd < 0 ? NULL : text_format("%s" PARTS_SUFFIX, record->stem);
    int fd = mark && !whole ? open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (mark && whole)
        unlink(mark);
    io_close(&fd);
    free(mark);
}

bool record_has_whole_sync(const char *near, const char *far)
{
    struct pair_name pair = name_pair(near, far);
    char *path = state_dir();
    DIR *dir = path ? opendir(path) : NULL;
    bool found = false;
    for (const struct dirent *item; dir && !found && (item = readdir(dir));) {
        const char *name = item->d_name;
        char mark[sizeof pair + sizeof PARTS_SUFFIX];
        snprintf(mark, sizeof mark, "%.*s" PARTS_SUFFIX, (int)strcspn(name, "."), name);
        found = text_starts_with(name, pair.text) && text_ends_with(name, ".record") &&
                faccessat(dirfd(dir), mark, F_OK, 0);
    }
    if (dir)
        closedir(dir);
    free(path);
    return found;
}

int record_journal(struct record *record, const struct buf *entries, struct error *err)
{
    if (entries->failed)
        return error_set(err, ERR_NOMEM, "cannot write %s", record->journal_path);
    pthread_mutex_lock(&record->journal_lock);
    int rc = 0;
    if (entries->len && io_write(record->journal_fd, entries->data, entries->len))
        rc = error_sys(err, errno, "cannot write %s", record->journal_path);
    pthread_mutex_unlock(&record->journal_lock);
    return rc;
}

char *record_side_path(const struct record *record, const char *path)
{
    return text_format("%s.%016" PRIx64, record->stem, hash64(path, strlen(path)));
}

void record_close(struct record *record)
{
    if (!record)
        return;
    io_close(&record->journal_fd);
    pthread_mutex_destroy(&record->journal_lock);
    free(record->stem);
    free(record->dir);
    free(record->path);
    free(record->journal_path);
    free(record);
}
