/* sftp_faults TEST: fails each step in turn of a whole sync with OpenSSH's sftp-server. No login
 * stands between the two, since one for each step would take minutes. */
#include "../rig.h"

#include "base/text.h"
#include "os/io.h"
#include "os/socket.h"
#include "ssh/link/packet.h"
#include "ssh/transport.h"
#include "sync/endpoint/sftp/sftp_message.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LARGE_BYTES (CHUNK_BYTES + 70000)
#define PIECE_STRIDE 16 /* of the reads or writes in a row, one in so many is a step */

enum fault {
    FAULT_CUT,    /* the link breaks after a request, or in the middle of a write */
    FAULT_KILL,   /* we die after sending it */
    FAULT_REFUSE, /* the server turns it down */
    FAULT_INJECT, /* tests/faults/inject.c fails one of the server's own calls */
};

static struct {
    enum fault fault;
    const char *kind; /* as inject.c names it */
    int at;           /* from 1; 0 while all is to go well */
    bool struck;
    int from_client, to_server;
    pthread_t thread;
} wire;

/* ---- Between the two ends ---- */

static void strike(struct buf *request)
{
    wire.struck = true;
    if (wire.fault == FAULT_REFUSE) {
        request->data[4] = SFTP_EXTENDED;
        memcpy(request->data + 9, "\0\0\0\1?", 5); /* after the id: a name that none has */
    } else if (request->data[4] == SFTP_WRITE) {
        request->len /= 2;
    }
    (void)io_write(wire.to_server, request->data, request->len);
    if (wire.fault == FAULT_KILL)
        kill(getpid(), SIGKILL);
    if (wire.fault == FAULT_CUT)
        shutdown(wire.to_server, SHUT_RDWR);
}

static void *pass_requests(void *context)
{
    (void)context;
    struct buf request = {0}, framed = {0};
    int steps = 0, pieces = 0;
    while (packet_read(wire.from_client, 1 << 20, &request) == PACKET_OK) {
        buf_clear(&framed);
        packet_put_string(&framed, request.data, request.len);
        pieces = request.data[0] == SFTP_READ || request.data[0] == SFTP_WRITE ? pieces + 1 : 0;
        bool is_step = wire.fault != FAULT_INJECT && (!pieces || pieces % PIECE_STRIDE == 1);
        if (is_step && ++steps == wire.at)
            strike(&framed);
        else
            (void)io_write(wire.to_server, framed.data, framed.len);
    }
    buf_free(&request);
    buf_free(&framed);
    return NULL;
}

static void arm_injector(void)
{
    char *library = text_format("%s/tests/faults/.libs/inject.so", getenv("HPC_BUILD"));
    char at[16];
    snprintf(at, sizeof at, "%d", wire.at);
    assert_false(!library || setenv("LD_PRELOAD", library, 1) || setenv("FAULT_AT", at, 1) ||
                 setenv("FAULT_PROGRAM", "sftp-server", 1) || setenv("FAULT_KIND", wire.kind, 1) ||
                 setenv("FAULT_NOTE", "struck", 1));
    free(library);
}

__typeof__(transport_open_sftp) __real_transport_open_sftp, __wrap_transport_open_sftp;
__typeof__(stream_close) __real_stream_close, __wrap_stream_close;

int __wrap_transport_open_sftp(struct transport *transport, const void *greeting,
                               size_t greeting_bytes, struct stream *out, struct error *err)
{
    if (wire.at && wire.fault == FAULT_INJECT)
        arm_injector();
    assert_int_equal(__real_transport_open_sftp(transport, greeting, greeting_bytes, out, err), 0);
    unsetenv("LD_PRELOAD");
    int ends[2];
    assert_int_equal(socket_pair(ends), 0);
    wire.to_server = out->write_fd;
    wire.from_client = ends[0];
    out->write_fd = ends[1];
    assert_int_equal(pthread_create(&wire.thread, NULL, pass_requests, NULL), 0);
    return 0;
}

void __wrap_stream_close(struct stream *stream)
{
    close(stream->write_fd);
    pthread_join(wire.thread, NULL);
    close(wire.from_client);
    stream->write_fd = wire.to_server;
    __real_stream_close(stream);
}

/* ---- The trees ---- */

/* Each file's contents are noise from one of these seeds. */
enum version {
    ABSENT,
    SYNCED,
    EDITED,  /* at the source, since the last sync */
    PRECIOUS /* at the destination: --force may only move it to the trash */
};

static const struct {
    const char *path;
    size_t bytes;
    enum version synced, source, destination;
} files[] = {
    {"new/file", 100, ABSENT, EDITED, ABSENT},      {"changed", 40000, SYNCED, EDITED, SYNCED},
    {"forced", 100, SYNCED, EDITED, PRECIOUS},      {"gone", 100, SYNCED, ABSENT, SYNCED},
    {"large", LARGE_BYTES, ABSENT, EDITED, ABSENT},
};

static const char *const roots[] = {[SIDE_NEAR] = "near", [SIDE_FAR] = "far"};

