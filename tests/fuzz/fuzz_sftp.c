/* An SFTP server's replies, through a scan and every kind of op. The input is the server's greeting
 * and then one reply for each request, each after a 16-bit length. A reply has no id. */
#include "fuzz.h"

#include "base/path.h"
#include "os/io.h"
#include "os/socket.h"
#include "ssh/link/packet.h"
#include "ssh/transport.h"
#include "sync/endpoint/endpoint.h"
#include "sync/endpoint/sftp/sftp_client.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    REPLY_STATUS = 101,
    REPLY_HANDLE,
    REPLY_DATA,
    REPLY_NAMES,
    REPLY_ATTRIBUTES,
};

static struct cursor input;
static struct buf *seed; /* unless NULL: replies are made up, and noted here */
static unsigned listings;

static void put_text(struct buf *out, const char *text)
{
    packet_put_string(out, text, strlen(text));
}

static void put_attributes(struct buf *out, uint32_t mode)
{
    packet_put_u32(out, 0xd); /* size, mode and times */
    packet_put_u64(out, 4);
    packet_put_u32(out, mode);
    packet_put_u64(out, 1000000000);
}

static void put_name(struct buf *out, const char *name, uint32_t mode)
{
    put_text(out, name);
    put_text(out, "");
    put_attributes(out, mode);
}

static void make_up_reply(struct buf *out, uint8_t request)
{
    if (request == SFTP_OPEN || request == SFTP_OPENDIR || request == SFTP_READ) {
        buf_put_u8(out, request == SFTP_READ ? REPLY_DATA : REPLY_HANDLE);
        put_text(out, "ab");
    } else if (request == SFTP_STAT || request == SFTP_LSTAT || request == SFTP_FSTAT) {
        buf_put_u8(out, REPLY_ATTRIBUTES);
        put_attributes(out, request == SFTP_STAT ? 040755 : 0100644);
    } else if (request == SFTP_REALPATH || request == SFTP_READLINK) {
        buf_put_u8(out, REPLY_NAMES);
        packet_put_u32(out, 1);
        put_name(out, "/home", 0);
    } else if (request == SFTP_READDIR && !listings++) {
        buf_put_u8(out, REPLY_NAMES);
        packet_put_u32(out, 4);
        put_name(out, "named", 0120777);
        put_name(out, SELECTION_TRASH_NAME, 040755);
        put_name(out, TREE_TEMP_PREFIX "0123456789abcdef", 0100644);
        put_name(out, "file", 0100644);
    } else {
        buf_put_u8(out, REPLY_STATUS);
        packet_put_u32(out, request == SFTP_READDIR ? SFTP_END : SFTP_OK);
        put_text(out, "words");
    }
}

/* The next part of the input. While a seed is being made, that is `made_up`. */
static struct cursor next_part(const struct buf *made_up)
{
    if (seed) {
        buf_put_u16(seed, made_up->len);
        buf_put(seed, made_up->data, made_up->len);
        return cursor_over(made_up->data, made_up->len);
    }
    size_t bytes = cursor_u16(&input);
    const uint8_t *at = cursor_bytes(&input, bytes);
    return input.failed ? cursor_over("", 0) : cursor_over(at, bytes);
}

int __wrap_sftp_client_exchange(struct sftp_client *client, struct sftp_round *round,
                                struct error *err);

/* The real one takes replies on a thread of its own, and whether one came too early would vary. */
int __wrap_sftp_client_exchange(struct sftp_client *client, struct sftp_round *round,
                                struct error *err)
{
    (void)client;
    fuzz_assert(sftp_round_seal(round, 0));
    int rc = 0;
    for (size_t i = 0; !rc && i < round->count; i++) {
        struct buf made_up = {0};
        if (seed)
            make_up_reply(&made_up, round->replies[i].request);
        struct cursor reply = next_part(&made_up);
        uint8_t type = cursor_u8(&reply);
        rc = sftp_round_accept(round, i, type, reply, err);
        buf_free(&made_up);
    }
    return rc;
}

