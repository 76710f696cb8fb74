/* A file without a name, which one user's processes on a node hand to each other. The kernel frees
 * it with the last of them, however that ends. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Writers to one file take turns in the kernel, so it comes in several. */
#define SHARED_FILE_PARTS 4

struct shared_file {
    bool is_open;
    int parts[SHARED_FILE_PARTS];
    int listener; /* where newcomers ask for it; or -1, and they make their own */
    int wake[2];  /* ends `server`; -1 without one */
    pthread_t server;
};

#define SHARED_FILE_NONE ((struct shared_file){.listener = -1, .wake = {-1, -1}})

/* Empty parts on the file system of `dir`. It returns false with errno set. */
bool shared_file_create(struct shared_file *file, const char *dir);

/* Gets the file of `key` from whoever has it. If nobody does, others who ask wait while `make`
 * creates it, and says whether that is fit for use. `file` must be SHARED_FILE_NONE, as it is again
 * after a failure, and must not move. */
bool shared_file_get(struct shared_file *file, uint64_t key,
                     bool (*make)(struct shared_file *file, void *context), void *context);
void shared_file_close(struct shared_file *file);

/* For a forked child, which keeps the file but has no thread to hand it on. */
void shared_file_follow_fork(struct shared_file *file);
