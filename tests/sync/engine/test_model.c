/* Random edits, deletions, pushes, pulls and kills, checked against a small model of the rules. */
#include "../rig.h"

#include "base/text.h"
#include "os/io.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STEPS 250

/* Most versions of a file have one size, and follow each other within the second. The last two
 * files go by deltas and in pieces. */
static const struct {
    const char *path;
    size_t bytes;
    bool tracked;
} FILES[] = {{"a", 40, true}, {"b", 40},         {"d/c", 40, true},
             {"d/e/f", 40},   {"d/mid", 300000}, {"big", 2200000}};

/* Some versions have exactly half the size, and some a byte less than that. */
static size_t size_of(size_t index, unsigned version)
{
    size_t bytes = FILES[index].bytes;
    return version % 7 == 0 ? bytes / 2 - 1 : version % 7 == 3 ? bytes / 2 : bytes;
}

/* Contents are numbered from 1, and 0 is no file. */
struct model_file {
    unsigned on[2];
    unsigned base;
    bool sent_to[2]; /* a sync took the base there */
    bool removable;  /* there, because a push has seen git track it */
};

enum expectation {
    EXPECT_NOTHING,
    EXPECT_LEFT_TO_FAR,
    EXPECT_AGREEMENT,
    EXPECT_SEND,
    EXPECT_SEND_AND_TRASH,
    EXPECT_REMOVAL,
    EXPECT_CONFLICT,
    EXPECT_KINDS,
};

struct model {
    uint64_t seed, random;
    int step;
    unsigned last_version;
    struct model_file files[COUNT_OF(FILES)];
    bool brought_to[2 * STEPS + 1][2]; /* by version and side: a sync was seen to put it there */
    size_t seen[EXPECT_KINDS];
};

struct request {
    enum side to;
    bool force, delete_all;
};

static enum expectation expect(const struct model_file *file, size_t index, struct request request)
{
    unsigned source = file->on[side_other(request.to)], target = file->on[request.to];
    bool pull = request.to == SIDE_NEAR;
    if (source == target)
        return EXPECT_AGREEMENT;
    if (!source) {
        bool wanted = request.delete_all || (!pull && FILES[index].tracked);
        bool ours = file->sent_to[request.to] || (!pull && file->removable);
        return wanted && ours && target == file->base ? EXPECT_REMOVAL : EXPECT_NOTHING;
    }
    if (!pull && file->sent_to[SIDE_NEAR] && source == file->base && !FILES[index].tracked)
        return EXPECT_LEFT_TO_FAR;
    bool only_laptop_changed = pull && source == file->base && !request.force;
    if (!target)
        return only_laptop_changed && (file->sent_to[SIDE_FAR] || file->removable) ? EXPECT_NOTHING
                                                                                   : EXPECT_SEND;
    if (target == file->base)
        return file->sent_to[request.to] && 2 * size_of(index, source) >= size_of(index, target)
                   ? EXPECT_SEND
                   : EXPECT_SEND_AND_TRASH;
    if (request.force)
        return EXPECT_SEND_AND_TRASH;
    return only_laptop_changed ? EXPECT_NOTHING : EXPECT_CONFLICT;
}

static void apply(struct model_file *file, size_t index, enum expectation what, enum side to)
{
    unsigned source = file->on[side_other(to)];
    if (what == EXPECT_NOTHING || what == EXPECT_LEFT_TO_FAR || what == EXPECT_CONFLICT)
        return;
    if (what != EXPECT_AGREEMENT || source != file->base) {
        *file = (struct model_file){{source, source}, source};
        file->sent_to[to] = source && what != EXPECT_AGREEMENT;
    }
    file->removable |= source && to == SIDE_FAR && FILES[index].tracked;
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
    size_t bytes = size_of(index, version);
    char *text = malloc(bytes + 1);
    assert_non_null(text);
    memset(text, 'a' + (int)index, bytes);
    snprintf(text, 9, "%07u", version % 10000000);
    text[7] = '\n';
    memcpy(text + bytes - 8, text, 8);
    return text;
}

static unsigned version_at(const char *path, size_t index)
{
    if (!path_exists(path))
        return 0;
    struct buf file = {0};
    struct error err;
    assert_ok(io_read_file(AT_FDCWD, path, SIZE_MAX / 2, &file, &err));
    unsigned version = strtoul(buf_text(&file), NULL, 10);
    char *whole = contents(index, version);
    assert_true(file.len == size_of(index, version) && !memcmp(file.data, whole, file.len));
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
    write_bytes(path_of(side, index), text, size_of(index, file->on[side]));
    free(text);
}

static void check(const struct model *model, bool holds, const char *what, size_t index)
{
    if (!holds)
        fail_msg("seed %u, step %d, %s: %s", (unsigned)model->seed, model->step, FILES[index].path,
                 what);
}

/* The version in the side's trash, or 0. It is taken out, so that each sync is judged alone. */
static unsigned take_from_trash(enum side side, size_t index)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "%s/.hpctrash/*/%s", side == SIDE_NEAR ? "near" : "far",
             FILES[index].path);
    glob_t found;
    if (glob(pattern, 0, NULL, &found))
        return 0;
    assert_int_equal(found.gl_pathc, 1);
    unsigned version = version_at(found.gl_pathv[0], index);
    assert_int_equal(unlink(found.gl_pathv[0]), 0);
    globfree(&found);
    return version;
}

/* Judged by what happened on the disks, not by the model: a version vanishes without a trace only
 * where a sync had brought it, and not for a mere stump. */
static void check_no_only_copy_is_lost(const struct model *model, size_t index, enum side to,
                                       unsigned old, unsigned found, unsigned trashed)
{
    if (!old || found == old || trashed == old)
        return;
    check(model, model->brought_to[old][to], "a version that no sync brought there is lost", index);
    check(model, found && 2 * size_of(index, found) >= size_of(index, old),
          "a version is lost to a stump", index);
}

/* After a kill each file is old or new, and only what arrived is remembered. */
static size_t check_files(struct model *model, struct request request, bool killed)
{
    size_t conflicts = 0;
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        struct model_file *file = &model->files[i], after = *file;
        enum expectation what = expect(file, i, request);
        apply(&after, i, what, request.to);
        conflicts += what == EXPECT_CONFLICT;
        model->seen[what]++;

        unsigned old = file->on[request.to], found = version_at(path_of(request.to, i), i);
        unsigned trashed = take_from_trash(request.to, i);
        check_no_only_copy_is_lost(model, i, request.to, old, found, trashed);
        model->brought_to[found][request.to] |= found != old;
        check(model, found == after.on[request.to] || (killed && found == old),
              "the destination has the wrong version", i);
        check(model,
              version_at(path_of(side_other(request.to), i), i) == file->on[side_other(request.to)],
              "the source was changed", i);
        bool keeps = what == EXPECT_SEND_AND_TRASH || what == EXPECT_REMOVAL;
        check(model, trashed == (keeps ? old : 0) || (found == old && !trashed),
              "the trash has the wrong version", i);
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
    shell(NULL, "cd near && git init -q && mkdir d && touch a d/c && git add . && rm -r a d");
    for (model.step = 0; model.step < STEPS; model.step++) {
        enum side side = random_below(&model.random, 2);
        if (random_below(&model.random, 5) < 3)
            edit(&model, side);
        else
            sync_once(&model, (struct request){side, random_below(&model.random, 4) == 0,
                                               random_below(&model.random, 2) == 0});
    }
    for (size_t what = 0; !seed && what < EXPECT_KINDS; what++)
        assert_true(model.seen[what] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        every_route_test(no_sequence_loses_work_or_leaves_stale_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
