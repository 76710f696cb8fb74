#include "stage/out/out_place.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/io.h"
#include "os/node/birth_time.h"
#include "source/contents.h"
#include "source/kinds/source_format.h"
#include "stage/publish/publish.h"
#include "tree/walk.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PACK_SUFFIX ".tar.zst"
#define GATHERED_NAME "gathered"
#define BLOCK_BYTES 4096
#define RESULTS_LEVEL 3

int out_place_parse(const char *typed, struct out_place *out, struct error *err)
{
    if (!*typed || !strcmp(typed, "-"))
        return error_set(err, ERR_USAGE, "--out needs a folder, or a NAME" PACK_SUFFIX);
    if (own_path_absolute(typed, &out->path, err))
        return err->code;
    struct stat st;
    bool exists = !stat(out->path.text, &st);
    if (!exists && errno != ENOENT)
        return error_sys(err, errno, "cannot write to %s", typed);
    bool is_folder = text_ends_with(typed, "/") || (exists && S_ISDIR(st.st_mode));
    out->is_pack = !is_folder && text_ends_with(typed, PACK_SUFFIX);
    if (out->is_pack ? !exists || S_ISREG(st.st_mode)
        : exists     ? S_ISDIR(st.st_mode)
                     : is_folder || !source_format_suffix(typed))
        return 0;
    (void)error_set(err, ERR_USAGE, "--out %s is neither a folder nor a pack", typed);
    return error_hint(err, "name a folder, or end the name with " PACK_SUFFIX);
}

uint64_t out_place_identity(const struct out_place *place)
{
    struct stat st;
    if (place->is_pack || stat(place->path.text, &st))
        return 0;
    /* A new folder often gets the inode of the one that was just removed. */
    const uint64_t facts[] = {st.st_ino, birth_time_ns(place->path.text)};
    return hash64(facts, sizeof facts) | 1;
}

static struct source_options as_they_are(int cpus)
{
    return (struct source_options){.keep_mac_files = true,
                                   .keep_lfs_pointers = true,
                                   .keep_links = true,
                                   .no_ignore_file = true,
                                   .jobs = cpus};
}

/* *out is NULL if there is none. */
static int open_pack(const struct out_place *place, const struct source_options *options,
                     struct source **out, struct error *err)
{
    struct stat st;
    *out = NULL;
    if (stat(place->path.text, &st))
        return errno == ENOENT ? 0 : error_sys(err, errno, "cannot open %s", place->path.text);
    int rc = st.st_size ? source_open(place->path.text, options, NULL, out, err) : 0;
    if (rc || !*out || source_pack(*out))
        return rc;
    (void)error_set(err, ERR_REFUSED, "will not replace %s, which is no pack", place->path.text);
    return error_hint(err, "choose another name, or make it one with hpcstage pack");
}

int out_place_measure(const struct out_place *place, int cpus, struct source_size *out,
                      struct error *err)
{
    *out = (struct source_size){.exact = true};
    if (place->is_pack) {
        struct source_options options = as_they_are(cpus);
        struct source *source;
        int rc = open_pack(place, &options, &source, err);
        if (!rc && source)
            rc = source_measure(source, BLOCK_BYTES, out, err);
        source_close(source);
        out->bytes *= 2; /* once in {out}, and once where they are gathered */
        out->inodes *= 2;
        return rc;
    }
    struct tree_list list;
    if (tree_walk(place->path.text, &(struct walk_options){0}, &list, err))
        return err->sys == ENOENT ? 0 : err->code;
    for (size_t i = 0; i < list.count; i++)
        out->bytes += (list.entries[i].size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    out->inodes = list.count;
    tree_list_free(&list);
    return 0;
}

int out_place_clear(const char *work, struct error *err)
{
    return publish_remove(work, GATHERED_NAME, err);
}

int out_place_unpack(const struct out_place *place, const char *work, int cpus,
                     struct own_path *dir, struct error *err)
{
    const char *name = path_base(place->path.text);
    int len = (int)(strlen(name) - strlen(PACK_SUFFIX));
    struct own_path members = own_path("%s/" GATHERED_NAME "/.members", work);
    *dir = own_path("%s/" GATHERED_NAME "/%.*s", work, len, name);
    if (strspn(name, ".") >= (size_t)len || !strcmp(dir->text, members.text))
        *dir = own_path("%s/" GATHERED_NAME "/results", work);

    struct source_options options = as_they_are(cpus);
    struct source *source = NULL;
    struct source_result result = {0};
    int rc = out_place_clear(work, err);
    if (!rc)
        rc = io_make_dirs(members.text, 0777, err);
    if (!rc)
        rc = open_pack(place, &options, &source, err);
    if (!rc && source)
        rc = source_extract(source, members.text, place->path.text, &result, err);
    source_close(source);
    /* The top folder is the one that out_place_pack made, whatever the pack was called then. */
    if (!rc && rename(own_path_in(members.text, result.top).text, dir->text))
        rc = error_sys(err, errno, "cannot unpack %s", place->path.text);
    return rc;
}

int out_place_take_turn(const struct out_place *place, struct progress *progress,
                        struct lock **lock, struct error *err)
{
    struct own_path dir = own_path_parent(place->path.text);
    struct destination destination = {dir.text, .tag = publish_tag(path_base(place->path.text))};
    return publish_take_over(&destination, &(struct lock_wait){NULL, progress, place->path.text},
                             lock, err);
}

int out_place_pack(const struct out_place *place, const char *dir, int cpus, struct error *err)
{
    const char *name = path_base(place->path.text);
    struct own_path parent = own_path_parent(place->path.text);
    struct source_options options = as_they_are(cpus);
    struct source *source = NULL;
    int rc = source_open(dir, &options, NULL, &source, err);
    if (!rc)
        rc = source_write_pack(source, &(struct pack_target){parent.text, name, publish_tag(name)},
                               RESULTS_LEVEL, &(struct source_result){0}, &(struct pack_info){0},
                               err);
    source_close(source);
    return rc;
}
