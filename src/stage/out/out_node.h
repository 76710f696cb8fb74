/* `hpcstage run --out` on one node: a folder for the command that starts with the destination's
 * contents, and from which they go back while it runs and when it has ended. */
#pragma once

#include "stage/out/out_choice.h"
#include "stage/out/out_place.h"
#include "stage/publish/name_list.h"

struct out_settings {
    int cpus;
    struct progress *progress;
    uint64_t (*signal_ms)(int *signal); /* when the last one came, or 0; and which it was */
    const atomic_bool *cancel;
};

struct out_totals {
    uint64_t files, bytes;          /* that were delivered */
    uint64_t conflicts, unfinished; /* that were set aside there */
    struct name_list torn;          /* as in out_delivery; to free */
};

struct out_node;

/* The caller of these holds the claim. The first delivers what earlier runs have left for `place`
 * in `stores`. With `in_step` the new folder has to be at out_node_usual_path. */
int out_node_recover(const struct out_place *place, const struct name_list *stores,
                     const struct out_settings *settings, struct error *err);
int out_node_open(const struct out_place *place, const char *store, bool in_step,
                  const struct out_settings *settings, struct out_node **out, struct error *err);
const char *out_node_path(const struct out_node *node);
struct own_path out_node_usual_path(const struct out_place *place, const char *store);

/* Delivers the rest, adds to `totals`, and frees the node. After a failure the files stay, and a
 * warning has said how to fetch them. */
int out_node_finish(struct out_node *node, const struct out_ending *ending,
                    struct out_totals *totals, struct error *err);

/* Once all nodes have finished: sets aside what the others delivered of the torn checkpoints. */
int out_node_withdraw(const struct out_place *place, const struct name_list *torn,
                      struct progress *progress, struct error *err);

/* For `clean`: delivers what ended runs have left in `stores`, and counts the folders that had to
 * stay. With `force` those are given up. */
int out_node_clean(const struct name_list *stores, const struct out_settings *settings, bool force,
                   uint64_t *kept, struct error *err);
