/* Runs a command as CentOS 7's kernel would: each system call that is newer than Linux 3.10 fails
 * with ENOSYS, in the command and in all that it starts.
 *
 *     old_kernel COMMAND...     old_kernel --probe (succeeds if it is itself run that way)
 *
 * With --getrandom first, that one call stays, since today's OpenSSL does not start without it.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* On both machines, calls are numbered in the order of their arrival. */
#define LAST_OLD_CALL SYS_finit_module
#define GETRANDOM_CALL (LAST_OLD_CALL + 5) /* which old headers do not name */

static int forbid_new_calls(unsigned spared_call)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, spared_call, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_OLD_CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {.len = sizeof steps / sizeof *steps, .filter = steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: old_kernel COMMAND...\n", stderr);
        return 2;
    }
    /* The very next call, sched_setattr, came with Linux 3.14. */
    if (!strcmp(argv[1], "--probe"))
        return syscall(LAST_OLD_CALL + 1, 0, NULL, 0) == -1 && errno == ENOSYS ? 0 : 1;
    char **command = argv + 1;
    unsigned spared_call = LAST_OLD_CALL;
    if (argc > 2 && !strcmp(*command, "--getrandom")) {
        spared_call = GETRANDOM_CALL;
        command++;
    }
    if (!forbid_new_calls(spared_call))
        execvp(*command, command);
    perror("old_kernel");
    return 125;
}
#else
int main(void)
{
    fputs("old_kernel: only for Linux on x86-64 and aarch64\n", stderr);
    return 125;
}
#endif
