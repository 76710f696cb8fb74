/* The signals that end or warn a job. While we work, one stops the work so that it can be cleared
 * away; while a command runs, each is passed on to it. Signals that were ignored stay so. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Starts catching. Returns the flag that a signal sets. */
atomic_bool *interrupt_catch(void);
/* The signal that came and was not passed on, or 0. */
int interrupt_pending(void);
/* Passes signals on to `child` from now on, the pending one first. 0 ends that. */
void interrupt_pass_to(pid_t child);
/* Whether `signal` has come while a command ran. */
bool interrupt_was_passed(int signal);
/* Whether any has in the last `span_ms`. */
bool interrupt_passed_within(uint64_t span_ms);
/* When the last signal came, passed on or not, and which it was; or 0. */
uint64_t interrupt_last_ms(int *signal);
/* A signal that another process has sent since the last call, and that was not passed on; or 0. */
int interrupt_take_sent(void);
/* Ends this process as `signal` would have, so that a calling shell sees it and stops its loop. */
_Noreturn void interrupt_die(int signal);
