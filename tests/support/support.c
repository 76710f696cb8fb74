#include "support.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/process.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("expected \"%s\" in \"%s\"", part, text);
}

static char *scratch_dir;

int scratch_enter(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    scratch_dir = path_join(parent && *parent ? parent : "/tmp", "hpcstage-test.XXXXXX");
    umask(022);
    return scratch_dir && mkdtemp(scratch_dir) ? chdir(scratch_dir) : -1;
}

int scratch_leave(void **state)
{
    (void)state;
    regain_privileges();
    assert_int_equal(chdir("/"), 0);
    shell(NULL, "chmod -R u+rwX '%s' && rm -rf '%s'", scratch_dir, scratch_dir);
    free(scratch_dir);
    return 0;
}

void drop_privileges(void)
{
    enum {
        NOBODY = 65534
    };
    if (!getuid())
        assert_int_equal(seteuid(NOBODY), 0);
}

void regain_privileges(void)
{
    assert_int_equal(seteuid(getuid()), 0);
}

void write_bytes(const char *path, const void *data, size_t bytes)
{
    struct error err;
    if (path_dir_len(path)) {
        char *dir = strndup(path, path_dir_len(path));
        assert_non_null(dir);
        assert_ok(io_make_dirs(dir, 0777, &err));
        free(dir);
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (fd < 0 || io_write(fd, data, bytes) || close(fd))
        fail_msg("cannot write %s", path);
}

void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

void assert_file_holds(const char *path, const char *text)
{
    struct error err;
    struct buf file = {0};
    assert_ok(io_read_file(AT_FDCWD, path, SIZE_MAX, &file, &err));
    assert_string_equal(buf_text(&file), text);
    assert_int_equal(file.len, strlen(text));
    buf_free(&file);
}

bool path_exists(const char *path)
{
    struct stat st;
    return lstat(path, &st) == 0;
}

void shell(struct buf *out, const char *format, ...)
{
    struct buf command = {0}, discarded = {0}, errors = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&command, format, args);
    va_end(args);

    struct error err;
    int status = -1;
    const char *argv[] = {"sh", "-c", buf_text(&command), NULL};
    assert_ok(process_capture(argv, out ? out : &discarded, &errors, &status, &err));
    if (status)
        fail_msg("`%s` ended with status %d: %s", argv[2], status, buf_text(&errors));
    buf_free(&command);
    buf_free(&discarded);
    buf_free(&errors);
}

uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

size_t random_below(uint64_t *state, size_t bound)
{
    return random_next(state) % bound;
}

void random_fill(uint64_t *state, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += 8) {
        uint64_t word = random_next(state);
        memcpy((uint8_t *)data + done, &word, MIN_OF(bytes - done, 8));
    }
}
