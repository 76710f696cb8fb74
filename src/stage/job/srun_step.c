/* An order is its text and a NUL. A reply is binary, and srun keeps only short lines whole and may
 * mix in a prolog's output, so it goes in pieces: MARK, the task's number, '+' or for the last
 * piece '.', and up to PIECE_BYTES in hexadecimal. It starts with an error code; after one that is
 * not 0 come its errno, the message and the hint. */
#include "stage/job/srun_step.h"

#include "base/text.h"
#include "os/io.h"
#include "os/liveness.h"
#include "os/node/slurm.h"
#include "os/platform.h"
#include "os/process.h"
#include "os/slurm_step.h"
#include "os/thread.h"
#include "stage/publish/name_list.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROLE_VARIABLE "HPCSTAGE_NODE_TASK"
#define MARK "@hpcstage "
#define PIECE_BYTES 400
#define READ_BYTES 4096
#define POLL_MS 50
#define HEX_DIGITS "0123456789abcdef"

extern char **environ;

struct reply {
    struct buf bytes;
    bool whole;
};

struct srun_step {
    pid_t srun;
    int orders_fd, replies_fd;
    bool ordered;    /* until then the tasks have only looked */
    struct buf text; /* what has come and is not yet a whole line */
    size_t nodes, answered;
    struct reply replies[];
};

/* srun takes its defaults from these, and the job has set them for the user's own steps. */
static const char *const foreign_settings[] = {
    "SRUN_",
    "SLURM_NTASKS",
    "SLURM_NPROCS=",
    "SLURM_CPUS_PER_",
    "SLURM_TRES_",
    "SLURM_GPUS=",
    "SLURM_GPUS_PER_",
    "SLURM_GPU_",
    "SLURM_CPU_BIND",
    "SLURM_MEM_BIND",
    "SLURM_DISTRIBUTION=",
    "SLURM_HOSTFILE=",
    "SLURM_EXACT=",
    "SLURM_EXCLUSIVE=",
    "SLURM_HINT=",
    "SLURM_LABELIO=",
    "SLURM_STD",
    "SLURM_UNBUFFEREDIO=",
    "SLURM_STEP",
    "SLURM_REMOTE_CWD=",
    "SLURM_MEM_PER_",
    "SLURM_OVERLAP=",
    "SLURM_WHOLE=",
    "SLURM_DEBUG=",
    "SLURM_CLUSTERS=",
    "SLURM_THREADS_PER_CORE=",
    "SLURM_IMMEDIATE=",
    "SLURM_CONTAINER=",
    "SLURM_BCAST=",
    "SLURM_HET_SIZE=",
    "SLURM_PACK_SIZE=",
    SLURM_MEMORY_VARIABLE,
};

static bool is_foreign(const char *setting)
{
    for (size_t i = 0; i < COUNT_OF(foreign_settings); i++)
        if (text_starts_with(setting, foreign_settings[i]))
            return true;
    /* What a heterogeneous job that submitted this one knew of its components. */
    const char *group = strstr(setting, "_GROUP_");
    return text_starts_with(setting, "SLURM_") && group && group < strchr(setting, '=');
}

static int make_environment(const char *role, struct name_list *envp, struct error *err)
{
    /* Not to wait behind the job's other steps, and to use all of its CPUs. As flags, these would
     * be errors before Slurm 20.11, which needs neither. */
    name_list_add(envp, "SLURM_OVERLAP=1");
    name_list_add(envp, "SLURM_WHOLE=1");
    name_list_addf(envp, ROLE_VARIABLE "=%s", role);
    /* The step asks for neither memory nor GPUs, so its own variables do not tell the grant. */
    name_list_addf(envp, SLURM_MEMORY_VARIABLE "=%" PRIu64, slurm_memory_bytes());
    for (char **setting = environ; *setting; setting++)
        if (!is_foreign(*setting))
            name_list_add(envp, *setting);
    return name_list_check(envp, err);
}

static int make_command(const struct cli_args *args, size_t nodes, bool impatient,
                        struct name_list *argv, struct error *err)
{
    static const char *const srun[] =
        {
            "srun",
            "--job-name=hpcstage",
            "--ntasks-per-node=1",
            "--mem=0", /* the job's own, which even an overlapping step is otherwise refused */
            "--gres=none",
            "--mpi=none",
            "--cpu-bind=none",
            "--export=ALL",
            "--input=all",
            "--wait=0",
            "--kill-on-bad-exit=1", /* a killed task never replies */
            "--quiet",
        };
    for (size_t i = 0; i < COUNT_OF(srun); i++)
        name_list_add(argv, srun[i]);
    name_list_addf(argv, "--nodes=%zu", nodes);
    name_list_addf(argv, "--ntasks=%zu", nodes);
    if (impatient)
        name_list_add(argv, "--immediate=20");
    char *self = platform_self_path();
    name_list_add(argv, self ? self : args->argv.items[0]);
    free(self);

