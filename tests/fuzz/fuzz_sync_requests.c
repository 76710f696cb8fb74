/* The agent's side of the protocol: frames, and requests carried out on a real tree.
 *
 * An input is a row of requests, each a frame type, a length and a message. */
#include "box.h"

#include "base/path.h"
#include "os/io.h"
#include "sync/endpoint/agent/protocol.h"
#include "sync/endpoint/agent/wire.h"
#include "sync/endpoint/delta.h"

#include <fcntl.h>
#include <string.h>

static bool may_change(const char *path)
{
    return path_within(path, "tree");
}

static void put_request(struct buf *seed, enum frame_type type, struct buf *message)
{
    buf_put_u8(seed, type);
    buf_put_varint(seed, message->len);
    buf_put(seed, message->data, message->len);
    buf_free(message);
}

static void seed_ops(struct buf *seed)
{
    static uint8_t signature[256], delta[8192];
    size_t signature_bytes = sizeof signature, delta_bytes = sizeof delta;
    struct error err;
    fuzz_assert(!delta_sign((struct bytes){box_large(), 8000}, signature, &signature_bytes, &err));
    struct bytes signed_window = {signature, signature_bytes}, shifted = {box_large() + 2000, 4200};
    fuzz_assert(!delta_make(signed_window, shifted, delta, &delta_bytes, &err));

    struct path_state file = {shifted.len, .mode = 0644, .type = ENTRY_FILE};
    struct op ops[] = {
        {OP_STAT, "away/file"},
        {OP_READ, "away", .expected.type = ENTRY_SYMLINK},
        {OP_HASH, "large", .length = BOX_LARGE_BYTES},
        {OP_SIGN, "large", .window_length = 8000},
        {OP_DELTA, "large", .offset = 9, .length = 5000, .data = signed_window},
        {OP_MKDIR, "out/d", .wanted = {.mode = 0755, .type = ENTRY_DIR}},
        {OP_PUT, "out/link", .wanted.type = ENTRY_SYMLINK, .data = {(const uint8_t *)"../..", 5}},
        {OP_PUT, "copy", "kept", "mine", .wanted = file, .hash = content_hash(0, "text", 4)},
        {OP_BEGIN, "out/new"},
        {OP_WRITE, "out/new", .basis = "large", .length = shifted.len, .window_length = 8000,
         .data = {delta, delta_bytes}},
        {OP_HASH_PARTIAL, "out/new", .length = 100},
        {OP_COMMIT, "out/new", .wanted = file, .hash = content_hash(0, shifted.data, shifted.len)},
        {OP_REMOVE, "out/d", .expected.type = ENTRY_DIR},
        {OP_PURGE, "out"},
    };
    struct buf message = {0};
    protocol_put_ops(&message, &(struct batch){ops, COUNT_OF(ops)});
    put_request(seed, FRAME_BATCH, &message);
}

void fuzz_start(void)
{
    static const char *const named[] = {"out"};
    struct buf seed = {0}, message = {0}, frames = {0};
    struct error err;
    protocol_put_open(&message, &(struct open_request){{"~/project", named, 1, 7}, 4});
    wire_put_frame(&frames, FRAME_OPEN, 0, &message);
    fuzz_seed(frames.data, frames.len);
    put_request(&seed, FRAME_OPEN, &message);
    fuzz_assert(!protocol_put_scan(&message, NULL, NULL, &err));
    put_request(&seed, FRAME_SCAN, &message);
    fuzz_seed(seed.data, seed.len);
    buf_clear(&seed);
    seed_ops(&seed);
    fuzz_seed(seed.data, seed.len);
    buf_free(&seed);
    buf_free(&frames);
}

static void read_as_frames(const uint8_t *data, size_t bytes)
{
    fuzz_write("frames", data, bytes);
    struct wire wire = {open("frames", O_RDONLY)};
    struct frame frame;
    struct error err;
    for (bool more = true; more; buf_free(&frame.body))
        more = !wire_read_header(&wire, &frame, &err) &&
               !wire_read_body(&wire, &frame, OP_MAX_BYTES, &err) &&
               !wire_unpack_frame(&frame, &err);
    io_close(&wire.read_fd);
}

/* The folder that it names is not opened: the laptop may choose any. */
static void serve_open(struct cursor *in)
{
    struct arena memory = {0};
    struct open_request request;
    struct error err;
    (void)protocol_get_open(in, &memory, &request, &err);
    arena_free(&memory);
}

static void serve_scan(struct endpoint *endpoint, struct cursor *in)
{
    struct selection *selection = NULL;
    struct listing_digest known;
    struct listing listing = {0}, decoded = {0};
    struct buf reply = {0};
    struct error err;
    if (!protocol_get_scan(in, &selection, &known, &err) &&
        !endpoint->methods->scan(endpoint, selection, NULL, &listing, &err)) {
        listing_omit_known(&listing, &known);
        listing_encode(&listing, &reply);
        struct cursor back = cursor_over(reply.data, reply.len);
        fuzz_assert(!listing_decode(&back, &decoded, &err) && decoded.count == listing.count);
    }
    selection_free(selection);
    listing_free(&listing);
    listing_free(&decoded);
    buf_free(&reply);
}

/* To hash a petabyte of holes is valid, but slow. */
static bool is_quick(const struct batch *batch)
{
    bool quick = protocol_outcomes_limit(batch) < 4 * OP_MAX_BYTES;
    for (size_t i = 0; i < batch->count; i++)
        quick &= batch->ops[i].wanted.size <= OP_MAX_BYTES && batch->ops[i].offset <= OP_MAX_BYTES;
    return quick;
}

static void serve_batch(struct endpoint *endpoint, struct cursor *in)
{
    struct batch batch = {0};
    struct buf reply = {0};
    struct error err;
    if (!protocol_get_ops(in, &batch, &err) && is_quick(&batch) &&
        !endpoint->methods->execute(endpoint, &batch, &err)) {
        protocol_put_outcomes(&reply, &batch);
        struct cursor back = cursor_over(reply.data, reply.len);
        fuzz_assert(reply.len <= protocol_outcomes_limit(&batch));
        fuzz_assert(!protocol_get_outcomes(&back, &batch, &err));
    }
    batch_free(&batch);
    buf_free(&reply);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_as_frames(data, bytes);
    box_reset();
    struct endpoint *endpoint;
    struct error err;
    fuzz_assert(!local_endpoint_new(1, NULL, &endpoint, &err) &&
                !endpoint->methods->open(endpoint, &(struct endpoint_root){box_tree()}, &err));
    uint64_t before = box_digest(may_change);
    for (struct cursor in = cursor_over(data, bytes); in.left && !in.failed;) {
        uint8_t type = cursor_u8(&in);
        size_t len = cursor_count(&in, 1);
        struct cursor message = cursor_over(cursor_bytes(&in, len), len);
        if (type == FRAME_OPEN)
            serve_open(&message);
        else if (type == FRAME_SCAN)
            serve_scan(endpoint, &message);
        else
            serve_batch(endpoint, &message);
    }
    fuzz_assert(box_digest(may_change) == before);
    endpoint->methods->free(endpoint);
}
