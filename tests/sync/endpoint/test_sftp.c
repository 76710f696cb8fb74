/* The SFTP endpoint against OpenSSH's sftp-server. A thread between the two can alter its replies,
 * to play a server that is limited, broken or hostile. */
#include "../../support/support.h"

#include "os/io.h"
#include "os/process.h"
#include "os/socket.h"
#include "ssh/link/packet.h"
#include "ssh/transport.h"
#include "sync/endpoint/endpoint.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    REPLY_VERSION = 2,
    REPLY_STATUS = 101,
    REPLY_DATA = 103,
    REPLY_NAMES = 104,
    HEAD_BYTES = 5, /* a reply's type and id */
};

/* ---- Allocations ---- */

static atomic_long allocations_left; /* the one that takes this to 0 fails */
static _Thread_local bool is_servers_thread;

static bool allocation_fails(void)
{
    return !is_servers_thread && allocations_left > 0 && --allocations_left == 0;
}

__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;

void *__wrap_malloc(size_t bytes)
{
    return allocation_fails() ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return allocation_fails() ? NULL : __real_calloc(count, bytes);
}

void *__wrap_realloc(void *old, size_t bytes)
{
    return allocation_fails() ? NULL : __real_realloc(old, bytes);
}

/* ---- The transport ---- */

struct transport {
    void (*alter)(struct transport *self, struct buf *reply); /* may be NULL */
    const char *_Atomic name;
    bool unprivileged;
    uint64_t seed;
    atomic_size_t replies, victim;
};

struct tamperer {
    struct transport *transport;
    pid_t server;
    int from_server, to_client;
    pthread_t thread;
};

static void *pass_replies(void *context)
{
    struct tamperer *state = context;
    struct buf reply = {0}, framed = {0};
    is_servers_thread = true;
    while (packet_read(state->from_server, 1 << 20, &reply) == PACKET_OK) {
        if (state->transport->alter)
            state->transport->alter(state->transport, &reply);
        state->transport->replies++;
        buf_clear(&framed);
        packet_put_string(&framed, reply.data, reply.len);
        if (io_write(state->to_client, framed.data, framed.len))
            break;
    }
    close(state->from_server);
    close(state->to_client);
    buf_free(&reply);
    buf_free(&framed);
    return NULL;
}

static const char *find_server(void)
{
    static const char *const places[] = {"/usr/lib/openssh/sftp-server",
                                         "/usr/libexec/openssh/sftp-server",
                                         "/usr/libexec/sftp-server", "/usr/lib/ssh/sftp-server"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!access(places[i], X_OK))
            return places[i];
    }
    return NULL;
}

int transport_open_sftp(struct transport *transport, const void *greeting, size_t greeting_bytes,
                        struct stream *out, struct error *err)
{
    int requests[2], replies[2], altered[2];
    struct tamperer *state = malloc(sizeof *state);
    assert_non_null(state);
    assert_false(socket_pair(requests) || socket_pair(replies) || socket_pair(altered));
    *state = (struct tamperer){transport, 0, replies[0], altered[1]};
    const char *argv[] = {
        "setpriv", "--inh-caps=-all", "--bounding-set=-all", find_server(), "-u", "027", NULL};
    struct process_spec spec = {transport->unprivileged && !geteuid() ? argv : argv + 3,
                                .stdio = {requests[1], replies[1], PROCESS_NULL}};
    assert_int_equal(process_start(&spec, &state->server, err), 0);
    close(requests[1]);
    close(replies[1]);
    assert_int_equal(pthread_create(&state->thread, NULL, pass_replies, state), 0);
    *out = (struct stream){altered[0], requests[0], (struct stream_state *)state};
    return io_write(out->write_fd, greeting, greeting_bytes);
}

void stream_abort(struct stream *stream)
{
    shutdown(stream->read_fd, SHUT_RDWR);
    shutdown(stream->write_fd, SHUT_RDWR);
}

int stream_failure(struct stream *stream, struct error *err)
{
    (void)stream;
    return error_set(err, ERR_REMOTE, "the server ended");
}

