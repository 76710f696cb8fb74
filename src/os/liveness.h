/* Telling later, from another process, whether a process still runs. Numbers are reused, so a
 * process is its number and its start time, and these mean something only in one place. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where process numbers hold. What the system does not tell is 0. */
struct pid_space {
    uint64_t host, boot, pid_namespace;
};

struct process_id {
    uint64_t pid, started; /* `started` is 0 where the system does not tell */
};

struct pid_space liveness_space(void);
bool liveness_same_space(struct pid_space a, struct pid_space b);
/* Whether `then` is the host of `now` before a restart. */
bool liveness_restarted(struct pid_space then, struct pid_space now);
/* This host's short name, for messages. */
void liveness_host_name(char *out, size_t bytes);

struct process_id liveness_identify(uint64_t pid);
/* The parent's number, or 0 if there is none or it cannot be told. */
uint64_t liveness_parent(uint64_t pid);
/* How long ago it started, or 0 if that cannot be told. */
uint64_t liveness_age_ms(uint64_t pid);
/* The first word of the command line, as ps shows it. Returns false if it cannot be read. */
bool liveness_title(uint64_t pid, char *out, size_t bytes);

/* Both are true unless the opposite is proven. A session outlives its leader, as under nohup. */
bool liveness_process_lives(struct process_id process);
bool liveness_session_lives(struct process_id leader);
