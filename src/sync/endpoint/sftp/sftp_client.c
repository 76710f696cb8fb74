#include "sync/endpoint/sftp/sftp_client.h"

#include "os/io.h"
#include "os/socket.h"
#include "os/thread.h"
#include "ssh/link/packet.h"

#include <stdlib.h>
#include <string.h>

enum {
    TYPE_INIT = 1,
    TYPE_VERSION = 2,
    SPOKEN_VERSION = 3,
    NOISE_MAX_BYTES = 1 << 20,
};

/* A round that is waiting for replies. */
struct flight {
    struct sftp_round *round;
    uint32_t first_id;
    size_t missing;
    struct flight *next;
};

struct sftp_client {
    struct stream stream;
    struct meter *meter;
    struct sftp_features features;
    pthread_t reader; /* always reading, so that a long round cannot block both directions */
    bool has_reader;
    atomic_bool closing;

    pthread_mutex_t send_lock; /* keeps each round's bytes together */
    pthread_mutex_t lock;      /* guards the rest, and the replies of rounds in flight */
    pthread_cond_t landed;
    struct flight *flights;
    uint32_t next_id;
    struct error failure; /* its code is 0 while the session works */
};

static int deliver(struct sftp_client *client, struct cursor in, struct error *err)
{
    uint8_t type = cursor_u8(&in);
    uint32_t id = packet_u32(&in);
    pthread_mutex_lock(&client->lock);
    struct flight *flight = client->flights;
    while (flight && id - flight->first_id >= flight->round->count)
        flight = flight->next;
    int rc = flight && !in.failed
                 ? sftp_round_accept(flight->round, id - flight->first_id, type, in, err)
                 : error_set(err, ERR_DAMAGED, "the SFTP server answers what nobody asked");
    if (!rc && --flight->missing == 0)
        pthread_cond_broadcast(&client->landed);
    pthread_mutex_unlock(&client->lock);
    return rc;
}

static int receive(struct sftp_client *client, struct buf *packet, struct error *err)
{
    switch (packet_read(client->stream.read_fd, SFTP_PACKET_MAX_BYTES, packet)) {
    case PACKET_OK:
        meter_received(client->meter, packet->len + 4);
        return deliver(client, cursor_over(packet->data, packet->len), err);
    case PACKET_TOO_LONG:
        return error_set(err, ERR_DAMAGED, "the SFTP server's reply is longer than %d bytes",
                         SFTP_PACKET_MAX_BYTES);
    case PACKET_NO_MEMORY:
        return error_set(err, ERR_NOMEM, "cannot take the SFTP server's reply");
    default:
        return client->closing ? error_set(err, ERR_CANCELLED, "the SFTP session is over")
                               : stream_failure(&client->stream, err);
    }
}

static void *read_replies(void *context)
{
    struct sftp_client *client = context;
    struct buf packet = {0};
    struct error err;
    while (!receive(client, &packet, &err))
        continue;
    buf_free(&packet);
    stream_abort(&client->stream);
    pthread_mutex_lock(&client->lock);
    client->failure = err;
    pthread_cond_broadcast(&client->landed);
    pthread_mutex_unlock(&client->lock);
    return NULL;
}

int sftp_client_exchange(struct sftp_client *client, struct sftp_round *round, struct error *err)
{
    pthread_mutex_lock(&client->lock);
    struct flight flight = {round, client->next_id, round->count, client->flights};
    client->next_id += round->count;
    bool sealed = sftp_round_seal(round, flight.first_id);
    if (sealed)
        client->flights = &flight;
    pthread_mutex_unlock(&client->lock);
    if (!sealed)
        return error_set(err, ERR_NOMEM, "cannot ask the SFTP server");

    pthread_mutex_lock(&client->send_lock);
    if (meter_write(client->meter, client->stream.write_fd, &round->requests))
        stream_abort(&client->stream); /* so that the reader ends too, and words the failure */
    pthread_mutex_unlock(&client->send_lock);
    pthread_mutex_lock(&client->lock);
    while (flight.missing && !client->failure.code)
        pthread_cond_wait(&client->landed, &client->lock);
    struct flight **link = &client->flights;
    while (*link != &flight)
        link = &(*link)->next;
    *link = flight.next;
    if (flight.missing)
        *err = client->failure;
    pthread_mutex_unlock(&client->lock);
    return flight.missing ? err->code : 0;
}