void stream_close(struct stream *stream)
{
    close(stream->read_fd);
    close(stream->write_fd);
    struct tamperer *state = (struct tamperer *)stream->state;
    pthread_join(state->thread, NULL);
    process_wait(state->server);
    free(state);
}

/* ---- Helpers ---- */

static struct endpoint *connect_to(struct transport *transport, const char *named)
{
    if (!find_server())
        skip();
    struct endpoint *far;
    struct error err;
    assert_ok(sftp_endpoint_new(transport, NULL, &far, &err));
    struct endpoint_root root = {"~/top/root/", &named, named != NULL, .resume_key = 7};
    assert_ok(far->methods->open(far, &root, &err));
    return far;
}

/* Returns the code of the op's error, or 0. Its result goes to `result`, unless that is NULL. */
static int perform(struct endpoint *far, struct op *op, struct buf *result)
{
    struct batch batch = {0};
    struct error err;
    *batch_add(&batch, op->kind, op->path, 0) = *op;
    assert_ok(far->methods->execute(far, &batch, &err));
    op->seen = batch.ops[0].seen;
    if (result)
        buf_put(result, batch.ops[0].result.data, batch.ops[0].result.len);
    int code = batch.ops[0].error ? batch.ops[0].error->code : 0;
    batch_free(&batch);
    return code;
}

static struct path_state look(struct endpoint *far, const char *path)
{
    struct op op = {OP_STAT, path};
    assert_int_equal(perform(far, &op, NULL), 0);
    return op.seen;
}

static struct op put(const char *path, const char *text, struct path_state expected)
{
    return (struct op){OP_PUT, path, .expected = expected,
                       .wanted = {.type = ENTRY_FILE, .mode = 0777, .mtime_s = 1000000000},
                       .data = {(const uint8_t *)text, strlen(text)}};
}

#define PERFORM(far, ...) perform(far, (struct op[]){__VA_ARGS__}, NULL)
#define NOTHING ((struct path_state){0})

static void assert_no_hidden_files(void)
{
    shell(NULL, "! find . -name '.hpctmp.*' | grep .");
}

static void describe(const struct listing *listing, struct buf *out)
{
    for (size_t i = 0; i < listing->count; i++) {
        const struct path_state *state = &listing->entries[i].state;
        buf_printf(out, "%s %d %o %llu %lld\n", listing->entries[i].path, state->type, state->mode,
                   (unsigned long long)state->size, (long long)state->mtime_s);
    }
    for (int kind = 0; kind < NOTE_KINDS; kind++) {
        size_t sum = 0;
        for (size_t i = 0; i < listing->note_count; i++)
            sum += (int)listing->notes[i].kind == kind ? strlen(listing->notes[i].path) : 0;
        buf_printf(out, "notes of kind %d: %zu\n", kind, sum);
    }
}

/* ---- A sound server ---- */

static void assert_scans_agree(const char *named)
{
    struct endpoint *ends[2] = {connect_to(&(struct transport){0}, named)};
    struct selection *selection;
    struct error err;
    assert_ok(local_endpoint_new(2, NULL, &ends[1], &err));
    assert_ok(ends[1]->methods->open(ends[1], &(struct endpoint_root){ends[0]->root}, &err));
    assert_ok(selection_new(ends[0]->root, SELECTION_PROJECT, NULL, &selection, &err));
    if (named)
        assert_ok(selection_name(selection, named, &err));

    struct buf texts[2] = {0};
    for (int i = 0; i < 2; i++) {
        struct listing listing = {0};
        assert_ok(ends[i]->methods->scan(ends[i], selection, NULL, &listing, &err));
        describe(&listing, &texts[i]);
        listing_free(&listing);
        ends[i]->methods->free(ends[i]);
    }
    assert_string_equal(buf_text(&texts[0]), buf_text(&texts[1]));
    buf_free(&texts[0]);
    buf_free(&texts[1]);
    selection_free(selection);
}

