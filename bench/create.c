/* Only creates files, on all CPUs, which is the limit for any extractor.
 *
 *   create LIST DEST
 *
 * LIST is what `find . -printf '%y %s %p\0'` prints. The files are filled with zeros. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void create(const char *line)
{
    static char zeros[1 << 18];
    char *path;
    size_t left = strtoull(line + 2, &path, 10);
    int fd = open(++path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    while (fd >= 0 && left) {
        ssize_t written = write(fd, zeros, left < sizeof zeros ? left : sizeof zeros);
        if (written < 0)
            err(1, "%s", path);
        left -= written;
    }
    if (fd < 0 || close(fd))
        err(1, "%s", path);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: create LIST DEST");
    FILE *list = fopen(argv[1], "r");
    if (!list || chdir(argv[2]))
        err(1, "%s", list ? argv[2] : argv[1]);

    char **files = NULL, *line = NULL;
    size_t count = 0, cap = 0, line_cap = 0;
    while (getdelim(&line, &line_cap, '\0', list) > 0) {
        if (line[0] == 'd')
            mkdir(strchr(line + 2, ' ') + 1, 0755); /* a failure shows with its first file */
        if (line[0] != 'f')
            continue;
        if (count == cap && !(files = realloc(files, (cap = 2 * cap + 1024) * sizeof *files)))
            err(1, "%s", argv[1]);
        files[count++] = line;
        line = NULL;
    }
    /* Long runs keep the threads in different folders. */
#pragma omp parallel for schedule(guided)
    for (size_t i = 0; i < count; i++) {
        create(files[i]);
        free(files[i]);
    }
    free(files);
    free(line);
    fclose(list);
}
