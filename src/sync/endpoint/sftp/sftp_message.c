#include "sync/endpoint/sftp/sftp_message.h"

#include "base/hash.h"
#include "ssh/link/packet.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum reply_type {
    REPLY_STATUS = 101,
    REPLY_HANDLE,
    REPLY_DATA,
    REPLY_NAMES,
    REPLY_ATTRIBUTES,
    REPLY_EXTENDED = 201,
};

enum {
    HAS_SIZE = 0x1,
    HAS_OWNER = 0x2,
    HAS_MODE = 0x4,
    HAS_TIMES = 0x8,
    WORDS_KEPT_BYTES = 200,
    ONE_NAME_MAX_BYTES = 40 << 10, /* the longest path, twice over */
};

#define HAS_EXTENSIONS 0x80000000u

void sftp_round_clear(struct sftp_round *round)
{
    buf_clear(&round->requests);
    arena_free(&round->memory);
    round->count = 0;
}

void sftp_round_free(struct sftp_round *round)
{
    buf_free(&round->requests);
    arena_free(&round->memory);
    free(round->replies);
}

static void store_u32(uint8_t *at, uint32_t value)
{
    for (int i = 0; i < 4; i++)
        at[i] = value >> (24 - 8 * i);
}

static void end_request(struct sftp_round *round)
{
    if (round->count && !round->requests.failed)
        store_u32(round->requests.data + round->request_start,
                  round->requests.len - round->request_start - 4);
}

void sftp_ask(struct sftp_round *round, enum sftp_request request)
{
    end_request(round);
    struct sftp_reply *replies =
        array_grow(round->replies, &round->cap, round->count + 1, sizeof *replies);
    if (!replies) {
        round->requests.failed = true;
        return;
    }
    round->replies = replies;
    replies[round->count++] = (struct sftp_reply){.request = request};
    round->request_start = round->requests.len;
    packet_put_u32(&round->requests, 0); /* its length */
    buf_put_u8(&round->requests, request);
    packet_put_u32(&round->requests, 0); /* its id */
}

void sftp_put_path(struct sftp_round *round, const char *dir, const char *path)
{
    const char *slash = *path && *dir && strcmp(dir, "/") ? "/" : "";
    packet_put_u32(&round->requests, strlen(dir) + strlen(slash) + strlen(path));
    buf_puts(&round->requests, dir);
    buf_puts(&round->requests, slash);
    buf_puts(&round->requests, path);
}

void sftp_ask_path(struct sftp_round *round, enum sftp_request request, const char *dir,
                   const char *path)
{
    sftp_ask(round, request);
    sftp_put_path(round, dir, path);
}

void sftp_ask_handle(struct sftp_round *round, enum sftp_request request, struct cursor handle)
{
    sftp_ask(round, request);
    packet_put_string(&round->requests, handle.at, handle.left);
}

void sftp_ask_open(struct sftp_round *round, const char *dir, const char *path,
                   enum sftp_purpose purpose, int mode)
{
    sftp_ask_path(round, SFTP_OPEN, dir, path);
    packet_put_u32(&round->requests, purpose);
    sftp_put_attributes(round, (struct sftp_attributes){-1, mode, -1});
}

void sftp_ask_read(struct sftp_round *round, struct cursor handle, uint64_t offset, uint32_t bytes)
{
    sftp_ask_handle(round, SFTP_READ, handle);
    packet_put_u64(&round->requests, offset);
    packet_put_u32(&round->requests, bytes);
    if (!round->requests.failed)
        round->replies[round->count - 1].asked_bytes = bytes;
}

void sftp_ask_space(struct sftp_round *round, const char *path, size_t len)
{
    static const char name[] = "statvfs@openssh.com";
    sftp_ask(round, SFTP_EXTENDED);
    packet_put_string(&round->requests, name, sizeof name - 1);
    packet_put_string(&round->requests, path, len);
    if (!round->requests.failed)
        round->replies[round->count - 1].asked_bytes = 11 * sizeof(uint64_t);
}

void sftp_put_attributes(struct sftp_round *round, struct sftp_attributes attributes)
{
    struct buf *out = &round->requests;
    packet_put_u32(out, (attributes.size >= 0 ? HAS_SIZE : 0) |
                            (attributes.mode >= 0 ? HAS_MODE : 0) |
                            (attributes.mtime_s >= 0 ? HAS_TIMES : 0));
    if (attributes.size >= 0)
        packet_put_u64(out, attributes.size);
    if (attributes.mode >= 0)
        packet_put_u32(out, attributes.mode);
    if (attributes.mtime_s >= 0) {
        packet_put_u32(out, time(NULL)); /* scratch folders are purged by atime */
        packet_put_u32(out, MIN_OF(attributes.mtime_s, UINT32_MAX));
    }
}

bool sftp_round_seal(struct sftp_round *round, uint32_t first_id)
{
    end_request(round);
    if (round->requests.failed)
        return false;
    for (size_t at = 0; at < round->requests.len;) {
        struct cursor length = cursor_over(round->requests.data + at, 4);
        store_u32(round->requests.data + at + 5, first_id++);
        at += 4 + packet_u32(&length);
    }
    return true;
}