static void a_scan_agrees_with_the_local_walker(void **state)
{
    (void)state;
    write_text("top/root/.gitignore", "/build/\n*.o\n");
    write_text("top/root/build/deep/x", "x");
    write_text("top/root/src/.gitignore", "secret\n");
    write_text("top/root/src/secret", "x");
    write_text("top/root/src/new\nline \xff", "x");
    write_text("top/root/src/.hpctmp.0123456789abcdef", "litter");
    write_text("top/root/src/.hpctmp.part.0123456789abcdef", "recent");
    write_text("top/root/.hpctrash/2001-01-01T000000Z-000000/x", "expired");
    write_text("top/root/.hpctrash/2999-01-01T000000Z-000000/x", "kept");
    write_text("top/scratch/results/x", "x");
    shell(NULL, "cd top/root && ln -s ../scratch data && mkfifo pipe && mkdir flat && cd flat && "
                "seq 1500 | xargs touch && seq -f 'd%%g/e' 300 | xargs mkdir -p");
    assert_scans_agree(NULL);
    assert_scans_agree("data/results");
    assert_scans_agree("build/deep/missing");
}

static void offer_no_extensions(struct transport *self, struct buf *reply)
{
    (void)self;
    if (reply->data[0] == REPLY_VERSION)
        reply->len = HEAD_BYTES;
}

static void check_guards(struct transport *transport)
{
    struct endpoint *far = connect_to(transport, NULL);
    assert_false(far->root_exists);
    assert_int_equal(PERFORM(far, put("a/b/file", "one", NOTHING)), 0);
    shell(NULL, "[ \"$(stat -c '%%a %%Y' top/root/a/b/file)\" = '750 1000000000' ]");

    struct path_state one = look(far, "a/b/file");
    assert_int_equal(PERFORM(far, put("a/b/file", "other", NOTHING)), ERR_CONFLICT);
    assert_int_equal(PERFORM(far, put("a/b/file", "second", one)), 0);
    assert_int_equal(PERFORM(far, put("a/b/file", "other", one)), ERR_CONFLICT);
    assert_int_equal(PERFORM(far, {OP_REMOVE, "a/b/file", .expected = one}), ERR_CONFLICT);
    assert_int_equal(PERFORM(far, {OP_RESTAMP, "a/b/file", .expected = one}), ERR_CONFLICT);
    assert_int_equal(PERFORM(far, put("a/b", "other", look(far, "a/b"))), ERR_CONFLICT);

    struct op forced = put("a/b/file", "the third", look(far, "a/b/file"));
    forced.backup = "trash/1/file";
    assert_int_equal(perform(far, &forced, NULL), 0);
    assert_int_equal(PERFORM(far, {OP_REMOVE, "a/b/file", "trash/2/file", .expected = forced.seen}),
                     0);
    assert_file_holds("top/root/trash/1/file", "second");
    assert_file_holds("top/root/trash/2/file", "the third");
    assert_int_equal(PERFORM(far, {OP_PURGE, "trash"}), 0);
    assert_false(path_exists("top/root/trash") || path_exists("top/root/a/b/file"));
    assert_no_hidden_files();
    far->methods->free(far);
}

static void changes_are_guarded_and_backed_up(void **state)
{
    (void)state;
    check_guards(&(struct transport){0});
}

static void the_same_without_posix_rename(void **state)
{
    (void)state;
    check_guards(&(struct transport){offer_no_extensions});
}

