/* The inside of the tree writer, shared by its files. */
#pragma once

#include "base/buf.h"
#include "base/strmap.h"
#include "tree/writer.h"

#include <pthread.h>

struct tree {
    int fd;
    char *name; /* the root and a slash, for messages */
    mode_t umask;
    bool on_disk; /* a local one */
    struct strmap trusted;
    bool trusts_files;
    _Atomic uint64_t next_temp;
    _Atomic uint64_t copied_bytes; /* of backups that came from another file system */
    atomic_uint moves; /* counts folders moved or removed, which outdates every cached one */

    pthread_mutex_t lock;  /* guards both below */
    struct strmap folders; /* each one's struct folder_stamp */
    struct arena stamps;
};

struct tree_writer {
    struct tree *tree;
    int dir_fd; /* the cached folder, or -1 */
    struct buf dir;
    unsigned moves;
};

/* A name in an open folder. The descriptor is the writer's, and lasts until its next use. */
struct place {
    struct tree *tree;
    const char *path, *name;
    int dir_fd;
};

/* A writer on the stack, as for the second path of a rename. Free it with writer_release. */
struct tree_writer writer_for(struct tree *tree);
void writer_release(struct tree_writer *writer);

enum parents {
    PARENTS_MUST_EXIST,
    PARENTS_ARE_MADE
};

/* Checks `path` and opens its folder. */
int writer_locate(struct tree_writer *writer, const char *path, enum parents parents,
                  struct place *out, struct error *err);
/* The same without the check, for paths that were read from the tree itself. */
int writer_descend(struct tree_writer *writer, const char *path, enum parents parents,
                   struct place *out, struct error *err);
/* Whether a failure to locate a path means that nothing is there. */
bool writer_found_nothing(const struct error *err);

/* Records "cannot VERB PATH" with errno as the cause. */
#define place_error(place, verb, err) \
    error_sys(err, errno, "cannot %s %s%s", verb, (place)->tree->name, (place)->path)

int place_stat(const struct place *place, struct tree_entry *out, struct error *err);
/* Records that what stands there is not as expected. */
int place_changed(const struct place *place, struct error *err);
/* Finds out what stands there, and fails unless that is what put->expected says. */
int place_check(const struct place *place, const struct tree_put *put, struct tree_entry *found,
                struct error *err);
/* Lets the owner list and change a folder. Failure shows in what the caller tries next. */
void place_unlock_folder(const struct place *place, mode_t mode);
/* Renames `name` in `dir_fd` to the place, honouring expected, backup and result. */
int place_take(const struct place *place, int dir_fd, const char *name, const struct tree_put *put,
               struct error *err);
/* The same for the temporary file `temp` beside the place, safely against others who do so too. */
int place_take_temp(const struct place *place, const char *temp, const struct tree_put *put,
                    struct error *err);
/* Keeps `found`, which stands there, under the tree path `backup`. With `stay` it also keeps its
 * own name, where the file system has hard links. */
int place_back_up(const struct place *place, const struct tree_entry *found, const char *backup,
                  bool stay, struct error *err);
