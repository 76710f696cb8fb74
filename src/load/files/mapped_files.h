/* Reads the caller's memory. Where that is a read-only mapping of a file, as with Arrow's files and
 * numpy.memmap, it reads the file instead: the process does not grow by each page that it has
 * seen, a parallel file system gets one request for each sample, and a cut file is no SIGBUS. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

/* Zero-initialise it. */
struct mapped_files {
    struct file_mapping *items; /* by address */
    size_t count, cap, held;
    bool listed;
    struct arena paths;
};

void mapped_files_free(struct mapped_files *files);

/* At open, on one thread: says that the memory at `address` is going to be read. */
void mapped_files_expect(struct mapped_files *files, const void *address);

/* Afterwards, on any thread. */
int mapped_files_read(const struct mapped_files *files, const void *address, void *out,
                      size_t bytes, struct error *err);
