/* Runs the real engine between the folders "near" and "far", over any of the three endpoints. The
 * agent and the SFTP server are real programs, reached over a socket in place of ssh. */
#pragma once

#include "../support/support.h"
#include "sync/engine/engine.h"

enum route {
    ROUTE_LOCAL,
    ROUTE_AGENT,
    ROUTE_SFTP,
};

/* A test that runs once for each route, which it gets from rig_route. */
#define route_test(test, route)                                             \
    {                                                                       \
#test " over " #route, test, rig_enter_##route, scratch_leave, NULL \
    }
#define every_route_test(test) \
    route_test(test, local), route_test(test, agent), route_test(test, sftp)
int rig_enter_local(void **state);
int rig_enter_agent(void **state);
int rig_enter_sftp(void **state);
enum route rig_route(void);

/* Zero-initialise it, and set what the test needs. Hooks run one at a time. */
struct rig {
    const char *named;
    bool force, delete_all;
    const char *agent_command; /* a shell command to play the agent */
    void (*before)(struct rig *rig, enum side side, struct batch *batch);
    void (*after)(struct rig *rig, enum side side, struct batch *batch);
    void (*scanned_near)(struct rig *rig);
    const char *claimed_root; /* what the far end says that its folder is */
    void (*listed)(struct rig *rig, struct listing *far);
    int counter; /* for the hooks */

    /* Of the last sync. */
    struct error err;
    size_t actions[ACTION_FAILED + 1], reasons[REASON_COUNT];
    size_t far_calls, streams;
    uint64_t sent_bytes, received_bytes;
    char failures[2048];
};

int rig_sync(struct rig *rig, enum side to);
/* These fail the test on an error, a conflict or a failed file. */
void rig_push(struct rig *rig);
void rig_pull(struct rig *rig);

/* Runs a sync in a child, which is killed before or after the nth batch of ops. Returns false if
 * the sync ended first. It waits for the far end to exit too. */
bool rig_sync_killed(struct rig *rig, enum side to, int nth);

/* The first op of this kind, or NULL. */
struct op *rig_find_op(struct batch *batch, enum op_kind kind);

/* Noise, dated an hour ago so that nothing takes it for a file still being written. */
void write_noise(const char *path, uint64_t seed, size_t bytes);
void backdate(const char *path);
void assert_trees_equal(void);
void assert_no_litter(void);