int transport_open_sftp(struct transport *transport, const void *greeting, size_t greeting_bytes,
                        struct stream *out, struct error *err)
{
    (void)transport, (void)greeting, (void)greeting_bytes, (void)err;
    static const char version[] = "noise\0\0\0\113\2\0\0\0\3"
                                  "\0\0\0\30" SFTP_POSIX_RENAME "\0\0\0\0011"
                                  "\0\0\0\24" SFTP_HARD_LINK "\0\0\0\0011"
                                  "\0\0\0\0\0\0\0\0"
                                  "\0\0\0\11\145\0\0\0\0\0\0\0\0";
    struct cursor said = next_part(&(struct buf){(uint8_t *)version, sizeof version - 1});
    int ends[2];
    fuzz_assert(!socket_pair(ends) && !io_write(ends[1], said.at, said.left) && !close(ends[1]));
    *out = (struct stream){ends[0], ends[0]};
    return 0;
}

void stream_abort(struct stream *stream)
{
    shutdown(stream->read_fd, SHUT_RDWR);
}

int stream_failure(struct stream *stream, struct error *err)
{
    (void)stream;
    return error_set(err, ERR_REMOTE, "the server ended");
}

void stream_close(struct stream *stream)
{
    close(stream->read_fd);
}

static int scan(struct endpoint *far, struct error *err)
{
    static struct selection *selection;
    if (!selection)
        fuzz_assert(!selection_new(NULL, SELECTION_NO_FILES, NULL, &selection, err) &&
                    !selection_name(selection, "named/deep", err));
    int rc = 0;
    for (int i = 0; !rc && i < 2; i++) {
        struct listing listing = {0};
        listings = 0;
        rc = far->methods->scan(far, i ? selection : NULL, NULL, &listing, err);
        for (size_t n = 0; !rc && n < listing.count; n++) {
            fuzz_assert(!path_fault(listing.entries[n].path));
            fuzz_assert(!n ||
                        path_compare(listing.entries[n - 1].path, listing.entries[n].path) < 0);
        }
        for (size_t n = 0; !rc && n < listing.note_count; n++)
            fuzz_assert(!path_fault(listing.notes[n].path));
        listing_free(&listing);
    }
    return rc;
}

static int run_ops(struct endpoint *far, struct error *err)
{
    struct batch look = {0}, batch = {0};
    batch_add(&look, OP_STAT, "file", 0);
    int rc = far->methods->execute(far, &look, err);
    for (enum op_kind kind = OP_STAT; kind <= OP_DISCARD; kind++) {
        struct op op = {kind,
                        "file",
                        .expected = look.ops[0].seen,
                        .length = 6,
                        .wanted = {4, .type = ENTRY_FILE},
                        .data = {(const uint8_t *)"abcd", 4}};
        *batch_add(&batch, kind, "", 0) = op;
        op.path = "named/file";
        op.backup = "named/backup";
        op.expected.type = kind == OP_READ ? ENTRY_SYMLINK : op.expected.type;
        op.wanted.type = kind == OP_PUT ? ENTRY_SYMLINK : ENTRY_FILE;
        *batch_add(&batch, kind, "", 0) = op;
    }
    rc = rc ? rc : far->methods->execute(far, &batch, err);
    for (size_t i = 0; !rc && i < batch.count; i++)
        fuzz_assert(batch.ops[i].result.len <= op_result_limit(&batch.ops[i]));
    batch_free(&look);
    batch_free(&batch);
    return rc;
}

static int converse(void)
{
    struct endpoint *far;
    struct error err;
    fuzz_assert(!sftp_endpoint_new(NULL, NULL, &far, &err));
    int rc =
        far->methods->open(far, &(struct endpoint_root){"x", (const char *[]){"named"}, 1}, &err);
    fuzz_assert(rc || far->root[0] == '/');
    rc = rc ? rc : scan(far, &err);
    rc = rc ? rc : run_ops(far, &err);
    far->methods->free(far);
    return rc;
}

void fuzz_start(void)
{
    struct buf replies = {0};
    seed = &replies;
    fuzz_assert(!converse());
    seed = NULL;
    fuzz_seed(replies.data, replies.len);
    buf_free(&replies);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    input = cursor_over(data, bytes);
    converse();
}