    /* The tasks do not run the user's command, so it stays out of srun's sight. */
    size_t own = args->argv.count - args->command.count;
    for (size_t i = 1; i < own; i++) {
        if (!strcmp(args->argv.items[i], ":")) {
            (void)error_set(err, ERR_USAGE, "srun would take the argument ':' for a separator");
            return error_hint(err, "write it another way, such as ./:");
        }
        name_list_add(argv, args->argv.items[i]);
    }
    if (args->command.count)
        name_list_add(argv, "true");
    return name_list_check(argv, err);
}

static int start_srun(struct srun_step *step, const struct name_list *argv,
                      const struct name_list *envp, struct error *err)
{
    int orders[2] = {-1, -1}, replies[2] = {-1, -1};
    int rc = platform_pipe(orders) || platform_pipe(replies)
                 ? error_sys(err, errno, "cannot start srun")
                 : 0;
    struct process_spec spec = {
        .argv = (const char *const *)argv->items,
        .envp = (const char *const *)envp->items,
        .stdio = {orders[0], replies[1], PROCESS_INHERIT},
    };
    if (!rc && (rc = process_start(&spec, &step->srun, err)))
        (void)error_hint(err, "srun reaches the job's other nodes; --this-node does without them");
    step->orders_fd = orders[1];
    step->replies_fd = replies[0];
    io_close(&orders[0]);
    io_close(&replies[1]);
    return rc;
}

int srun_step_start(const struct cli_args *args, const char *role, size_t nodes, bool impatient,
                    struct srun_step **out, struct error *err)
{
    *out = NULL;
    if (slurm_job_is_heterogeneous()) {
        (void)error_set(
            err, ERR_REFUSED,
            "this job is heterogeneous, and its script reaches only the first component");
        return error_hint(err, "start hpcstage in the components that need it, as in `srun "
                               "--het-group=0,1 hpcstage run ...`, or add --this-node");
    }
    struct srun_step *step = calloc(1, sizeof *step + nodes * sizeof *step->replies);
    if (!step)
        return error_set(err, ERR_NOMEM, "cannot start srun");
    step->orders_fd = step->replies_fd = -1;
    step->nodes = nodes;

    struct name_list argv = {0}, envp = {0};
    int rc = make_command(args, nodes, impatient, &argv, err);
    if (!rc)
        rc = make_environment(role, &envp, err);
    if (!rc)
        rc = start_srun(step, &argv, &envp, err);
    name_list_free(&argv);
    name_list_free(&envp);
    if (rc)
        return srun_step_finish(step, rc, err);
    *out = step;
    return 0;
}

static int take_verdict(const struct reply *reply, struct error *err)
{
    if (reply->bytes.failed)
        return error_set(err, ERR_NOMEM, "cannot read a node's reply");
    struct cursor in = cursor_over(reply->bytes.data, reply->bytes.len);
    if (!cursor_u8(&in) && !in.failed)
        return 0;
    int sys = cursor_u8(&in);
    (void)error_set(err, ERR_REMOTE, "%s", cursor_string(&in));
    err->sys = sys;
    return error_hint(err, "%s", cursor_string(&in));
}

static int take_line(struct srun_step *step, const char *line, struct error *err)
{
    char *at = strstr(line, MARK);
    size_t node = at ? strtoul(at + strlen(MARK), &at, 10) : SIZE_MAX;
    if (node >= step->nodes || (*at != '+' && *at != '.') || step->replies[node].whole)
        return 0;

    struct reply *reply = &step->replies[node];
    reply->whole = *at++ == '.';
    for (size_t pairs = strspn(at, HEX_DIGITS) / 2; pairs; pairs--, at += 2)
        buf_put_u8(&reply->bytes, (uint8_t)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16));
    step->answered += reply->whole;
    return reply->whole ? take_verdict(reply, err) : 0;
}

static int take_lines(struct srun_step *step, struct error *err)
{
    struct buf *text = &step->text;
    size_t used = 0;
    int rc = 0;
    for (uint8_t *end; !rc && (end = memchr(text->data + used, '\n', text->len - used));) {
        *end = '\0';
        rc = take_line(step, (char *)text->data + used, err);
        used = end + 1 - text->data;
    }
    text->len -= used;
    memmove(text->data, text->data + used, text->len);
    return rc;
}

/* Waits for input. Returns false once `*cancel` is set and none has come. */
static bool await_input(int fd, const atomic_bool *cancel)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    while (poll(&watched, 1, POLL_MS) <= 0)
        if (cancel && *cancel)
            return false;
    return true;
}

