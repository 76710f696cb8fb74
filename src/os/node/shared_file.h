/* A file without a name, which one user's processes on a node hand to each other. The kernel frees
 * it with the last of them, however that ends. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct shared_file {
    int fd;
    int listener; /* where newcomers ask for it; or -1, and they make their own */
    int wake[2];  /* ends `server`; -1 without one */
    pthread_t server;
};

#define SHARED_FILE_NONE ((struct shared_file){.fd = -1, .listener = -1, .wake = {-1, -1}})

/* An empty file on the file system of `dir`; or -1 with errno set. */
int shared_file_create(const char *dir);

/* Gets the file of `key` from whoever has it. If nobody does, `make` returns one, or -1, while
 * others who ask wait. `file` must be SHARED_FILE_NONE, as it is again after a failure, and must
 * not move. */
bool shared_file_get(struct shared_file *file, uint64_t key, int (*make)(void *context),
                     void *context);
void shared_file_close(struct shared_file *file);

/* For a forked child, which keeps the file but has no thread to hand it on. */
void shared_file_follow_fork(struct shared_file *file);
