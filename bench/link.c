/* A slow link: forwards packets between two new TUN devices, late and at a limited rate, so that
 * real TCP pays for its handshakes, slow start and windows.
 *
 *   link DEVICE_A DEVICE_B ROUND_TRIP_MS MBIT_PER_S
 *
 * It prints a line once the devices exist, and ends when its input does. */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include <linux/if_tun.h>

#define PACKET_BYTES 9000
#define LANE_PACKETS 16384
#define SECOND_NS 1000000000
#define BACKLOG_NS (SECOND_NS / 10) /* like a router, it drops what would wait longer */

/* One direction. Packets from `sent` up to `taken` are on their way. */
struct lane {
    int in, out;
    size_t sent, taken;
    int64_t free_at_ns; /* when the wire has carried all that it was given */
    struct packet {
        int64_t arrival_ns;
        size_t bytes;
        char data[PACKET_BYTES];
    } packets[LANE_PACKETS];
};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static int make_device(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request)) {
        perror("link: cannot make a TUN device");
        exit(1);
    }
    return fd;
}

static void take_packets(struct lane *lane, int64_t delay_ns, double byte_ns)
{
    for (;;) {
        struct packet *packet = &lane->packets[lane->taken % LANE_PACKETS];
        ssize_t bytes = read(lane->in, packet->data, sizeof packet->data);
        if (bytes <= 0)
            return;
        int64_t now = now_ns(), start = lane->free_at_ns > now ? lane->free_at_ns : now;
        if (start - now > BACKLOG_NS || lane->taken - lane->sent == LANE_PACKETS - 1)
            continue;
        lane->free_at_ns = start + (int64_t)((double)bytes * byte_ns);
        packet->arrival_ns = lane->free_at_ns + delay_ns;
        packet->bytes = (size_t)bytes;
        lane->taken++;
    }
}

/* Returns how long until the next packet is due. */
static int64_t deliver_packets(struct lane *lane)
{
    for (; lane->sent != lane->taken; lane->sent++) {
        const struct packet *packet = &lane->packets[lane->sent % LANE_PACKETS];
        int64_t wait_ns = packet->arrival_ns - now_ns();
        if (wait_ns > 0)
            return wait_ns;
        if (write(lane->out, packet->data, packet->bytes) < 0 && errno != EIO) /* EIO: not up yet */
            perror("link: lost a packet");
    }
    return SECOND_NS;
}

int main(int argc, char **argv)
{
    static struct lane lanes[2];
    if (argc != 5) {
        fputs("usage: link DEVICE_A DEVICE_B ROUND_TRIP_MS MBIT_PER_S\n", stderr);
        return 2;
    }
    int64_t delay_ns = (int64_t)(strtod(argv[3], NULL) * 1e6 / 2);
    double byte_ns = 8000 / strtod(argv[4], NULL);
    lanes[0].in = lanes[1].out = make_device(argv[1]);
    lanes[1].in = lanes[0].out = make_device(argv[2]);
    puts("ready");
    fflush(stdout);

    struct pollfd watched[] = {
        {lanes[0].in, POLLIN}, {lanes[1].in, POLLIN}, {STDIN_FILENO, POLLIN}};
    while (!watched[2].revents) {
        int64_t wait_ns = SECOND_NS;
        for (int i = 0; i < 2; i++) {
            take_packets(&lanes[i], delay_ns, byte_ns);
            int64_t due_ns = deliver_packets(&lanes[i]);
            wait_ns = due_ns < wait_ns ? due_ns : wait_ns;
        }
        ppoll(watched, 3, &(struct timespec){wait_ns / SECOND_NS, wait_ns % SECOND_NS}, NULL);
    }
    return 0;
}