int srun_step_gather(struct srun_step *step, const atomic_bool *cancel, struct error *err)
{
    for (size_t i = 0; i < step->nodes; i++) {
        buf_clear(&step->replies[i].bytes);
        step->replies[i].whole = false;
    }
    int rc = 0;
    for (step->answered = 0; !rc && step->answered < step->nodes;) {
        uint8_t *room = buf_reserve(&step->text, READ_BYTES);
        if (!room)
            return error_set(err, ERR_NOMEM, "cannot read from srun");
        if (!await_input(step->replies_fd, cancel))
            return error_set(err, ERR_CANCELLED, "stopped");
        ssize_t got = read(step->replies_fd, room, READ_BYTES);
        if (got < 0 && errno != EINTR)
            return error_sys(err, errno, "cannot read from srun");
        if (got == 0) {
            (void)error_set(err, ERR_REMOTE, "srun ended with %zu of the job's %zu nodes unheard",
                            step->nodes - step->answered, step->nodes);
            return error_hint(
                err,
                "srun says why, above. One cause is an hpcstage that is not on shared storage");
        }
        step->text.len += MAX_OF(got, 0);
        rc = take_lines(step, err);
    }
    return rc;
}

struct cursor srun_step_reply(const struct srun_step *step, size_t node)
{
    const struct buf *bytes = &step->replies[node].bytes;
    return cursor_over(bytes->data + 1, bytes->len - 1);
}

int srun_step_ask(struct srun_step *step, const char *order, const atomic_bool *cancel,
                  struct error *err)
{
    step->ordered = true;
    if (io_write(step->orders_fd, order, strlen(order) + 1))
        return error_sys(err, errno, "cannot write to srun");
    return srun_step_gather(step, cancel, err);
}

int srun_step_finish(struct srun_step *step, int rc, struct error *err)
{
    if (!step)
        return rc;
    /* srun may still be waiting for its nodes. It passes this signal on as SIGKILL. */
    if (step->srun && rc == ERR_CANCELLED && !step->ordered)
        (void)kill(step->srun, SIGTERM);
    io_close(&step->orders_fd);
    for (char rest[READ_BYTES]; step->srun && io_read(step->replies_fd, rest, sizeof rest) > 0;)
        continue;
    io_close(&step->replies_fd);
    int status = step->srun ? process_wait(step->srun) : 0;

    for (size_t i = 0; i < step->nodes; i++)
        buf_free(&step->replies[i].bytes);
    buf_free(&step->text);
    free(step);
    return rc || !status ? rc : error_set(err, ERR_REMOTE, "srun ended with status %d", status);
}

const char *srun_step_role(void)
{
    return getenv(ROLE_VARIABLE);
}

static void *watch_input(void *cancel)
{
    struct pollfd hangup = {.fd = STDIN_FILENO};
    while (poll(&hangup, 1, -1) <= 0)
        continue;
    *(atomic_bool *)cancel = true;
    return NULL;
}

int srun_step_watch(atomic_bool *cancel, struct error *err)
{
    pthread_t thread;
    int rc = thread_start(&thread, watch_input, cancel, err);
    if (!rc)
        pthread_detach(thread);
    return rc;
}

static void put_pieces(struct buf *out, const struct buf *reply)
{
    const char *task = getenv("SLURM_PROCID");
    for (size_t at = 0; at < reply->len;) {
        size_t end = MIN_OF(at + PIECE_BYTES, reply->len);
        buf_printf(out, MARK "%s%c", task ? task : "0", end == reply->len ? '.' : '+');
        while (at < end)
            buf_printf(out, "%02x", reply->data[at++]);
        buf_put_u8(out, '\n');
    }
}

void srun_step_answer(int rc, const struct buf *reply, const struct error *err)
{
    struct buf message = {0}, text = {0};
    buf_put_u8(&message, rc);
    if (rc) {
        char host[256];
        liveness_host_name(host, sizeof host);
        buf_printf(&text, "on %s: %s", host, err->message);
        buf_put_u8(&message, (uint8_t)err->sys);
        buf_put_string(&message, buf_text(&text) ? buf_text(&text) : err->message);
        buf_put_string(&message, err->hint);
        buf_clear(&text);
    } else if (reply->len) {
        buf_put(&message, reply->data, reply->len);
    }
    put_pieces(&text, &message);
    /* The leader would wait for ever, unless a task's failure makes srun end the step. */
    if (reply->failed || message.failed || text.failed)
        _exit(EXIT_FAILED);
    (void)io_write(STDOUT_FILENO, text.data, text.len); /* without a leader, input ends too */
    buf_free(&message);
    buf_free(&text);
}

char *srun_step_listen(const atomic_bool *cancel)
{
    struct buf order = {0};
    for (uint8_t byte; await_input(STDIN_FILENO, cancel) && io_read(STDIN_FILENO, &byte, 1) == 1;) {
        if (!byte && buf_text(&order))
            return (char *)order.data;
        if (!byte)
            break;
        buf_put_u8(&order, byte);
    }
    buf_free(&order);
    return NULL;
}
