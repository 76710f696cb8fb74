/* The laptop's side of the protocol: the whole engine, against an agent that says anything.
 *
 * An input is up to three syncs, each a byte of choices, a count, and that many replies with their
 * lengths. The target puts each reply in a frame with a true checksum. */
#include "box.h"

#include "base/path.h"
#include "os/io.h"
#include "ssh/transport.h"
#include "sync/endpoint/agent/protocol.h"
#include "sync/endpoint/agent/wire.h"
#include "sync/engine/engine.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum choice {
    PUSH = 1,
    NAMED = 2,
    FORCE = 4,
    DELETE = 8,
    UNFRAMED = 16, /* the replies are sent as they are */
};

static uint8_t choices;

/* Nothing here is worth waiting for. */
void __wrap_platform_sleep_ms(long duration_ms);
int __wrap_fsync(int fd);

void __wrap_platform_sleep_ms(long duration_ms)
{
    (void)duration_ms;
}

int __wrap_fsync(int fd)
{
    (void)fd;
    return 0;
}

int transport_open_agent(struct transport *transport, const void *greeting, size_t greeting_bytes,
                         struct stream *out, struct error *err)
{
    (void)transport, (void)greeting, (void)greeting_bytes, (void)err;
    *out = (struct stream){open("replies", O_RDONLY), open("/dev/null", O_WRONLY)};
    return 0;
}

void stream_abort(struct stream *stream)
{
    (void)stream;
}

int stream_failure(struct stream *stream, struct error *err)
{
    (void)stream;
    return error_set(err, ERR_REMOTE, "the connection was lost");
}

void stream_close(struct stream *stream)
{
    io_close(&stream->read_fd);
    io_close(&stream->write_fd);
}

/* One thread, so that replies are taken in the order of their requests. */
static int connect_far(void *context, const struct endpoint_root *root, struct endpoint **far,
                       struct error *err)
{
    *far = context;
    int rc = (*far)->methods->open(*far, root, err);
    (*far)->parallel = 1;
    return rc;
}

static bool may_change(const char *path)
{
    if (choices & PUSH)
        return false;
    if (choices & NAMED)
        return path_within(path, "tree/out") || path_within(path, "tree/" SELECTION_TRASH_NAME);
    return path_within(path, "tree") && !path_within(path, "tree/.git") &&
           !path_within(path, "tree/.hpcsync") && !path_within(path, "tree/ignored");
}

static void sync_with(struct endpoint *far, const char *far_dir)
{
    static const char *const named[] = {"out"};
    struct sync_job job = {
        .near_dir = box_tree(),
        .connect = connect_far,
        .context = far,
        .far_dir = far_dir,
        .far_account = "",
        .far_name = "far",
        .named = {named, choices & NAMED ? 1 : 0},
        .to = choices & PUSH ? SIDE_FAR : SIDE_NEAR,
        .is_project = true,
        .force = choices & FORCE,
        .delete_all = choices & DELETE,
        .max_delete = INT64_MAX,
    };
    struct sync_outcome outcome = {0};
    struct error err;
    fuzz_assert(!local_endpoint_new(1, NULL, &job.near, &err) &&
                !selection_new(NULL, SELECTION_NO_FILES, NULL, &job.selection, &err) &&
                !selection_exclude(job.selection, "ignored", &err) &&
                !selection_exclude(job.selection, SELECTION_TRASH_NAME, &err) &&
                !(job.named.count && selection_name(job.selection, *named, &err)));
    uint64_t before = box_digest(may_change);
    (void)engine_run(&job, &outcome, &err);
    fuzz_assert(box_digest(may_change) == before);
    sync_outcome_free(&outcome);
    selection_free(job.selection);
    job.near->methods->free(job.near);
}