/* A shell's start-up files may print before the server starts, so look for what can only be the
 * head of its first packet. Returns how many bytes of that are left, or -1. */
static long skip_to_version(int fd)
{
    uint8_t head[9];
    memset(head, 0xff, sizeof head);
    for (size_t seen = 0; seen < NOISE_MAX_BYTES; seen++) {
        memmove(head, head + 1, sizeof head - 1);
        if (!socket_read_byte(fd, TRANSPORT_START_TIMEOUT_MS, &head[sizeof head - 1]))
            break;
        struct cursor in = cursor_over(head, sizeof head);
        uint32_t bytes = packet_u32(&in);
        if (bytes >= 5 && bytes <= SFTP_PACKET_MAX_BYTES && cursor_u8(&in) == TYPE_VERSION &&
            packet_u32(&in) == SPOKEN_VERSION)
            return bytes - 5;
    }
    return -1;
}

static bool ends_with(struct cursor text, const char *suffix)
{
    size_t len = strlen(suffix);
    return text.left >= len && !memcmp(text.at + text.left - len, suffix, len);
}

static int read_version(struct sftp_client *client, struct error *err)
{
    long bytes = skip_to_version(client->stream.read_fd);
    uint8_t *extensions = bytes < 0 ? NULL : malloc(bytes + 1);
    int rc = 0;
    if (bytes >= 0 && !extensions)
        return error_set(err, ERR_NOMEM, "cannot start SFTP");
    if (bytes < 0 || io_read(client->stream.read_fd, extensions, bytes) != bytes) {
        stream_failure(&client->stream, err);
        error_prefix(err, "cannot start SFTP");
        rc = error_hint(err, "check that `sftp` works with that host");
    }
    for (struct cursor in = cursor_over(extensions, rc ? 0 : bytes); in.left && !in.failed;) {
        struct cursor name = packet_string(&in);
        packet_string(&in); /* its version */
        client->features.posix_rename |= ends_with(name, SFTP_POSIX_RENAME);
        client->features.hard_links |= ends_with(name, SFTP_HARD_LINK);
        client->features.symlinks |= ends_with(name, "@openssh.com");
    }
    free(extensions);
    return rc;
}

int sftp_client_open(struct transport *transport, struct meter *meter, struct sftp_client **out,
                     struct error *err)
{
    static const uint8_t init[] = {0, 0, 0, 5, TYPE_INIT, 0, 0, 0, SPOKEN_VERSION};
    struct sftp_client *client = malloc(sizeof *client);
    if (!client)
        return error_set(err, ERR_NOMEM, "cannot start SFTP");
    *client = (struct sftp_client){
        .meter = meter,
        .send_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .landed = PTHREAD_COND_INITIALIZER,
    };
    int rc = transport_open_sftp(transport, init, sizeof init, &client->stream, err);
    if (rc) {
        free(client);
        return rc;
    }
    rc = read_version(client, err);
    if (!rc)
        rc = thread_start(&client->reader, read_replies, client, err);
    client->has_reader = !rc;
    if (rc)
        sftp_client_close(client);
    else
        *out = client;
    return rc;
}

void sftp_client_close(struct sftp_client *client)
{
    if (!client)
        return;
    client->closing = true;
    stream_abort(&client->stream);
    if (client->has_reader)
        pthread_join(client->reader, NULL);
    stream_close(&client->stream);
    pthread_cond_destroy(&client->landed);
    pthread_mutex_destroy(&client->lock);
    pthread_mutex_destroy(&client->send_lock);
    free(client);
}

struct sftp_features sftp_client_features(const struct sftp_client *client)
{
    return client->features;
}
