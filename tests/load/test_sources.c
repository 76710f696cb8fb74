/* Where samples come from: folders, packs, tars and shards, and which files make a sample. */
#include "fixture.h"

#include "image/encode.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* "NAME=LABEL ..." for every sample, with `prefix` taken off. */
static void assert_samples(struct hpcload_options options, const char *prefix, const char *expected)
{
    struct hpcload *loader = open_loader(options);
    struct buf list = {0};
    for (uint64_t i = 0; i < hpcload_get_info(loader)->samples; i++) {
        char name[2048];
        int64_t label;
        assert_works(hpcload_describe_sample(loader, i, name, sizeof name, &label));
        assert_true(text_starts_with(name, prefix));
        buf_printf(&list, "%s%s=%d", i ? " " : "", name + strlen(prefix), (int)label);
    }
    assert_string_equal(buf_text(&list), expected);
    buf_free(&list);
    hpcload_close(loader);
}

static struct buf crops_of(const char *path)
{
    return take_epoch(OPTIONS(.path = path, .batch_size = 7, .shuffle = true, .return_index = true,
                              .image = IMAGES(.transform = HPCLOAD_RANDOM_RESIZED_CROP, .width = 6,
                                              .height = 6, .flip = true)));
}

static void pixels_and_labels_are_those_of_the_files(void **state)
{
    (void)state;
    struct buf expected = {0};
    for (int i = 0; i < 3; i++) {
        uint8_t *rgb;
        struct buf file = encode_png(&(struct png_recipe){5, 4, .colour = 2, .depth = 8}, i, &rgb);
        write_bytes(path_of("data/%s/%d.png", i ? "dog" : "cat", i), file.data, file.len);
        buf_put(&expected, rgb, 5 * 4 * 3);
        buf_free(&file);
        free(rgb);
    }
    buf_put(&expected, (int64_t[]){0, 1, 1}, 3 * sizeof(int64_t));

    struct hpcload *loader = open_loader(
        OPTIONS(.path = "data", .batch_size = 3, .image = IMAGES(.layout = HPCLOAD_NHWC)));
    const struct hpcload_info *info = hpcload_get_info(loader);
    assert_int_equal(info->class_count, 2);
    assert_string_equal(info->classes[1], "dog");
    assert_string_equal(info->fields[0]->name, "image");
    assert_memory_equal(info->fields[0]->shape, ((int64_t[]){3, 4, 5, 3}), 4 * sizeof(int64_t));
    assert_same(take_batches(loader, SIZE_MAX), expected);
    hpcload_close(loader);
}