static void write_replies(struct cursor *in)
{
    struct buf frames = {0};
    for (uint32_t id = 0, count = cursor_u8(in); id < count && !in->failed; id++) {
        size_t bytes = cursor_count(in, 1);
        struct buf reply = {(uint8_t *)cursor_bytes(in, bytes), bytes};
        if (choices & UNFRAMED)
            buf_put(&frames, reply.data, reply.len);
        else
            wire_put_frame(&frames, FRAME_REPLY, id, &reply);
    }
    fuzz_write("replies", frames.data, frames.len);
    buf_free(&frames);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct cursor in = cursor_over(data, bytes);
    box_reset();
    for (int i = 0; i < 3 && in.left && !in.failed; i++) {
        struct endpoint *far;
        struct error err;
        choices = cursor_u8(&in);
        write_replies(&in);
        fuzz_assert(!agent_endpoint_new(NULL, 1, NULL, &far, &err));
        sync_with(far, "far");
        far->methods->free(far);
    }
}

/* ---- Seeds: what an honest agent says ---- */

static struct {
    struct endpoint *real;
    struct buf seed, reply;
    size_t count_at;
} recorder;

static int keep_reply(int rc)
{
    buf_put_varint(&recorder.seed, recorder.reply.len);
    buf_put(&recorder.seed, recorder.reply.data, recorder.reply.len);
    buf_free(&recorder.reply);
    recorder.seed.data[recorder.count_at]++;
    return rc;
}

static int record_open(struct endpoint *self, const struct endpoint_root *root, struct error *err)
{
    int rc = recorder.real->methods->open(recorder.real, root, err);
    self->root = "/far";
    self->root_exists = true;
    protocol_put_facts(&recorder.reply, self);
    return keep_reply(rc);
}

static int record_scan(struct endpoint *self, struct selection *selection,
                       const struct listing_digest *known, struct listing *out, struct error *err)
{
    (void)self;
    int rc = recorder.real->methods->scan(recorder.real, selection, known, out, err);
    listing_encode(out, &recorder.reply);
    return keep_reply(rc);
}

static int record_batch(struct endpoint *self, struct batch *batch, struct error *err)
{
    (void)self;
    int rc = recorder.real->methods->execute(recorder.real, batch, err);
    for (size_t i = 0; i < batch->count; i++)
        batch->ops[i].fresh = false;
    protocol_put_outcomes(&recorder.reply, batch);
    return keep_reply(rc);
}

static void record_sync(uint8_t chosen)
{
    static const struct endpoint_methods methods = {record_open, record_scan, record_batch};
    char *far = realpath("far", NULL);
    choices = chosen;
    buf_put_u8(&recorder.seed, chosen);
    recorder.count_at = recorder.seed.len;
    buf_put_u8(&recorder.seed, 0);
    sync_with(&(struct endpoint){&methods, .remote = true, .computes = true}, far);
    free(far);
}

static void end_seed(void)
{
    fuzz_seed(recorder.seed.data, recorder.seed.len);
    buf_free(&recorder.seed);
    box_reset();
}

void fuzz_start(void)
{
    char *cwd = realpath(".", NULL);
    struct error err;
    fuzz_assert(cwd && !setenv("XDG_STATE_HOME", cwd, 1) && !setenv("PATH", cwd, 1));
    free(cwd);
    box_reset();
    /* A second start, as to see a failure again, finds the seeds made. */
    if (mkdir("far", 0700))
        return;
    fuzz_assert(!mkdir("far/out", 0700) && !mkdir("far/out/d", 0700) &&
                !symlink("../../outside", "far/out/link") && !symlink("../outside", "far/ln"));
    fuzz_write("far/out/d/new.log", "step 1\n", 7);
    fuzz_write("far/mine", "TEXT", 4);
    fuzz_write("far/large", box_large() + 100, BOX_LARGE_BYTES - 100);
    fuzz_assert(!local_endpoint_new(1, NULL, &recorder.real, &err));

    record_sync(NAMED);
    record_sync(0);
    end_seed();
    record_sync(FORCE);
    fuzz_assert(!rename("far/out/d", "far/out/e"));
    record_sync(NAMED | DELETE);
    end_seed();
    record_sync(PUSH | FORCE);
    end_seed();
    recorder.real->methods->free(recorder.real);
}
