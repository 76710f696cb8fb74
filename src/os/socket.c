#include "os/socket.h"

#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* With the flag, a child that another thread starts meanwhile cannot inherit the socket. */
#ifdef PLATFORM_LINUX
#define STREAM_TYPE (SOCK_STREAM | SOCK_CLOEXEC)
#else
#define STREAM_TYPE SOCK_STREAM
#endif

/* For options that only make things faster, so that a refusal does not matter. */
static void prefer(int fd, int level, int option, int value)
{
    (void)setsockopt(fd, level, option, &value, sizeof value);
}

static int close_failed(int fd, int sys)
{
    close(fd);
    errno = sys;
    return -1;
}

static int open_socket(int family)
{
    int fd = socket(family, STREAM_TYPE, 0);
    return fd >= 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) ? close_failed(fd, errno) : fd;
}

int socket_pair(int fds[2])
{
    int pair[2];
    if (socketpair(AF_UNIX, STREAM_TYPE, 0, pair))
        return -1;
    for (int i = 0; i < 2; i++) {
        if (fcntl(pair[i], F_SETFD, FD_CLOEXEC)) {
            close_failed(pair[0], errno);
            return close_failed(pair[1], errno);
        }
        prefer(pair[i], SOL_SOCKET, SO_SNDBUF, 1 << 20);
    }
    memcpy(fds, pair, sizeof pair);
    return 0;
}

int socket_connect_local(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(address.sun_path, path, strlen(path) + 1);
    int fd = open_socket(AF_UNIX);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address))
        return close_failed(fd, errno);
    return fd;
}

static bool wait_for(int fd, short events, int timeout_ms)
{
    struct pollfd wanted = {fd, events, 0};
    int ready;
    while ((ready = poll(&wanted, 1, timeout_ms)) < 0 && errno == EINTR)
        continue;
    return ready != 0;
}

static int connect_to(const struct addrinfo *address, int timeout_ms)
{
    int fd = open_socket(address->ai_family);
    if (fd < 0)
        return -1;
    prefer(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (socket_set_nonblocking(fd) ||
        (connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS))
        return close_failed(fd, errno);
    if (!wait_for(fd, POLLOUT, timeout_ms))
        return close_failed(fd, ETIMEDOUT);
    int sys = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &sys, &(socklen_t){sizeof sys}))
        sys = errno;
    return sys ? close_failed(fd, sys) : fd;
}

int socket_connect(const char *host, unsigned port, int family, int timeout_ms, int *out,
                   struct error *err)
{
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM}, *addresses;
    int fault = getaddrinfo(host, service, &hints, &addresses);
    if (fault)
        return error_set(err, ERR_REMOTE, "cannot resolve the host name %s: %s", host,
                         fault == EAI_SYSTEM ? strerror(errno) : gai_strerror(fault));

    /* A round-robin name with every address silent must not take many times as long. */
    int count = 0, fd = -1, sys = 0;
    for (const struct addrinfo *address = addresses; address; address = address->ai_next)
        count++;
    for (const struct addrinfo *address = addresses; address && fd < 0;
         address = address->ai_next) {
        fd = connect_to(address, timeout_ms / (count < 4 ? count : 4));
        sys = errno;
    }
    freeaddrinfo(addresses);
    if (fd < 0)
        return error_set(err, ERR_REMOTE, "%s port %u: %s", host, port, strerror(sys));
    *out = fd;
    return 0;
}

struct socket_address socket_peer(int fd)
{
    struct sockaddr_storage peer;
    socklen_t bytes = sizeof peer;
    struct socket_address out;
    if (getpeername(fd, (struct sockaddr *)&peer, &bytes) ||
        getnameinfo((struct sockaddr *)&peer, bytes, out.text, sizeof out.text, NULL, 0,
                    NI_NUMERICHOST))
        out.text[0] = '\0';
    return out;
}

void socket_hasten_acks(int fd)
{
#ifdef PLATFORM_LINUX
    prefer(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
#else
    (void)fd;
#endif
}

bool socket_read_byte(int fd, int timeout_ms, void *byte)
{
    ssize_t got;
    while ((got = recv(fd, byte, 1, MSG_DONTWAIT)) < 0 && (errno == EAGAIN || errno == EINTR) &&
           wait_for(fd, POLLIN, timeout_ms))
        continue;
    return got == 1;
}

bool socket_wait_readable(int fd, int timeout_ms)
{
    return wait_for(fd, POLLIN, timeout_ms);
}

int socket_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}
