/* Where --out sends the results: a folder, or a pack that stands for one. */
#pragma once

#include "os/node/own_path.h"
#include "source/source.h"
#include "stage/publish/lock.h"

/* In the destination, each with a folder for every run that needed one. */
#define OUT_CONFLICTS_NAME ".hpcstage-conflicts"
#define OUT_REPLACED_NAME ".hpcstage-replaced"
#define OUT_UNFINISHED_NAME ".hpcstage-unfinished"

struct out_place {
    struct own_path path; /* absolute */
    bool is_pack;
};

/* From the option's value. It writes nothing. */
int out_place_parse(const char *typed, struct out_place *out, struct error *err);
/* Tells a folder from an earlier one of its name, as far as its file system can. 0 if that is not
 * known, and for a pack. */
uint64_t out_place_identity(const struct out_place *place);
/* The room that its contents take on a node. */
int out_place_measure(const struct out_place *place, int cpus, struct source_size *out,
                      struct error *err);

/* Unpacks a pack, which may be missing, below `work`. `dir` gets the folder with its contents. */
int out_place_unpack(const struct out_place *place, const char *work, int cpus,
                     struct own_path *dir, struct error *err);
/* Replaces the pack with one of that folder. */
int out_place_pack(const struct out_place *place, const char *dir, int cpus, struct error *err);
/* Removes the folder again. */
int out_place_clear(const char *work, struct error *err);
/* The nodes of a job take turns from before they unpack until they have packed. */
int out_place_take_turn(const struct out_place *place, struct progress *progress,
                        struct lock **lock, struct error *err);
