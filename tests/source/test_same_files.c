/* What hpcstage extracts from a source and what the loader reads from it are the same files. */
#include "../support/support.h"

#include "load/files/file_store.h"
#include "source/contents.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 30
#define FOLDERS 4
#define NAMES 4

static const struct source_options options = {.jobs = 2};

struct name {
    char text[PATH_MAX_BYTES];
};

static struct name some_file(uint64_t *random, const char *top, size_t folder)
{
    struct name name;
    size_t number = random_below(random, NAMES);
    snprintf(name.text, sizeof name.text, "%s/d%zu/%s%zu", top, folder, number ? "f" : "sub/f",
             number);
    return name;
}

/* Puts something under one name. Links to folders lead to later ones only, so they make no loop. */
static void change(uint64_t *random, bool may_lead_out)
{
    size_t folder = random_below(random, FOLDERS), other = random_below(random, FOLDERS);
    struct name name = some_file(random, "data", folder), target;
    bool is_deep = strstr(name.text, "sub/");
    char text[32], here[PATH_MAX];
    snprintf(text, sizeof text, "%llu", (unsigned long long)random_next(random));
    unlink(name.text);
    write_text(name.text, text);
    assert_non_null(realpath("data", here));

    size_t choice = random_below(random, may_lead_out ? 10 : 7);
    if (choice < 3)
        return;
    assert_int_equal(unlink(name.text), 0);
    if (choice == 3) {
        if (link(some_file(random, "data", other).text, name.text))
            assert_int_equal(mkfifo(name.text, 0644), 0);
        return;
    }
    if (choice == 4 && other > folder)
        snprintf(target.text, sizeof target.text, "%s../d%zu/", is_deep ? "../" : "", other);
    else if (choice < 7)
        target = some_file(random, is_deep ? "../.." : "./..", other);
    else if (choice == 7)
        target = some_file(random, here, other);
    else
        snprintf(target.text, sizeof target.text, "%s../../away%s", is_deep ? "../" : "",
                 choice == 8 ? "/file" : "");
    assert_int_equal(symlink(target.text, name.text), 0);
}

/* Lines of "NAME CONTENT", sorted. */
static struct buf loaded_files(const char *path)
{
    struct error err;
    struct file_store store;
    struct file_reader reader = {&store};
    struct buf lines = {0};
    assert_ok(file_store_open(&store, &path, 1, 1 << 20, &err) || file_store_list(&store, &err));
    const struct file_list *list = &file_store_path(&store, 0)->list;
    for (const struct file_entry *entry = list->items; entry < list->items + list->count; entry++) {
        struct stat st;
        if (entry->extent >= EXTENT_LOST ||
            (!stat(file_store_name(&store, entry).text, &st) && S_ISFIFO(st.st_mode)))
            continue;
        assert_ok(file_store_load(&reader, entry, &err));
        buf_puts(&lines, entry->name);
        buf_put_u8(&lines, ' ');
        buf_put(&lines, reader.file.data, reader.file.len);
        buf_put_u8(&lines, '\n');
    }
    file_reader_free(&reader);
    file_store_close(&store);
    return lines;
}

static void assert_same_files(const char *path)
{
    struct error err;
    struct source *source = NULL;
    struct buf extracted = {0}, loaded = loaded_files(path);
    shell(NULL, "mkdir -p out/of/reach"); /* of dangling links */
    assert_ok(source_open(path, &options, NULL, &source, &err) ||
              source_extract(source, "out/of/reach", "out", &(struct source_result){0}, &err));
    source_close(source);
    shell(&extracted,
          "(cd out/of/reach/data && find -L . -type f -exec grep -H '' {} + 2>/dev/null) | "
          "sed 's|^./||; s/:/ /' | LC_ALL=C sort; rm -r out");
    assert_true(extracted.len > 0);
    assert_string_equal(buf_text(&loaded), buf_text(&extracted));
    buf_free(&loaded);
    buf_free(&extracted);
}

static void make_folder(uint64_t *random, bool may_lead_out)
{
    shell(NULL, "rm -rf data");
    write_text("away/file", "from afar");
    write_text("data/d0/always", "here");
    write_text("data/d1/._f1", "Finder's");
    for (int i = 0; i < 20; i++)
        change(random, may_lead_out);
}

static void a_folder_and_its_pack_load_as_they_extract(void **state)
{
    (void)state;
    static const char *const rules[] = {"f1", "/d3/", "sub/"};
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        uint64_t random = seed;
        make_folder(&random, true);
        if (seed % 4)
            write_text("data/.hpcignore", rules[seed % 4 - 1]);
        assert_same_files("data");

        struct error err;
        struct source *source = NULL;
        assert_ok(source_open("data", &options, NULL, &source, &err) ||
                  source_write_pack(source, &(struct pack_target){".", "data.tar.zst"}, 1,
                                    &(struct source_result){0}, &(struct pack_info){0}, &err));
        source_close(source);
        assert_same_files("data.tar.zst");
    }
}

/* A hard link keeps the content that its target had, whatever replaces that later. */
static void a_tar_that_was_appended_to_loads_as_it_extracts(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < ROUNDS; seed++) {
        uint64_t random = seed;
        make_folder(&random, false);
        shell(NULL, "tar -cf data.tar data");
        for (int i = 0; i < 8; i++)
            change(&random, false);
        shell(NULL, "find data/d0 data/d1 ! -type d | tar -rf data.tar -T -");
        assert_same_files("data.tar");
    }
}

static void links_that_loop_or_leave_lead_nowhere(void **state)
{
    (void)state;
    write_text("data/a/f", "text");
    shell(NULL, "cd data && mkdir b && ln -s .. a/up && ln -s ../b a/b && ln -s ../a b/a && "
                "ln -s self self && ln -s a/f/ slash && ln -s ../../data/a/f out && "
                "ln -s a/up/a/f through && cd .. && tar -cf data.tar data");
    struct buf loaded = loaded_files("data.tar");
    assert_string_equal(buf_text(&loaded), "a/f text\nb/a/f text\nthrough text\n");
    buf_free(&loaded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_folder_and_its_pack_load_as_they_extract),
        scratch_test(a_tar_that_was_appended_to_loads_as_it_extracts),
        scratch_test(links_that_loop_or_leave_lead_nowhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
