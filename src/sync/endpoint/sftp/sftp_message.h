/* The messages of SFTP version 3, without any I/O: rounds of requests, and their replies.
 * libssh's client cannot run over the system ssh, and waits for each write. */
#pragma once

#include "base/arena.h"
#include "sync/endpoint/path_state.h"

enum {
    SFTP_PIECE_BYTES = 32768, /* of file data in one request: every server must take this much */
    SFTP_HANDLE_MAX_BYTES = 256,
    SFTP_PACKET_MAX_BYTES = 256 << 10,
};

enum sftp_request {
    SFTP_OPEN = 3,
    SFTP_CLOSE,
    SFTP_READ,
    SFTP_WRITE,
    SFTP_LSTAT,
    SFTP_FSTAT,
    SFTP_SETSTAT,
    SFTP_FSETSTAT,
    SFTP_OPENDIR,
    SFTP_READDIR,
    SFTP_REMOVE,
    SFTP_MKDIR,
    SFTP_RMDIR,
    SFTP_REALPATH,
    SFTP_STAT,
    SFTP_RENAME, /* never replaces */
    SFTP_READLINK,
    SFTP_SYMLINK,
    SFTP_EXTENDED = 200,
};

enum sftp_purpose {
    SFTP_FOR_READING = 0x01,
    SFTP_FOR_WRITING = 0x02,
    SFTP_FOR_CREATING = SFTP_FOR_WRITING | 0x08 | 0x20, /* fails if anything has the name */
};

enum sftp_status {
    SFTP_OK,
    SFTP_END, /* of a file or a folder */
    SFTP_MISSING,
    SFTP_DENIED,
    SFTP_FAILED, /* most causes have no code of their own, a full disk among them */
};

struct sftp_reply {
    uint8_t request; /* enum sftp_request */
    bool arrived;
    uint32_t asked_bytes;    /* of a read or a statvfs */
    uint32_t status;         /* SFTP_OK unless the server sent another */
    struct cursor body;      /* a handle, data, names, or the words that came with a status */
    struct path_state state; /* of a stat */
    uint16_t special_bits;   /* of its mode: setuid, setgid and sticky */
};

/* Requests that travel together. Zero-initialise it. As with a buf, one check at the end finds out
 * whether memory ran out. The nth reply belongs to the nth request. */
struct sftp_round {
    struct buf requests;
    size_t request_start;
    struct sftp_reply *replies;
    size_t count, cap;
    struct arena memory;
};

void sftp_round_clear(struct sftp_round *round);
void sftp_round_free(struct sftp_round *round);

/* Starts a request, whose fields are then appended to round->requests. */
void sftp_ask(struct sftp_round *round, enum sftp_request request);
void sftp_put_path(struct sftp_round *round, const char *dir, const char *path);
/* These also append the first field: `dir` with `path` (may be "") below it, or a handle. */
void sftp_ask_path(struct sftp_round *round, enum sftp_request request, const char *dir,
                   const char *path);
void sftp_ask_handle(struct sftp_round *round, enum sftp_request request, struct cursor handle);
/* These are whole requests. A negative `mode` is left out. */
void sftp_ask_open(struct sftp_round *round, const char *dir, const char *path,
                   enum sftp_purpose purpose, int mode);
/* OpenSSH's statvfs, whose reply has its numbers as the body. */
void sftp_ask_space(struct sftp_round *round, const char *path, size_t len);
void sftp_ask_read(struct sftp_round *round, struct cursor handle, uint64_t offset, uint32_t bytes);

/* What to set. A negative member is left alone. */
struct sftp_attributes {
    int64_t size, mode, mtime_s;
};

void sftp_put_attributes(struct sftp_round *round, struct sftp_attributes attributes);

/* Completes the requests, and numbers them from `first_id`. Returns false if memory ran out. */
bool sftp_round_seal(struct sftp_round *round, uint32_t first_id);

/* Takes the reply to the round's `index`th request: its type, and what follows its id.
 * ERR_DAMAGED if it is malformed, too long, a second one, or of a type that does not fit. */
int sftp_round_accept(struct sftp_round *round, size_t index, uint8_t type, struct cursor in,
                      struct error *err);

struct sftp_name {
    struct cursor text;
    struct path_state state; /* of type ENTRY_NONE if the server did not say enough */
};

/* Steps through a reply's names, which have been checked to be well-formed but nothing more. */
bool sftp_next_name(struct cursor *names, struct sftp_name *name);

/* Words a reply's status as the cause of `action` on `path` failing. Returns ERR_IO. */
int sftp_failure(const struct sftp_reply *reply, const char *action, const char *path,
                 struct error *err);
