#include "stage/job/interrupt.h"

#include "base/buf.h"
#include "os/platform.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const int caught[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

/* A handler has no context but these. */
static atomic_bool cancel;
static atomic_int pending, sent;
static _Atomic uint64_t passed; /* a bit for each signal */
static _Atomic uint64_t last_passed_ms, last_ms;
static atomic_int last;
static _Atomic pid_t receiver;

static void set_default(int number)
{
    struct sigaction action = {.sa_handler = SIG_DFL};
    (void)sigaction(number, &action, NULL);
}

/* A key press reaches the whole foreground group, so the command has it already. */
static bool came_from_keyboard(int number, const siginfo_t *info)
{
    return (number == SIGINT || number == SIGQUIT) && info->si_code != SI_USER &&
           info->si_code != SI_QUEUE;
}

static void pass_pending(void)
{
    pid_t child = receiver;
    int number = child ? atomic_exchange(&pending, 0) : 0;
    if (number)
        (void)kill(child, number);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    int sys = errno;
    pid_t child = receiver;
    last = number;
    last_ms = platform_now_ms();
    if (child) {
        passed |= (uint64_t)1 << number;
        last_passed_ms = platform_now_ms();
        if (!came_from_keyboard(number, info))
            (void)kill(child, number);
    } else {
        cancel = true;
        if (!came_from_keyboard(number, info))
            sent = number;
        /* A second Ctrl-C does not wait for the clearing up, which the next run then does. */
        if (atomic_exchange(&pending, number) == SIGINT && came_from_keyboard(number, info)) {
            set_default(number);
            (void)raise(number);
        }
        pass_pending(); /* the command may have started meanwhile, on another thread */
    }
    errno = sys;
}

atomic_bool *interrupt_catch(void)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        struct sigaction before;
        if (!sigaction(caught[i], NULL, &before) && before.sa_handler != SIG_IGN)
            (void)sigaction(caught[i], &action, NULL);
    }
    set_default(SIGCHLD); /* if it is ignored, no child's status can be had */
    return &cancel;
}

int interrupt_pending(void)
{
    return pending;
}

void interrupt_pass_to(pid_t child)
{
    sent = 0;
    receiver = child;
    pass_pending();
}

bool interrupt_was_passed(int signal)
{
    return signal > 0 && signal < 64 && (passed >> signal & 1);
}

bool interrupt_passed_within(uint64_t span_ms)
{
    return passed && platform_now_ms() - last_passed_ms < span_ms;
}

uint64_t interrupt_last_ms(int *signal)
{
    *signal = last;
    return last_ms;
}

int interrupt_take_sent(void)
{
    return atomic_exchange(&sent, 0);
}

void interrupt_die(int signal)
{
    (void)fflush(NULL);
    if (signal != SIGQUIT && signal != SIGXCPU) { /* these would dump core */
        set_default(signal);
        (void)raise(signal);
    }
    _exit(128 + signal);
}
