/* Two endpoints that write the same files at once, in every pairing. */
#include "../rig.h"

#include "../socket_transport.h"
#include "base/text.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FILES 30

static atomic_bool like_lustre;
static void (*before_rename)(void);

int __real_renameat(int from_dir, const char *from, int to_dir, const char *to);
int __wrap_renameat(int from_dir, const char *from, int to_dir, const char *to);
long __real_syscall(long number, ...);
long __wrap_syscall(long number, ...);

/* Holds open the gap between a check and its rename. */
int __wrap_renameat(int from_dir, const char *from, int to_dir, const char *to)
{
    void (*hook)(void) = before_rename;
    if (hook) {
        before_rename = NULL;
        hook();
    }
    usleep(1000);
    return __real_renameat(from_dir, from, to_dir, to);
}

long __wrap_syscall(long number, ...)
{
    if (number == SYS_renameat2 && like_lustre) {
        errno = EINVAL;
        return -1;
    }
    long args[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT_OF(args); i++)
        args[i] = va_arg(list, long);
    va_end(list);
    return __real_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

struct racer {
    const char *text;
    struct transport transport;
    struct meter meter;
    struct endpoint *endpoint;
    struct batch puts;
    int rc;
};

static char names[FILES][8];

static void get_ready(struct racer *racer, enum route route)
{
    struct error err;
    if (route == ROUTE_LOCAL)
        assert_ok(local_endpoint_new(1, NULL, &racer->endpoint, &err));
    else if (route == ROUTE_AGENT)
        assert_ok(agent_endpoint_new(&racer->transport, 1, &racer->meter, &racer->endpoint, &err));
    else
        assert_ok(sftp_endpoint_new(&racer->transport, &racer->meter, &racer->endpoint, &err));
    struct endpoint *endpoint = racer->endpoint;
    char *root = realpath("far", NULL);
    assert_ok(endpoint->methods->open(endpoint, &(struct endpoint_root){root}, &err));
    free(root);

    struct batch looks = {0};
    for (size_t i = 0; i < FILES; i++)
        batch_add(&looks, OP_STAT, names[i], 0);
    assert_ok(endpoint->methods->execute(endpoint, &looks, &err));
    for (size_t i = 0; i < FILES; i++) {
        struct op *op = batch_add(&racer->puts, OP_PUT, names[i], 0);
        op->expected = looks.ops[i].seen;
        op->data = (struct bytes){(const uint8_t *)racer->text, strlen(racer->text)};
        op->wanted = (struct path_state){op->data.len, .mode = 0644, .type = ENTRY_FILE};
    }
    batch_free(&looks);
}

static void *put_all(void *context)
{
    struct racer *racer = context;
    struct error err;
    racer->rc = racer->endpoint->methods->execute(racer->endpoint, &racer->puts, &err);
    return NULL;
}

static void race(enum route first, enum route second, bool replacing)
{
    shell(NULL, "rm -f far/*");
    char path[32];
    for (size_t i = 0; i < FILES; i++) {
        snprintf(names[i], sizeof names[i], "%zu", i);
        snprintf(path, sizeof path, "far/%zu", i);
        if (replacing)
            write_text(path, "the old one");
    }
    struct racer racers[2] = {{"one"}, {"two"}};
    get_ready(&racers[0], first);
    get_ready(&racers[1], second);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, put_all, &racers[0]), 0);
    put_all(&racers[1]);
    pthread_join(thread, NULL);
    assert_true(!racers[0].rc && !racers[1].rc);

    for (size_t i = 0; i < FILES; i++) {
        size_t winner = racers[0].puts.ops[i].error != NULL;
        const struct error *loss = racers[!winner].puts.ops[i].error;
        assert_null(racers[winner].puts.ops[i].error);
        assert_true(loss && loss->code == ERR_CONFLICT);
        snprintf(path, sizeof path, "far/%zu", i);
        assert_file_holds(path, racers[winner].text);
    }
    for (size_t i = 0; i < COUNT_OF(racers); i++) {
        batch_free(&racers[i].puts);
        racers[i].endpoint->methods->free(racers[i].endpoint);
    }
    assert_no_litter();
}

static void exactly_one_wins_each_file(void **state)
{
    (void)state;
    for (enum route other = ROUTE_LOCAL; other <= rig_route(); other++) {
        for (int variant = 0; variant < 4; variant++) {
            like_lustre = variant & 2;
            race(rig_route(), other, variant & 1);
        }
    }
    like_lustre = false;
}

static void a_claim_whose_holder_died_blocks_nobody(void **state)
{
    (void)state;
    struct rig rig = {0};
    write_text("near/d/file", "old");
    rig_push(&rig);
    char claim[64];
    snprintf(claim, sizeof claim, "far/d/%s", tree_lock_name_for("file").name);
    write_text(claim, "another laptop's");
    write_text("near/d/file", "newer");
    rig_push(&rig);
    assert_file_holds("far/d/file", "newer");
    assert_no_litter();
}

static void take_the_claim_over(void)
{
    shell(NULL, "echo theirs >theirs && mv theirs far/%s", tree_lock_name_for("file").name);
}

static void replace_the_file(void)
{
    shell(NULL, "echo theirs >theirs && mv theirs far/file");
}

static void whoever_loses_a_claim_does_not_think_it_has_won(void **state)
{
    (void)state;
    struct rig rig = {0};
    write_text("near/file", "old");
    rig_push(&rig);
    write_text("near/file", "newer");
    before_rename = take_the_claim_over;
    assert_int_equal(rig_sync(&rig, SIDE_FAR), 0);
    assert_int_equal(rig.actions[ACTION_CONFLICT], 1);
    assert_file_holds("far/file", "theirs\n");
}

static void a_removal_does_not_take_what_arrives_after_its_check(void **state)
{
    (void)state;
    struct rig rig = {.delete_all = true};
    write_text("near/file", "old");
    rig_push(&rig);
    assert_int_equal(unlink("near/file"), 0);
    before_rename = replace_the_file;
    rig_push(&rig);
    assert_int_equal(rig.actions[ACTION_KEEP], 1);
    assert_file_holds("far/file", "theirs\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        every_route_test(exactly_one_wins_each_file),
        every_route_test(a_claim_whose_holder_died_blocks_nobody),
        route_test(whoever_loses_a_claim_does_not_think_it_has_won, local),
        route_test(a_removal_does_not_take_what_arrives_after_its_check, local),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
