/* Sockets that close on exec. Calls that return int return -1 with errno set on failure, unless
 * they take an error. */
#pragma once

#include "base/error.h"

/* A connected pair with large buffers. Unlike a pipe, shutdown() wakes whoever waits on it. */
int socket_pair(int fds[2]);

/* Returns a connection to the Unix socket at `path`. */
int socket_connect_local(const char *path);

/* Connects to the first address of `host` that answers, with TCP_NODELAY. `family` is AF_UNSPEC
 * for any. The message of a failure is the host, the port and the cause. */
int socket_connect(const char *host, unsigned port, int family, int timeout_ms, int *out,
                   struct error *err);

/* The other end's address in numbers, as socket_connect takes it; "" if it cannot be told. */
struct socket_address {
    char text[64];
};

struct socket_address socket_peer(int fd);

/* Acknowledges at once what has arrived, where the system allows, so that a peer with Nagle's
 * algorithm need not hold back its next message. */
void socket_hasten_acks(int fd);

/* For a stream whose later bytes are somebody else's. False if it ends, or `timeout_ms` passes. */
bool socket_read_byte(int fd, int timeout_ms, void *byte);

/* These take any descriptor. The wait is false if `timeout_ms` passes first. */
bool socket_wait_readable(int fd, int timeout_ms);
int socket_set_nonblocking(int fd);
