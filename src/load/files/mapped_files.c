#include "load/files/mapped_files.h"

#include "archive/input.h"
#include "os/io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Files beyond these are opened for each read that is worth it. */
#define HELD_MAPPINGS 64
#define WORTH_OPENING_BYTES 2048

struct file_mapping {
    uintptr_t start, end;
    uint64_t offset, inode;
    const char *path;
    int fd;
};

/* A line is "START-END r--p OFFSET DEVICE INODE PATH". What is left out is read as memory. */
static void add_mapping(struct mapped_files *files, const char *line)
{
    struct file_mapping mapping = {.fd = -1};
    const char *path = strchr(line, '/');
    char *at;
    mapping.start = strtoull(line, &at, 16);
    mapping.end = strtoull(at + 1, &at, 16);
    if (!path || strncmp(at, " r--", 4))
        return;
    mapping.offset = strtoull(at + 5, &at, 16);
    mapping.inode = strtoull(at + 1 + strcspn(at + 1, " "), NULL, 10);
    mapping.path = arena_strndup(&files->paths, path, strcspn(path, "\n"));

    struct file_mapping *items =
        array_grow(files->items, &files->cap, files->count + 1, sizeof mapping);
    if (items)
        files->items = items;
    if (items && mapping.path)
        items[files->count++] = mapping;
}

static void list_mappings(struct mapped_files *files)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    for (size_t cap = 0; maps && getline(&line, &cap, maps) > 0;)
        add_mapping(files, line);
    free(line);
    if (maps)
        fclose(maps);
    files->listed = true;
}

static int compare_address(const void *key, const void *item)
{
    const struct file_mapping *mapping = item;
    return (uintptr_t)key < mapping->start ? -1 : (uintptr_t)key >= mapping->end;
}

static struct file_mapping *find_mapping(const struct mapped_files *files, const void *address)
{
    return files->count && address
               ? bsearch(address, files->items, files->count, sizeof *files->items, compare_address)
               : NULL;
}

/* A mapping outlives its file's name, so -1 is no error. */
static int open_mapped(const struct file_mapping *mapping)
{
    struct stat st;
    int fd = open(mapping->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && (fstat(fd, &st) || !S_ISREG(st.st_mode) || st.st_ino != mapping->inode))
        io_close(&fd);
    return fd;
}

void mapped_files_expect(struct mapped_files *files, const void *address)
{
    if (!files->listed)
        list_mappings(files);
    struct file_mapping *mapping = find_mapping(files, address);
    if (mapping && mapping->fd < 0 && files->held < HELD_MAPPINGS) {
        mapping->fd = open_mapped(mapping);
        files->held += mapping->fd >= 0;
    }
}

int mapped_files_read(const struct mapped_files *files, const void *address, void *out,
                      size_t bytes, struct error *err)
{
    const struct file_mapping *mapping = find_mapping(files, address);
    int fd = -1;
    if (mapping && bytes <= mapping->end - (uintptr_t)address)
        fd = mapping->fd < 0 && bytes >= WORTH_OPENING_BYTES ? open_mapped(mapping) : mapping->fd;
    if (fd < 0) {
        if (bytes)
            memcpy(out, address, bytes);
        return 0;
    }

    const struct input file = {mapping->path, UINT64_MAX, fd};
    int rc =
        input_read(&file, mapping->offset + ((uintptr_t)address - mapping->start), out, bytes, err);
    if (fd != mapping->fd)
        io_close(&fd);
    return rc;
}

void mapped_files_free(struct mapped_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        io_close(&files->items[i].fd);
    free(files->items);
    arena_free(&files->paths);
}
