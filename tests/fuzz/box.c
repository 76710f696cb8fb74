#include "box.h"

#include "base/hash.h"
#include "sync/endpoint/listing.h"
#include "tree/walk.h"
#include "tree/writer.h"

#include <string.h>

const uint8_t *box_large(void)
{
    static uint8_t data[BOX_LARGE_BYTES];
    for (size_t i = data[0] ? sizeof data : 0; i < sizeof data; i++)
        data[i] = hash_pair(i, 0) | 1;
    return data;
}

static bool never(const char *path)
{
    (void)path;
    return false;
}

static void fill(struct tree_writer *writer)
{
    static const char *const files[] = {"box/outside/file", "box/tree/mine", "box/tree/out/old",
                                        "box/tree/.git/config", "box/tree/ignored/file"};
    struct error err;
    struct tree_put put = {"box/tree/large", 0644, {1600000000}, TREE_DIRECT};
    fuzz_assert(!tree_remove_all(writer, "box", &err));
    fuzz_assert(!tree_put_file(writer, &put, box_large(), BOX_LARGE_BYTES, &err));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        put.path = files[i];
        fuzz_assert(!tree_put_file(writer, &put, "text", 4, &err));
    }
    put.path = "box/tree/away";
    fuzz_assert(!tree_put_symlink(writer, &put, "../outside", &err));
}

void box_reset(void)
{
    static uint64_t fresh; /* most inputs change nothing */
    struct tree *tree;
    struct tree_writer *writer;
    struct error err;
    fuzz_assert(!tree_open(".", false, &tree, &err) && !tree_writer_new(tree, &writer, &err));
    fuzz_assert(!tree_remove_all(writer, "hpcsync", &err));
    if (!fresh || box_digest(never) != fresh) {
        fill(writer);
        fresh = box_digest(never);
    }
    tree_writer_free(writer);
    tree_close(tree);
}

const char *box_tree(void)
{
    static char *path;
    if (!path)
        path = realpath("box/tree", NULL);
    fuzz_assert(path);
    return path;
}

uint64_t box_digest(bool (*may_change)(const char *path))
{
    struct tree_list list;
    struct error err;
    fuzz_assert(!tree_walk("box", &(struct walk_options){.threads = 1}, &list, &err));
    uint64_t sum = 0;
    for (const struct tree_entry *entry = list.entries; entry < list.entries + list.count; entry++)
        if (!may_change(entry->path))
            sum += hash_pair(hash64(entry->path, strlen(entry->path)),
                             path_state_from_entry(entry).stamp);
    for (size_t i = 0; i < list.skipped_count; i++) /* temporary files */
        sum += !may_change(list.skipped[i].path);
    tree_list_free(&list);
    return sum;
}