static void class_folders_are_ordered_as_torchvision_orders_them(void **state)
{
    (void)state;
    static const char *const names[] = {
        "a/z.png",     "a/b/1.png", "a/b-c/1.png",     "a/b/c/1.png",   "a/A.JPG",
        "a-b/1.jpeg",  "B/1.png",   "\xc3\xa9/1.png",  "a/.hidden.png", "preview.png",
        "a/notes.txt", "a/._z.png", "__MACOSX/a/z.png"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        write_image(path_of("data/%s", names[i]), i);
    shell(NULL, "tar -cf data.tar data");

    const char *expected =
        "B/1.png=0 a/.hidden.png=1 a/A.JPG=1 a/z.png=1 a/b/1.png=1 a/b-c/1.png=1 "
        "a/b/c/1.png=1 a-b/1.jpeg=2 \xc3\xa9/1.png=3";
    assert_samples(OPTIONS(.path = "data/"), "data/", expected);
    assert_samples(OPTIONS(.path = "data.tar"), "data.tar/", expected);
    struct hpcload *loader = open_loader(OPTIONS(.path = "data"));
    assert_int_equal(hpcload_get_info(loader)->ignored_files, 2);
    hpcload_close(loader);
}

static void a_folder_its_packs_and_its_tars_give_the_same_batches(void **state)
{
    (void)state;
    write_classes("data/train", 60);
    write_classes("data/val", 5);
    write_pack("data/train", "nested.tar.zst", 3);
    write_pack("data", "packed.tar.zst", 3);
    write_pack("data", "stored.tar.zst", 0);
    shell(NULL,
          "tar -cf gnu.tar data && tar --format=pax -C data -cf pax.tar train && "
          "tar -C data/train -cf bare.tar . && mkdir shards && cd data/train && "
          "tar -cf ../../shards/s-08.tar c2 && tar -cf ../../shards/s-09.tar c1 c0/000.png && "
          "tar -cf ../../shards/s-10.tar --exclude 000.png c0 && touch ../../shards/sizes.json");

    static const char *const paths[] = {"packed.tar.zst/train",
                                        "stored.tar.zst//train/",
                                        "packed.tar.zst/data/train",
                                        "nested.tar.zst/train",
                                        "gnu.tar/train",
                                        "pax.tar",
                                        "pax.tar/train",
                                        "bare.tar",
                                        "shards",
                                        "shards/s-{08..10}.tar"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_same(crops_of(paths[i]), crops_of("data/train"));
    assert_refused(OPTIONS(.path = "gnu.tar/test"), HPCLOAD_ERROR_IO,
                   "gnu.tar holds no folder test");
}

static void several_folders_or_packs_make_one_data_set(void **state)
{
    (void)state;
    write_classes("whole", 12);
    shell(NULL, "cp -r whole one && cp -r whole two && rm one/*/*.png two/*/*.jpg");
    write_pack("one", "one.tar.zst", 3);
    write_pack("two", "two.tar.zst", 0);

    static const char *const pairs[][2] = {
        {"one", "two"}, {"one.tar.zst", "two.tar.zst"}, {"two", "one.tar.zst"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_same(take_epoch(OPTIONS(.paths = pairs[i], .path_count = 2)),
                    take_epoch(OPTIONS(.path = "whole")));
}

static void links_are_followed_in_every_source(void **state)
{
    (void)state;
    write_classes("data", 6);
    shell(NULL, "cd data && ln c0/000.png c1/hard.png && ln -s ../c0/./003.jpg c2/soft.jpg && "
                "ln -s soft.jpg c2/twice.jpg && cd .. && cp -rL data plain && "
                "tar -cf data.tar data data/c0/000.png");
    write_pack("data", "data.tar.zst", 3);
    assert_same(crops_of("data"), crops_of("plain"));
    assert_same(crops_of("data.tar"), crops_of("plain"));
    assert_same(crops_of("data.tar.zst"), crops_of("plain"));

    shell(NULL, "ln -s ../../../gone.png data/c2/zz.png && tar -cf lost.tar data && "
                "ln -s ../plain/c0 data/c3 && tar -cf class.tar data");
    assert_epoch_fails(open_loader(OPTIONS(.path = "lost.tar")), HPCLOAD_ERROR_IO,
                       "lost.tar/c2/zz.png: it is a link");
    assert_epoch_fails(open_loader(OPTIONS(.path = "data")), HPCLOAD_ERROR_IO,
                       "data/c2/zz.png: cannot open it");
    assert_refused(OPTIONS(.path = "class.tar"), HPCLOAD_ERROR_UNSUPPORTED,
                   "c3 in class.tar is a link");
}

static void a_long_path_is_described_whole(void **state)
{
    (void)state;
    struct buf path = {0};
    for (int i = 0; i < 5; i++)
        buf_printf(&path, "%0200d/", i);
    write_image("0.png", 1);
    shell(NULL, "mkdir -p %s && mv 0.png %s", buf_text(&path), buf_text(&path));
    assert_samples(OPTIONS(.path = buf_text(&path)), buf_text(&path), "0.png=-1");
    buf_free(&path);
}

static void the_last_member_of_a_name_counts_in_a_tar(void **state)
{
    (void)state;
    write_classes("data", 6);
    shell(NULL, "tar -cf data.tar data");
    write_image("data/c0/000.png", 99);
    shell(NULL, "tar -rf data.tar data/c0/000.png");
    assert_same(crops_of("data.tar"), crops_of("data"));
}

static void write_groups(const char *folder, int first, int count)
{
    for (int i = first; i < first + count; i++) {
        write_image(path_of("%s/%03d.%s", folder, i, i % 2 ? "JPG" : "png"), i);
        write_text(path_of("%s/%03d.cls", folder, i), path_of("%d\n", i * 10 - 10));
        write_text(path_of("%s/%03d.json", folder, i), "{}");
    }
}

static void webdataset_groups_become_fields(void **state)
{
    (void)state;
    write_groups("all/part.1", 0, 5);
    write_text("all/README", "no sample");
    shell(NULL,
          "cd all && tar -cf ../s0.tar part.1/00[01].* && tar -cf ../s1.tar part.1/00[2-4].*");

    struct hpcload *loader = open_loader(OPTIONS(.path = "s{0..1}.tar", .batch_size = 2));
    const struct hpcload_info *info = hpcload_get_info(loader);
    assert_int_equal(info->field_count, 2);
    assert_int_equal(info->class_count, 0);
    assert_int_equal(info->ignored_files, 5);
    assert_holds(take_field(loader, "label", SIZE_MAX), (int64_t[]){-10, 0, 10, 20, 30}, 40);
    hpcload_close(loader);
    assert_same(crops_of("s{0..1}.tar"), crops_of("all"));

    const struct hpcload_field_options images[] = {FIELD(.kind = HPCLOAD_IMAGE)};
    assert_samples(OPTIONS(.path = "all", FIELDS(images)), "all/part.1/",
                   "000.png=-1 001.JPG=-1 002.png=-1 003.JPG=-1 004.png=-1");

    /* Shards often number their samples from 0 again. */
    assert_samples(OPTIONS(.paths = (const char *[]){"s0.tar", "./s0.tar"}, .path_count = 2), "",
                   "s0.tar/000.png=-1 ./s0.tar/000.png=-1 s0.tar/001.JPG=-1 ./s0.tar/001.JPG=-1");
}

static void a_group_that_lacks_a_file_is_a_bad_sample(void **state)
{
    (void)state;
    write_groups("data", 0, 5);
    unlink("data/000.cls");
    unlink("data/003.JPG");
    assert_refused(OPTIONS(.path = "data"), HPCLOAD_ERROR_DATA,
                   "data/000.png: its sample has no .cls file");

    struct hpcload *loader = open_loader(OPTIONS(.path = "data", .substitute = true));
    struct buf labels = take_field(loader, "label", SIZE_MAX);
    assert_int_equal(labels.len, 5 * sizeof(int64_t));
    assert_int_equal(stats_of(loader).substituted, 2);
    assert_contains(stats_of(loader).last_substituted,
                    "data/003.cls: its sample has no file for the field 'image'");
    buf_free(&labels);
    hpcload_close(loader);
}

static void flat_files_are_samples_unless_they_pair_up(void **state)
{
    (void)state;
    static const char *const steps[] = {"t0.1", "t0.2", "t0.3", "t1.1", "t1.2", "t1.3"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        write_image(path_of("pairs/%zu.%s.png", i / 2, i % 2 ? "lr" : "hr"), i);
        write_image(path_of("flat/%s.png", steps[i]), i);
    }
    assert_samples(OPTIONS(.path = "pairs"), "pairs/", "0.hr.png=-1 1.hr.png=-1 2.hr.png=-1");
    assert_samples(OPTIONS(.path = "flat"), "flat/",
                   "t0.1.png=-1 t0.2.png=-1 t0.3.png=-1 t1.1.png=-1 t1.2.png=-1 t1.3.png=-1");
    write_classes("classes", 3);
    assert_samples(OPTIONS(.path = "classes", .format = HPCLOAD_FILES), "classes/",
                   "c0/000.png=-1 c1/001.jpg=-1 c2/002.png=-1");
}

static void nothing_is_dropped_without_a_word(void **state)
{
    (void)state;
    write_classes("data", 6);
    write_text("data/c1/x.gif", "GIF8");
    write_text("data/c2/y.TIFF", "II");
    assert_refused(OPTIONS(.path = "data"), HPCLOAD_ERROR_UNSUPPORTED,
                   "2 images are not JPEG, PNG or WebP, such as data/c1/x.gif");
    const struct hpcload_field_options chosen[] = {FIELD(.suffix = "png;.jpg")};
    struct hpcload *loader = open_loader(OPTIONS(.path = "data", FIELDS(chosen)));
    assert_int_equal(hpcload_get_info(loader)->samples, 6);
    assert_int_equal(hpcload_get_info(loader)->ignored_files, 2);
    hpcload_close(loader);

    mkdir("data/c15", 0755);
    assert_refused(OPTIONS(.path = "data", FIELDS(chosen)), HPCLOAD_ERROR_DATA,
                   "the class folder c15 in data holds no samples");
    const char *const classes[] = {"c2", "c15", "c1", "c0"};
    shell(NULL, "rm data/*/*.jpg");
    assert_samples(OPTIONS(.path = "data", FIELDS(chosen), .classes = classes, .class_count = 4),
                   "data/", "c0/000.png=3 c1/004.png=2 c2/002.png=0");
}

static void a_guess_that_leaves_most_samples_out_is_refused(void **state)
{
    (void)state;
    for (int i = 0; i < 3; i++) {
        write_image(path_of("flat/%d.png", i), i);
        write_image(path_of("dotted/%d.png", i), i);
        write_text(path_of("dotted/%d.cls", i), "1");
    }
    write_image("flat/small/0.png", 0);
    assert_refused(OPTIONS(.path = "flat"), HPCLOAD_ERROR_USAGE,
                   "as class folders would use 1 of 4 samples, and leave out flat/0.png");
    assert_samples(OPTIONS(.path = "flat", .format = HPCLOAD_CLASS_FOLDERS), "flat/",
                   "small/0.png=0");

    /* Dots in their names must not make two samples look like one with four fields. */
    shell(NULL, "cd dotted && for s in png cls; do cp 0.$s v.1.$s && cp 0.$s v.2.$s; done");
    assert_samples(OPTIONS(.path = "dotted"), "dotted/",
                   "0.png=-1 1.png=-1 2.png=-1 v.1.png=-1 v.2.png=-1");

    /* The one labelled sample is the fullest, but not what most are like. */
    shell(NULL,
          "cd dotted && rm v.*.png *.cls && touch 7.npy 7.pt && rm 2.png && cp 1.png 3.png && "
          "touch 7.cls 7.a.cls 7.b.cls");
    assert_refused(OPTIONS(.path = "dotted"), HPCLOAD_ERROR_USAGE,
                   "as WebDataset groups would use 1 of");
}

static void shards_are_never_passed_over_for_a_stray_file(void **state)
{
    (void)state;
    write_groups("all", 0, 2);
    write_text("shards/sizes.json", "{}");
    shell(NULL, "tar -cf shards/0.tar all/000.* && tar -cf shards/1.tar all/001.*");
    struct hpcload *loader = open_loader(OPTIONS(.path = "shards"));
    assert_int_equal(hpcload_get_info(loader)->ignored_files, 3);
    hpcload_close(loader);
    assert_refused(OPTIONS(.paths = (const char *[]){"all", "shards"}, .path_count = 2),
                   HPCLOAD_ERROR_USAGE, "shards is a folder of shards among other paths");

    write_image("shards/preview.png", 1);
    assert_refused(OPTIONS(.path = "shards"), HPCLOAD_ERROR_USAGE,
                   "shards holds both shards and samples such as preview.png");

    write_classes("data", 3);
    shell(NULL, "cp shards/0.tar data/downloaded.tar");
    assert_samples(OPTIONS(.path = "data"), "data/", "c0/000.png=0 c1/001.jpg=1 c2/002.png=2");
}

static void a_class_whose_link_leads_nowhere_does_not_shift_the_labels(void **state)
{
    (void)state;
    write_classes("data", 3);
    assert_int_equal(symlink("/purged/b", "data/b"), 0);
    assert_refused(OPTIONS(.path = "data"), HPCLOAD_ERROR_UNSUPPORTED, "b in data is a link");
}

static void what_is_no_data_set_is_refused_by_name(void **state)
{
    (void)state;
    write_classes("data", 30);
    write_text("notes/a/readme.txt", "hello");
    write_pack("data", "data.tar.zst", 3);
    shell(NULL,
          "mkdir empty && mkfifo pipe && tar -cf data.tar data && gzip -k data.tar && "
          "head -c 5120 data.tar >cut.tar && head -c 3000 data.tar.zst >cut.tar.zst && : >zero");

    assert_refused(OPTIONS(.path = "gone\n\xff"), HPCLOAD_ERROR_IO,
                   "cannot open gone\\n\\xff: No such file");
    assert_refused(OPTIONS(.path = "empty"), HPCLOAD_ERROR_DATA, "empty holds no samples");
    assert_refused(OPTIONS(.path = "notes"), HPCLOAD_ERROR_DATA, "none of its 1 files ends in jpg");
    assert_refused(OPTIONS(.path = "pipe"), HPCLOAD_ERROR_UNSUPPORTED, "pipe is neither");
    assert_refused(OPTIONS(.path = "zero"), HPCLOAD_ERROR_UNSUPPORTED, "zero is neither");
    assert_refused(OPTIONS(.path = "data.tar.gz"), HPCLOAD_ERROR_UNSUPPORTED,
                   "convert it with hpcstage pack");
    assert_refused(OPTIONS(.path = "data.tar.gz/train"), HPCLOAD_ERROR_UNSUPPORTED,
                   "data.tar.gz is neither");
    assert_refused(OPTIONS(.path = "cut.tar"), HPCLOAD_ERROR_DATA, "cut.tar");
    assert_refused(OPTIONS(.path = "cut.tar.zst"), HPCLOAD_ERROR_DATA, "cut.tar.zst");
    assert_refused(OPTIONS(.path = "data{0..1}.tar"), HPCLOAD_ERROR_IO, "cannot open data0.tar");
    assert_refused(OPTIONS(.path = NULL), HPCLOAD_ERROR_USAGE, "give a `path`");
}

static void write_texts(const char *folder, int count)
{
    for (int i = 0; i < count; i++) {
        struct buf text = {0};
        for (int line = 0; line < 40 * (i % 9); line++)
            buf_printf(&text, "file %d, line %d\n", i, line);
        write_bytes(path_of("%s/%03d.txt", folder, i), buf_text(&text), text.len);
        buf_free(&text);
    }
}

static const struct hpcload_field_options texts[] = {FIELD(.suffix = "txt")};

static void a_damaged_pack_never_gives_wrong_bytes(void **state)
{
    (void)state;
    write_texts("data", 4);
    struct buf right = take_epoch(OPTIONS(.path = "data", FIELDS(texts), .batch_size = 4));

    for (int level = 0; level <= 3; level += 3) {
        struct buf pack = {0};
        write_pack("data", "data.tar.zst", level);
        shell(&pack, "cat data.tar.zst");
        size_t noticed = 0;
        for (size_t at = 0; at < pack.len; at += level ? 3 : 23) {
            pack.data[at] ^= 0x10;
            write_bytes("bad.tar.zst", pack.data, pack.len);
            pack.data[at] ^= 0x10;

            struct hpcload *loader;
            struct hpcload_options options =
                OPTIONS(.path = "bad.tar.zst", FIELDS(texts), .batch_size = 4, .device = "cpu",
                        .threads = 1, .world_size = 1);
            struct hpcload_batch *batch;
            if (hpcload_open(&options, &loader) || hpcload_next(loader, NULL, &batch) < 0) {
                assert_contains(hpcload_last_error(), "bad.tar.zst");
                noticed++;
            } else {
                const struct hpcload_field *field = hpcload_batch_field(batch, 0);
                assert_memory_equal(field->data, right.data, field->bytes);
            }
            hpcload_close(loader);
        }
        assert_true(noticed > 100);
        buf_free(&pack);
    }
    buf_free(&right);
}

static void hundreds_of_shards_need_few_descriptors(void **state)
{
    (void)state;
    write_groups("all", 0, 1);
    write_pack("all", "one.tar.zst", 3);
    shell(NULL, "tar -cf one.tar all && mkdir shards && for i in $(seq 100 249); do "
                "ln one.tar shards/$i.tar && ln one.tar.zst shards/p$i.tar.zst; done");

    struct rlimit usual, low;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    low = (struct rlimit){80, usual.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &low), 0);
    struct hpcload *loader = open_loader(OPTIONS(.path = "shards", .batch_size = 10, .threads = 4));
    assert_int_equal(chdir("all"), 0);
    struct buf labels = take_field(loader, "label", SIZE_MAX);
    assert_int_equal(chdir(".."), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);

    assert_int_equal(labels.len, 300 * sizeof(int64_t));
    buf_free(&labels);
    hpcload_close(loader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(pixels_and_labels_are_those_of_the_files),
        scratch_test(class_folders_are_ordered_as_torchvision_orders_them),
        scratch_test(a_folder_its_packs_and_its_tars_give_the_same_batches),
        scratch_test(several_folders_or_packs_make_one_data_set),
        scratch_test(links_are_followed_in_every_source),
        scratch_test(a_long_path_is_described_whole),
        scratch_test(the_last_member_of_a_name_counts_in_a_tar),
        scratch_test(webdataset_groups_become_fields),
        scratch_test(a_group_that_lacks_a_file_is_a_bad_sample),
        scratch_test(flat_files_are_samples_unless_they_pair_up),
        scratch_test(nothing_is_dropped_without_a_word),
        scratch_test(a_guess_that_leaves_most_samples_out_is_refused),
        scratch_test(shards_are_never_passed_over_for_a_stray_file),
        scratch_test(a_class_whose_link_leads_nowhere_does_not_shift_the_labels),
        scratch_test(what_is_no_data_set_is_refused_by_name),
        scratch_test(a_damaged_pack_never_gives_wrong_bytes),
        scratch_test(hundreds_of_shards_need_few_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