static void no_op_goes_through_a_link_unless_it_is_named(void **state)
{
    (void)state;
    write_text("top/outside/file", "safe");
    shell(NULL, "mkdir -p top/root/litter && cd top/root && ln -s ../outside data && "
                "ln -s ../outside/file link && ln -s ../../outside litter/link && mkfifo pipe");
    struct transport transport = {0};
    struct endpoint *far = connect_to(&transport, NULL);
    for (enum op_kind kind = OP_STAT; kind <= OP_DISCARD; kind++) {
        assert_int_equal(PERFORM(far, {kind, "data/file"}), ERR_REFUSED);
        assert_int_equal(PERFORM(far, {kind, "data/new/file"}), ERR_REFUSED);
        assert_int_equal(PERFORM(far, {kind, "../outside/file"}), ERR_REFUSED);
    }
    assert_int_equal(PERFORM(far, {OP_READ, "link", .length = 4}), ERR_REFUSED);
    assert_int_equal(PERFORM(far, {OP_READ, "pipe", .length = 4}), ERR_REFUSED);
    assert_int_equal(PERFORM(far, {OP_RESTAMP, "link", .expected = look(far, "link")}),
                     ERR_CONFLICT);
    assert_int_equal(PERFORM(far, {OP_REMOVE, "link", "data/link", .expected = look(far, "link")}),
                     ERR_REFUSED);
    assert_int_equal(PERFORM(far, {OP_PURGE, "litter"}), 0);
    shell(NULL, "[ \"$(ls -A top/outside)\" = file ]");
    assert_file_holds("top/outside/file", "safe");
    far->methods->free(far);

    far = connect_to(&transport, "data");
    assert_int_equal(look(far, "data").type, ENTRY_DIR);
    assert_int_equal(PERFORM(far, put("data/new", "named", NOTHING)), 0);
    assert_file_holds("top/outside/new", "named");
    far->methods->free(far);
}

static void a_partial_file_gets_its_name_only_when_whole(void **state)
{
    (void)state;
    struct transport transport = {0};
    struct endpoint *far = connect_to(&transport, NULL);
    struct op write = {OP_WRITE, "big", .data = {(const uint8_t *)"abcd", 4}};
    struct op commit = {OP_COMMIT, "big", .wanted = {6, .mode = 0666, .type = ENTRY_FILE}};
    assert_int_equal(perform(far, &write, NULL), ERR_IO);
    assert_int_equal(PERFORM(far, {OP_BEGIN, "big"}), 0);
    assert_int_equal(perform(far, &write, NULL), 0);
    assert_int_equal(perform(far, &commit, NULL), ERR_DAMAGED);
    assert_false(path_exists("top/root/big"));

    struct op begin = {OP_BEGIN, "big"};
    assert_int_equal(perform(far, &begin, NULL), 0);
    assert_int_equal(begin.seen.size, 4);
    write.offset = 4;
    assert_int_equal(perform(far, &write, NULL), 0);
    assert_int_equal(perform(far, &commit, NULL), 0);
    assert_file_holds("top/root/big", "abcdab");
    assert_int_equal(look(far, "big").mode, 0640);
    assert_int_equal(look(far, "big").stamp, commit.seen.stamp);
    assert_no_hidden_files();
    far->methods->free(far);
}

/* The server says nothing of the names in it, which a pull would take for removed. */
static void a_folder_that_cannot_be_entered_is_a_fault(void **state)
{
    (void)state;
    write_text("top/root/results/file", "x");
    assert_int_equal(chmod("top/root/results", 0444), 0);
    struct transport transport = {.unprivileged = true};
    struct endpoint *far = connect_to(&transport, NULL);
    struct listing listing = {0};
    struct error err;
    assert_ok(far->methods->scan(far, NULL, NULL, &listing, &err));
    assert_int_equal(chmod("top/root/results", 0755), 0);
    assert_int_equal(listing.note_count, 1);
    assert_contains(listing.notes[0].message, "cannot list results: Permission denied");
    listing_free(&listing);
    far->methods->free(far);
}

/* ---- Other servers ---- */

static void shorten_data(struct transport *self, struct buf *reply)
{
    (void)self;
    enum {
        MOST_BYTES = 5000
    };
    if (reply->data[0] != REPLY_DATA || reply->len < HEAD_BYTES + 4 + MOST_BYTES)
        return;
    reply->len = HEAD_BYTES;
    packet_put_u32(reply, MOST_BYTES);
    reply->len += MOST_BYTES;
}