static struct path_state read_state(struct cursor *in, uint16_t *special_bits)
{
    uint32_t has = packet_u32(in);
    uint64_t size = has & HAS_SIZE ? packet_u64(in) : 0;
    if (has & HAS_OWNER)
        packet_u64(in);
    uint32_t mode = has & HAS_MODE ? packet_u32(in) : 0;
    uint32_t mtime_s = has & HAS_TIMES ? (uint32_t)packet_u64(in) : 0; /* it follows the atime */
    for (uint32_t left = has & HAS_EXTENSIONS ? packet_u32(in) : 0; left && !in->failed; left--) {
        packet_string(in);
        packet_string(in);
    }

    *special_bits = mode & 07000;
    struct path_state state = {.type = tree_type_of_mode(mode), .mode = mode & 0777};
    if (state.type == ENTRY_DIR)
        return state;
    if (~has & (HAS_SIZE | HAS_MODE | HAS_TIMES) || size > FILE_MAX_BYTES)
        return (struct path_state){0};
    state.size = state.type == ENTRY_FILE ? size : 0;
    state.mtime_s = mtime_s;
    state.stamp = hash64((uint64_t[]){size, mtime_s, mode}, 3 * sizeof(uint64_t));
    return state;
}

bool sftp_next_name(struct cursor *names, struct sftp_name *name)
{
    if (!names->left)
        return false;
    name->text = packet_string(names);
    packet_string(names); /* a line as ls prints it */
    uint16_t unused;
    name->state = read_state(names, &unused);
    return !names->failed;
}

/* Leaves out the count, and whatever a later version of the protocol adds at the end. */
static struct cursor read_names(struct cursor *in)
{
    uint32_t count = packet_u32(in);
    struct cursor names = *in;
    struct sftp_name name;
    in->failed |= count == 0;
    for (; count && !in->failed; count--)
        in->failed = !sftp_next_name(in, &name);
    names.left -= in->left;
    return names;
}

static enum reply_type type_of_success(enum sftp_request request)
{
    switch (request) {
    case SFTP_OPEN:
    case SFTP_OPENDIR:
        return REPLY_HANDLE;
    case SFTP_READ:
        return REPLY_DATA;
    case SFTP_READDIR:
    case SFTP_REALPATH:
    case SFTP_READLINK:
        return REPLY_NAMES;
    case SFTP_LSTAT:
    case SFTP_FSTAT:
    case SFTP_STAT:
        return REPLY_ATTRIBUTES;
    default:
        return REPLY_STATUS;
    }
}

static bool decode(struct sftp_reply *reply, uint8_t type, struct cursor in)
{
    bool is_statvfs = reply->request == SFTP_EXTENDED && reply->asked_bytes;
    enum reply_type success = is_statvfs ? REPLY_EXTENDED : type_of_success(reply->request);
    if (type == REPLY_STATUS) {
        reply->status = packet_u32(&in);
        bool valid = !in.failed && (reply->status != SFTP_OK || success == REPLY_STATUS);
        reply->body = packet_string(&in); /* some servers leave it out */
        reply->body.left = reply->status ? MIN_OF(reply->body.left, WORDS_KEPT_BYTES) : 0;
        return valid;
    }
    if (type != success)
        return false;
    if (is_statvfs) {
        reply->body = in;
        return in.left == reply->asked_bytes;
    }
    if (type == REPLY_ATTRIBUTES) {
        reply->state = read_state(&in, &reply->special_bits);
        return !in.failed && reply->state.type != ENTRY_NONE;
    }
    reply->body = type == REPLY_NAMES ? read_names(&in) : packet_string(&in);
    size_t limit_bytes = type == REPLY_HANDLE             ? SFTP_HANDLE_MAX_BYTES
                         : type == REPLY_DATA             ? reply->asked_bytes
                         : reply->request == SFTP_READDIR ? SFTP_PACKET_MAX_BYTES
                                                          : ONE_NAME_MAX_BYTES;
    return !in.failed && reply->body.left <= limit_bytes;
}

int sftp_round_accept(struct sftp_round *round, size_t index, uint8_t type, struct cursor in,
                      struct error *err)
{
    struct sftp_reply reply = round->replies[index];
    if (reply.arrived || !decode(&reply, type, in))
        return error_set(err, ERR_DAMAGED, "the SFTP server's reply makes no sense");
    uint8_t *copy = arena_alloc(&round->memory, reply.body.left + 1);
    if (!copy)
        return error_set(err, ERR_NOMEM, "cannot take the SFTP server's reply");
    if (reply.body.left)
        memcpy(copy, reply.body.at, reply.body.left);
    reply.body = cursor_over(copy, reply.body.left);
    reply.arrived = true;
    round->replies[index] = reply;
    return 0;
}

int sftp_failure(const struct sftp_reply *reply, const char *action, const char *path,
                 struct error *err)
{
    if (reply->status == SFTP_MISSING || reply->status == SFTP_DENIED)
        return error_sys(err, reply->status == SFTP_MISSING ? ENOENT : EACCES, "cannot %s %s",
                         action, path);
    error_record(err, ERR_IO, 0, "cannot %s %s: the SFTP server says \"%.*s\"", action, path,
                 (int)reply->body.left, (const char *)reply->body.at);
    bool needs_room = reply->request == SFTP_WRITE || reply->request == SFTP_CLOSE ||
                      reply->request == SFTP_OPEN || reply->request == SFTP_MKDIR;
    if (needs_room && reply->status == SFTP_FAILED)
        error_hint(err, "SFTP does not tell the cause: check the free space and your quota there");
    return ERR_IO;
}
