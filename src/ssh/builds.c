#include "ssh/builds.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define BUILD_MAX_BYTES ((size_t)256 << 20)

static const struct {
    const char *name;
    unsigned elf_machine;
} machines[] = {{"x86_64", 62}, {"aarch64", 183}, {"ppc64le", 21}, {"riscv64", 243}};

/* A file that is no ELF program for a listed machine was built for a system like ours. */
static void name_system(struct build *build)
{
    const uint8_t *header = build->contents.data;
    bool is_elf = build->contents.len >= 20 && !memcmp(header, "\177ELF", 4);
    for (size_t i = 0; is_elf && i < COUNT_OF(machines); i++) {
        if ((header[18] | (unsigned)header[19] << 8) == machines[i].elf_machine) {
            snprintf(build->system, sizeof build->system, "Linux %s", machines[i].name);
            return;
        }
    }
    struct utsname ours;
    if (uname(&ours) >= 0)
        snprintf(build->system, sizeof build->system, "%.64s %.64s", ours.sysname, ours.machine);
}

/* Frees `path`. The first build for a system wins. */
static int add(struct builds *builds, char *path, struct error *err)
{
    struct build build = {0};
    int rc = path ? io_read_file(AT_FDCWD, path, BUILD_MAX_BYTES, &build.contents, err)
                  : error_set(err, ERR_NOMEM, "looking for a program to upload");
    free(path);
    bool wanted = !rc && builds->count < COUNT_OF(builds->items);
    if (wanted)
        name_system(&build);
    for (size_t i = 0; wanted && i < builds->count; i++)
        wanted = strcmp(builds->items[i].system, build.system) != 0;
    if (wanted) {
        build.hash = hash64(build.contents.data, build.contents.len);
        builds->items[builds->count++] = build;
    } else {
        buf_free(&build.contents);
    }
    return rc;
}

static int search(struct builds *builds, const char *dir, const char *below, const char *name,
                  struct error *err)
{
    /* A build that names its machine was made to be carried, so it comes first. */
    for (size_t i = 0; i <= COUNT_OF(machines); i++) {
        char *path = i < COUNT_OF(machines)
                         ? text_format("%s%s/%s-%s", dir, below, name, machines[i].name)
                         : text_format("%s%s/%s", dir, below, name);
        int rc = add(builds, path, err);
        if (rc && err->sys != ENOENT && err->sys != ENOTDIR)
            return rc;
    }
    return 0;
}

int builds_find(const char *name, const char *variable, struct builds *out, struct error *err)
{
    *out = (struct builds){0};
    const char *chosen = getenv(variable);
    if (chosen && *chosen)
        return add(out, strdup(chosen), err) ? error_prefix(err, "$%s", variable) : 0;

    char *here = platform_self_path();
    int rc = 0;
    if (here) {
        here[path_dir_len(here)] = '\0';
        rc = search(out, here, "", name, err);
        if (!rc && !out->count)
            rc = search(out, here, "/../libexec/" PACKAGE, name, err);
    }
    free(here);
    if (!rc && !out->count)
        rc = search(out, PKGLIBEXECDIR, "", name, err);
    if (rc || out->count)
        return rc;
    error_record(err, ERR_UNSUPPORTED, 0, "%s is neither beside hpcsync nor in %s", name,
                 PKGLIBEXECDIR);
    return error_hint(err, "install the package again, or set $%s to that file", variable);
}

void builds_free(struct builds *builds)
{
    while (builds->count)
        buf_free(&builds->items[--builds->count].contents);
}