static void short_reads_are_made_up_for(void **state)
{
    (void)state;
    static uint8_t data[200000];
    random_fill(&(uint64_t){1}, data, sizeof data);
    write_bytes("top/root/file", data, sizeof data);
    struct transport transport = {shorten_data};
    struct endpoint *far = connect_to(&transport, NULL);
    struct buf result = {0};
    assert_int_equal(
        perform(far, &(struct op){OP_READ, "file", .offset = 10, .length = 1 << 20}, &result), 0);
    assert_int_equal(result.len, sizeof data - 10);
    assert_memory_equal(result.data, data + 10, result.len);
    buf_free(&result);
    far->methods->free(far);
}

static void lengthen_data(struct transport *self, struct buf *reply)
{
    (void)self;
    if (reply->data[0] == REPLY_DATA) {
        reply->len = HEAD_BYTES;
        packet_put_string(reply, "more", 4);
    }
}

static void more_than_was_asked_for_is_refused(void **state)
{
    (void)state;
    write_text("top/root/file", "abc");
    struct transport transport = {lengthen_data};
    struct endpoint *far = connect_to(&transport, NULL);
    struct batch batch = {0};
    struct error err;
    batch_add(&batch, OP_READ, "file", 0)->length = 3;
    assert_int_equal(far->methods->execute(far, &batch, &err), ERR_DAMAGED);
    batch_free(&batch);
    far->methods->free(far);
}

/* The deepest folder never ends. It lists only ".", which takes no room but counts as its path. */
static void list_without_end(struct transport *self, struct buf *reply)
{
    if (reply->data[0] == REPLY_NAMES && memmem(reply->data, reply->len, "bottom", 6))
        self->name = ".";
    struct cursor status = cursor_over(reply->data + HEAD_BYTES, reply->len - HEAD_BYTES);
    if (!self->name || reply->data[0] != REPLY_STATUS || packet_u32(&status) != 1)
        return;
    reply->data[0] = REPLY_NAMES;
    reply->len = HEAD_BYTES;
    packet_put_u32(reply, 10000);
    for (int i = 0; i < 10000; i++)
        buf_put(reply, "\0\0\0\1.\0\0\0\0\0\0\0\0", 13);
}

static void an_endless_listing_is_refused(void **state)
{
    (void)state;
    shell(NULL, "d=top/root$(printf '/%%0250d' $(seq 14)) && mkdir -p $d && touch $d/bottom");
    struct transport transport = {list_without_end};
    struct endpoint *far = connect_to(&transport, NULL);
    struct listing listing = {0};
    struct error err;
    assert_int_equal(far->methods->scan(far, NULL, NULL, &listing, &err), ERR_REFUSED);
    listing_free(&listing);
    far->methods->free(far);
}

static void list_one_name(struct transport *self, struct buf *reply)
{
    if (reply->data[0] != REPLY_NAMES || !self->name)
        return;
    reply->len = HEAD_BYTES;
    packet_put_u32(reply, 1);
    packet_put_string(reply, self->name, strlen(self->name));
    packet_put_string(reply, "", 0);
    packet_put_u32(reply, 0);
}

static void impossible_names_are_refused(void **state)
{
    (void)state;
    static char too_long[300], too_much[300000];
    memset(too_long, 'x', sizeof too_long - 1);
    memset(too_much, 'x', sizeof too_much - 1);
    const char *names[] = {"../escape", "/etc/passwd", "a/b", "", too_long, too_much};
    write_text("top/root/file", "x");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct transport transport = {list_one_name};
        struct endpoint *far = connect_to(&transport, NULL);
        transport.name = names[i];
        struct listing listing = {0};
        struct error err;
        assert_int_equal(far->methods->scan(far, NULL, NULL, &listing, &err), ERR_DAMAGED);
        listing_free(&listing);
        far->methods->free(far);
    }
}

static void an_impossible_home_is_refused(void **state)
{
    (void)state;
    static char too_long[4097];
    memset(too_long, '/', sizeof too_long - 1);
    const char *homes[] = {"", "relative", too_long};
    for (size_t i = 0; find_server() && i < COUNT_OF(homes); i++) {
        struct transport transport = {list_one_name, homes[i]};
        struct endpoint *far;
        struct error err;
        assert_ok(sftp_endpoint_new(&transport, NULL, &far, &err));
        assert_int_equal(far->methods->open(far, &(struct endpoint_root){"~"}, &err), ERR_DAMAGED);
        far->methods->free(far);
    }
}

