/* Remembers the hosts that libssh could not log in to but the system ssh could, so that later runs
 * do not start with a failed login. `key` stands for the host's settings and the user's keys. */
#ifndef HPC_FAILED_LOGINS_H
#define HPC_FAILED_LOGINS_H

#include <stdbool.h>
#include <stdint.h>

/* A memo only saves time, so neither reports a failure. */
bool memo_needs_openssh(uint64_t key);
void memo_set_needs_openssh(uint64_t key, bool needs);

#endif
