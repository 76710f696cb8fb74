#include "fuzz.h"

#include "os/io.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}

void fuzz_write(const char *path, const void *data, size_t bytes)
{
    /* Not O_TRUNC, after which ext4 would flush the file on closing it. */
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    fuzz_assert(fd >= 0 && !io_write(fd, data, bytes) && !ftruncate(fd, (off_t)bytes));
    fuzz_assert(!close(fd));
}

void fuzz_seed(const void *data, size_t bytes)
{
    static unsigned count;
    char path[32];
    snprintf(path, sizeof path, "corpus/seed-%u", count++);
    fuzz_write(path, data, bytes);
}

void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

void fuzz_seed_file(const char *path)
{
    struct buf file = {0};
    struct error err;
    fuzz_assert(!io_read_file(AT_FDCWD, path, 1 << 24, &file, &err));
    fuzz_seed(file.data, file.len);
    buf_free(&file);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc, (void)argv;
    mkdir("corpus", 0700);
    fuzz_start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fuzz_one(data, bytes);
    return 0;
}