static void damage_one_reply(struct transport *self, struct buf *reply)
{
    if (self->replies != self->victim)
        return;
    size_t at = random_below(&self->seed, MIN_OF(reply->len, 60));
    if (random_below(&self->seed, 3))
        reply->data[at] ^= 1 << random_below(&self->seed, 8);
    else
        reply->len = at;
}

static int scan_read_and_write(struct endpoint *far, long failing_allocation, struct error *err)
{
    struct listing listing = {0};
    struct batch batch = {0};
    *batch_add(&batch, OP_PUT, "", 0) = put("new/file", "whole", NOTHING);
    batch_add(&batch, OP_READ, "dir/file", 0)->length = 2;
    batch_add(&batch, OP_READ, "link", 0)->expected.type = ENTRY_SYMLINK;
    allocations_left = failing_allocation;
    int rc = far->methods->open(far, &(struct endpoint_root){"top/root"}, err);
    if (!rc)
        rc = far->methods->scan(far, NULL, NULL, &listing, err);
    if (!rc)
        rc = far->methods->execute(far, &batch, err);
    assert_true(batch.ops[1].result.len <= 2);
    for (size_t i = 0; !rc && i < batch.count; i++)
        rc = batch.ops[i].error ? batch.ops[i].error->code : 0;
    listing_free(&listing);
    batch_free(&batch);
    return rc;
}

/* Under the sanitizers, this is also a check on the parser. */
static void no_damaged_reply_hangs_us_or_tears_a_file(void **state)
{
    (void)state;
    write_text("top/root/dir/file", "contents");
    shell(NULL, "ln -s dir top/root/link");
    unsigned refusals = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct transport transport = {damage_one_reply, .seed = seed, .victim = SIZE_MAX};
        struct endpoint *far = connect_to(&transport, NULL);
        transport.victim = transport.replies + seed % 45;
        struct error err;
        refusals += scan_read_and_write(far, 0, &err) == ERR_DAMAGED;
        far->methods->free(far);
        if (path_exists("top/root/new/file"))
            assert_file_holds("top/root/new/file", "whole");
        unlink("top/root/new/file");
    }
    assert_true(refusals > 50);
}

static void a_failed_allocation_is_reported_and_tears_nothing(void **state)
{
    (void)state;
    write_text("top/root/dir/file", "contents");
    shell(NULL, "ln -s dir top/root/link");
    long nth = 0;
    for (bool struck = true; struck;) {
        struct transport transport = {0};
        struct endpoint *far = connect_to(&transport, NULL);
        struct error err;
        int rc = scan_read_and_write(far, ++nth, &err);
        struck = !atomic_exchange(&allocations_left, 0);
        far->methods->free(far);
        assert_true(rc == 0 || (rc == ERR_NOMEM && struck));
        if (!rc || path_exists("top/root/new/file"))
            assert_file_holds("top/root/new/file", "whole");
        unlink("top/root/new/file");
    }
    assert_true(nth > 30);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        scratch_test(a_scan_agrees_with_the_local_walker),
        scratch_test(changes_are_guarded_and_backed_up),
        scratch_test(the_same_without_posix_rename),
        scratch_test(no_op_goes_through_a_link_unless_it_is_named),
        scratch_test(a_partial_file_gets_its_name_only_when_whole),
        scratch_test(a_folder_that_cannot_be_entered_is_a_fault),
        scratch_test(short_reads_are_made_up_for),
        scratch_test(more_than_was_asked_for_is_refused),
        scratch_test(an_endless_listing_is_refused),
        scratch_test(an_impossible_home_is_refused),
        scratch_test(impossible_names_are_refused),
        scratch_test(no_damaged_reply_hangs_us_or_tears_a_file),
        scratch_test(a_failed_allocation_is_reported_and_tears_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
