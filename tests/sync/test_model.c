/* Random edits, deletions, pushes, pulls and kills, checked against a small model of the rules. */
#include "rig.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STEPS 250

/* All versions of a file have one size, and follow each other within the second. The last two go
 * by deltas and in pieces. */
static const struct {
    const char *path;
    size_t bytes;
} FILES[] = {{"a", 16}, {"b", 16}, {"d/c", 16}, {"d/e/f", 16}, {"d/mid", 300000}, {"big", 2200000}};

/* Contents are numbered from 1, and 0 is no file. */
struct model_file {
    unsigned on[2];
    unsigned base;
    bool sent_to[2];
};

struct model {
    uint64_t seed, random;
    int step;
    unsigned last_version;
    struct model_file files[COUNT_OF(FILES)];
};

struct request {
    enum side to;
    bool force, delete_all;
};

enum expectation {
    EXPECT_NOTHING,
    EXPECT_AGREEMENT,
    EXPECT_SEND,
    EXPECT_FORCED_SEND,
    EXPECT_REMOVAL,
    EXPECT_CONFLICT,
};

static enum expectation expect(const struct model_file *file, struct request request)
{
    unsigned source = file->on[side_other(request.to)], target = file->on[request.to];
    bool pull = request.to == SIDE_NEAR;
    if (source == target)
        return EXPECT_AGREEMENT;
    if (!source)
        return request.delete_all && target == file->base && file->sent_to[request.to]
                   ? EXPECT_REMOVAL
                   : EXPECT_NOTHING;
    bool only_laptop_changed = pull && source == file->base && !request.force;
    if (!target)
        return only_laptop_changed && file->sent_to[SIDE_FAR] ? EXPECT_NOTHING : EXPECT_SEND;
    if (target == file->base)
        return EXPECT_SEND;
    if (request.force)
        return EXPECT_FORCED_SEND;
    return only_laptop_changed ? EXPECT_NOTHING : EXPECT_CONFLICT;
}

static void apply(struct model_file *file, enum expectation what, enum side to)
{
    unsigned source = file->on[side_other(to)];
    if (what == EXPECT_NOTHING || what == EXPECT_CONFLICT ||
        (what == EXPECT_AGREEMENT && source == file->base))
        return;
    *file = (struct model_file){{source, source}, source};
    file->sent_to[to] = source && what != EXPECT_AGREEMENT;
}

static const char *path_of(enum side side, size_t index)
{
    static char path[64];
    snprintf(path, sizeof path, "%s/%s", side == SIDE_NEAR ? "near" : "far", FILES[index].path);
    return path;
}

/* The version stands at both ends, so a file torn between two versions is neither. */
static char *contents(size_t index, unsigned version)
{
    size_t bytes = FILES[index].bytes;
    char *text = malloc(bytes + 1);
    assert_non_null(text);
    memset(text, 'a' + (int)index, bytes);
    snprintf(text, 9, "%07u", version % 10000000);
    text[7] = '\n';
    memcpy(text + bytes - 8, text, 8);
    return text;
}

static unsigned version_on_disk(enum side side, size_t index)
{
    if (!path_exists(path_of(side, index)))
        return 0;
    struct buf file = {0};
    struct error err;
    assert_ok(io_read_file(AT_FDCWD, path_of(side, index), SIZE_MAX / 2, &file, &err));
    unsigned version = strtoul(buf_text(&file), NULL, 10);
    char *whole = contents(index, version);
    assert_true(file.len == FILES[index].bytes && !memcmp(file.data, whole, file.len));
    free(whole);
    buf_free(&file);
    return version;
}

static void edit(struct model *model, enum side side)
{
    size_t index = random_below(&model->random, COUNT_OF(FILES));
    struct model_file *file = &model->files[index];
    size_t kind = random_below(&model->random, 8);
    /* A deletion, a copy made by other means, or new contents. */
    file->on[side] = kind < 2 ? 0 : kind == 2 ? file->on[side_other(side)] : ++model->last_version;
    if (!file->on[side]) {
        unlink(path_of(side, index));
        return;
    }
    char *text = contents(index, file->on[side]);
    write_bytes(path_of(side, index), text, FILES[index].bytes);
    free(text);
}

static void check(const struct model *model, bool holds, const char *what, size_t index)
{
    if (!holds)
        fail_msg("seed %u, step %d, %s: %s", (unsigned)model->seed, model->step, FILES[index].path,
                 what);
}

static void assert_in_trash(enum side side, size_t index, unsigned version)
{
    shell(NULL, "head -qn 1 %s/.hpctrash/*/%s | grep -qx %07u", side == SIDE_NEAR ? "near" : "far",
          FILES[index].path, version);
}

/* After a kill each file is old or new, and only what arrived is remembered. */
static size_t check_files(struct model *model, struct request request, bool killed)
{
    size_t conflicts = 0;
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        struct model_file *file = &model->files[i], after = *file;
        enum expectation what = expect(file, request);
        apply(&after, what, request.to);
        conflicts += what == EXPECT_CONFLICT;

        unsigned old = file->on[request.to], found = version_on_disk(request.to, i);
        check(model, found == after.on[request.to] || (killed && found == old),
              "the destination has the wrong version", i);
        check(model, version_on_disk(side_other(request.to), i) == file->on[side_other(request.to)],
              "the source was changed", i);
        if (found != old && (what == EXPECT_FORCED_SEND || what == EXPECT_REMOVAL))
            assert_in_trash(request.to, i, old);
        if (!killed || (found && found != old))
            *file = after;
        file->on[request.to] = found;
    }
    return conflicts;
}

static void sync_once(struct model *model, struct request request)
{
    struct rig rig = {.force = request.force, .delete_all = request.delete_all};
    if (random_below(&model->random, 3) == 0) {
        bool killed = rig_sync_killed(&rig, request.to, 1 + (int)random_below(&model->random, 8));
        check_files(model, request, killed);
        /* What the killed run wrote must not be taken for somebody else's work. */
        edit(model, side_other(request.to));
    }
    if (rig_sync(&rig, request.to))
        fail_msg("%s", rig.err.message);
    assert_string_equal(rig.failures, "");
    size_t conflicts = check_files(model, request, false);
    check(model, conflicts == rig.actions[ACTION_CONFLICT], "the conflicts are miscounted", 0);
}

static void no_sequence_loses_work_or_leaves_stale_files(void **state)
{
    (void)state;
    const char *seed = getenv("HPC_SEED");
    struct model model = {.seed = (seed ? strtoull(seed, NULL, 10) : 1) * 3 + rig_route()};
    model.random = model.seed;
    for (model.step = 0; model.step < STEPS; model.step++) {
        enum side side = random_below(&model.random, 2);
        if (random_below(&model.random, 5) < 3)
            edit(&model, side);
        else
            sync_once(&model, (struct request){side, random_below(&model.random, 4) == 0,
                                               random_below(&model.random, 2) == 0});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        every_route_test(no_sequence_loses_work_or_leaves_stale_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
