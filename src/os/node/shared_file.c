/* The processes meet at a socket in Linux's abstract namespace, which leaves nothing on any disk
 * and needs neither /proc nor a common mount, user or process namespace. Whoever binds the name
 * makes the file. Each newcomer is sent the file and the listening socket itself, and answers on
 * that too, so the name lasts exactly as long as the file has a holder. Such a name has no
 * permissions: both ends ask the kernel who the other is. */
#include "os/node/shared_file.h"

#include "base/buf.h"
#include "os/io.h"
#include "os/node/own_path.h"
#include "os/platform.h"
#include "os/socket.h"
#include "os/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int create_part(const char *dir)
{
    int fd;
#if defined(PLATFORM_LINUX) && defined(O_TMPFILE)
    if ((fd = open(dir, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600)) >= 0)
        return fd;
#endif
    /* Kernel 3.10 and network file systems need a name for a moment. */
    struct own_path path = own_path("%s/.hpctmp.%016" PRIx64, dir, platform_random());
    if ((fd = open(path.text, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600)) >= 0)
        unlink(path.text);
    return fd;
}

bool shared_file_create(struct shared_file *file, const char *dir)
{
    file->is_open = true;
    for (int i = 0; i < SHARED_FILE_PARTS; i++)
        file->parts[i] = i && file->parts[i - 1] < 0 ? -1 : create_part(dir);
    return file->parts[SHARED_FILE_PARTS - 1] >= 0;
}

#ifdef __linux__

#define NAMES 4           /* for one key, since another user may have the first */
#define PATIENCE_MS 10000 /* with a holder that may have been stopped */

#define PARCEL_FDS (SHARED_FILE_PARTS + 1)

/* One byte that carries the listener and the parts. */
struct parcel {
    char byte;
    struct iovec slice;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(PARCEL_FDS * sizeof(int))];
};

static struct msghdr message_over(struct parcel *parcel)
{
    *parcel = (struct parcel){.slice = {&parcel->byte, 1}};
    return (struct msghdr){.msg_iov = &parcel->slice,
                           .msg_iovlen = 1,
                           .msg_control = parcel->control,
                           .msg_controllen = sizeof parcel->control};
}

static bool is_own_user(int connection)
{
    struct ucred peer;
    return !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
           peer.uid == geteuid() && peer.uid != PLATFORM_UNMAPPED_UID;
}

static void send_file(const struct shared_file *file, int connection)
{
    int fds[PARCEL_FDS] = {file->listener};
    memcpy(fds + 1, file->parts, sizeof file->parts);
    struct parcel parcel;
    struct msghdr message = message_over(&parcel);
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), fds, sizeof fds);
    (void)sendmsg(connection, &message, MSG_NOSIGNAL); /* the newcomer asks again */
}

enum meeting {
    MEETING_SETTLED, /* we have the name, or the file */
    MEETING_MISSED,  /* its holder was just coming or going */
    MEETING_FAILED,
};

/* A process that is short of descriptors gets only some. */
static enum meeting receive_file(struct shared_file *file, int connection)
{
    int fds[PARCEL_FDS];
    struct parcel parcel;
    struct msghdr message = message_over(&parcel);
    const struct cmsghdr *header =
        recvmsg(connection, &message, MSG_CMSG_CLOEXEC) == 1 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!header || header->cmsg_type != SCM_RIGHTS)
        return message.msg_flags & MSG_CTRUNC ? MEETING_FAILED : MEETING_MISSED;
    size_t count = MIN_OF((header->cmsg_len - CMSG_LEN(0)) / sizeof *fds, PARCEL_FDS);
    memcpy(fds, CMSG_DATA(header), count * sizeof *fds);
    if (count < PARCEL_FDS) {
        while (count)
            io_close(&fds[--count]);
        return MEETING_FAILED;
    }
    file->listener = fds[0];
    memcpy(file->parts, fds + 1, sizeof file->parts);
    file->is_open = true;
    return MEETING_SETTLED;
}

static void *serve(void *context)
{
    const struct shared_file *file = context;
    struct pollfd watched[] = {{file->listener, POLLIN, 0}, {file->wake[0], POLLIN, 0}};
    while (poll(watched, COUNT_OF(watched), -1) < 0 || !watched[1].revents) {
        int connection = accept4(file->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (connection < 0) /* another holder was quicker, or we have no descriptor to spare */
            platform_sleep_ms(1);
        else if (is_own_user(connection))
            send_file(file, connection);
        io_close(&connection);
    }
    return NULL;
}

static enum meeting meet(struct shared_file *file, uint64_t key, int number)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int len = snprintf(name.sun_path + 1, sizeof name.sun_path - 1,
                       "hpcstage-%lu-%016" PRIx64 "-%d", (unsigned long)geteuid(), key, number);
    socklen_t bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return MEETING_FAILED;
    if (!bind(fd, (struct sockaddr *)&name, bytes) && !listen(fd, SOMAXCONN)) {
        file->listener = fd;
        return MEETING_SETTLED;
    }
    enum meeting meeting = errno == EADDRINUSE ? MEETING_MISSED : MEETING_FAILED;
    if (meeting == MEETING_MISSED && !connect(fd, (struct sockaddr *)&name, bytes)) {
        bool answered = is_own_user(fd) && socket_wait_readable(fd, PATIENCE_MS);
        meeting = answered ? receive_file(file, fd) : MEETING_FAILED;
    }
    io_close(&fd);
    return meeting;
}

static void find_others(struct shared_file *file, uint64_t key)
{
    enum meeting meeting = MEETING_FAILED;
    for (int number = 0; number < NAMES && meeting != MEETING_SETTLED; number++) {
        uint64_t end_ms = platform_now_ms() + PATIENCE_MS;
        while ((meeting = meet(file, key, number)) == MEETING_MISSED && platform_now_ms() < end_ms)
            platform_sleep_ms(1);
    }
}

static bool start_serving(struct shared_file *file)
{
    struct error ignored;
    return file->listener >= 0 && !platform_pipe(file->wake) &&
           !thread_start(&file->server, serve, file, &ignored);
}

#else /* Elsewhere each process has its own. */

static void find_others(struct shared_file *file, uint64_t key)
{
    (void)file, (void)key;
}

static bool start_serving(struct shared_file *file)
{
    (void)file;
    return false;
}

#endif

static void close_sockets(struct shared_file *file)
{
    io_close(&file->listener);
    io_close(&file->wake[0]);
    io_close(&file->wake[1]);
}

bool shared_file_get(struct shared_file *file, uint64_t key,
                     bool (*make)(struct shared_file *file, void *context), void *context)
{
    find_others(file, key);
    if (!file->is_open && !make(file, context))
        shared_file_close(file);
    else if (!start_serving(file))
        close_sockets(file);
    return file->is_open;
}

void shared_file_close(struct shared_file *file)
{
    if (file->wake[1] >= 0 && !io_write(file->wake[1], "", 1))
        pthread_join(file->server, NULL);
    close_sockets(file);
    for (int i = 0; file->is_open && i < SHARED_FILE_PARTS; i++)
        io_close(&file->parts[i]);
    file->is_open = false;
}

void shared_file_follow_fork(struct shared_file *file)
{
    close_sockets(file);
}