static void set_version(enum side side, size_t file, enum version version)
{
    char path[64];
    snprintf(path, sizeof path, "%s/%s", roots[side], files[file].path);
    if (version)
        write_noise(path, 8 * file + version, files[file].bytes);
    else
        unlink(path);
}

static bool has_version(const char *root, size_t file, enum version version)
{
    static uint8_t wanted[LARGE_BYTES];
    char path[PATH_MAX];
    struct buf found = {0};
    struct error err;
    snprintf(path, sizeof path, "%s/%s", root, files[file].path);
    bool has = !version;
    if (!io_read_file(AT_FDCWD, path, 2 * LARGE_BYTES, &found, &err)) {
        random_fill(&(uint64_t){8 * file + version}, wanted, files[file].bytes);
        has = version && found.len == files[file].bytes && !memcmp(found.data, wanted, found.len);
    }
    buf_free(&found);
    return has;
}

static void prepare(struct rig *rig, enum side to)
{
    enum side from = side_other(to);
    shell(NULL, "rm -rf near far hpcsync struck && mkdir near far");
    for (size_t i = 0; i < COUNT_OF(files); i++)
        set_version(from, i, files[i].synced);
    assert_int_equal(rig_sync(rig, to), 0);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        set_version(from, i, files[i].source);
        if (files[i].destination != files[i].synced)
            set_version(to, i, files[i].destination);
    }
    assert_int_equal(symlink("changed", from == SIDE_NEAR ? "near/link" : "far/link"), 0);
    assert_false(utimensat(AT_FDCWD, from == SIDE_NEAR ? "near/link" : "far/link",
                           (struct timespec[]){{1}, {1}}, AT_SYMLINK_NOFOLLOW));
}

static void assert_old_or_new(enum side to, bool all_new)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_true(has_version(roots[side_other(to)], i, files[i].source));
        if (!has_version(roots[to], i, files[i].source) &&
            (all_new || !has_version(roots[to], i, files[i].destination)))
            fail_msg("%s is wrong after step %d", files[i].path, wire.at);
    }
}

/* What was replaced by force or removed is in the trash, and nothing else is left over. */
static void assert_converged(enum side to)
{
    struct buf paths = {0};
    shell(&paths, "find near far -name '" TREE_TEMP_PREFIX "*' -o -path '*/" SELECTION_TRASH_NAME
                  "/*' -type d -prune");
    assert_non_null(buf_text(&paths));
    if (strstr(buf_text(&paths), TREE_TEMP_PREFIX))
        fail_msg("there is litter among %s", buf_text(&paths));
    bool saved[COUNT_OF(files)] = {0};
    for (char *rest = buf_text(&paths), *folder; (folder = text_next_line(&rest));) {
        for (size_t i = 0; i < COUNT_OF(files); i++)
            saved[i] |= has_version(folder, i, files[i].destination);
    }
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_true(saved[i] || (files[i].source && files[i].destination != PRECIOUS));
    char target[16] = "";
    assert_true(readlink(to == SIDE_FAR ? "far/link" : "near/link", target, sizeof target - 1) > 0);
    assert_string_equal(target, "changed");
    assert_old_or_new(to, true);
    buf_free(&paths);
}

/* ---- The sweeps ---- */

static bool went_well(struct rig *rig, enum side to)
{
    return !rig_sync(rig, to) && !*rig->failures && !rig->actions[ACTION_CONFLICT];
}

static void sweep(enum side to, enum fault fault, const char *kind)
{
    struct rig rig = {.force = true, .delete_all = true};
    int at = 1;
    for (;; at++) {
        prepare(&rig, to);
        wire = (__typeof__(wire)){fault, kind, at};
        bool well = fault == FAULT_KILL ? !rig_sync_killed(&rig, to, INT_MAX) : went_well(&rig, to);
        bool struck = wire.struck || path_exists("struck") || (fault == FAULT_KILL && !well);
        assert_true(well || struck);
        assert_old_or_new(to, well);
        wire.at = 0;
        if (!went_well(&rig, to))
            fail_msg("after step %d: %s%s", at, rig.err.message, rig.failures);
        assert_converged(to);
        if (!struck)
            break;
    }
    print_message("%d steps\n", at);
    assert_true(at > 10);
}

static void cut(void **state)
{
    (void)state;
    sweep(SIDE_FAR, FAULT_CUT, NULL);
    sweep(SIDE_NEAR, FAULT_CUT, NULL);
}

static void killed(void **state)
{
    (void)state;
    sweep(SIDE_FAR, FAULT_KILL, NULL);
    sweep(SIDE_NEAR, FAULT_KILL, NULL);
}

static void refused(void **state)
{
    (void)state;
    sweep(SIDE_FAR, FAULT_REFUSE, NULL);
    sweep(SIDE_NEAR, FAULT_REFUSE, NULL);
}

static void injected(void **state)
{
    (void)state;
    sweep(SIDE_FAR, FAULT_INJECT, "ENOSPC");
    sweep(SIDE_FAR, FAULT_INJECT, "short");
    sweep(SIDE_FAR, FAULT_INJECT, "kill");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        route_test(cut, sftp),
        route_test(killed, sftp),
        route_test(refused, sftp),
        route_test(injected, sftp),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
