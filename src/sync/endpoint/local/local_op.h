/* Carries out single ops on a tree of this machine. */
#pragma once

#include "sync/endpoint/op.h"
#include "tree/writer.h"

/* One thread's view of the tree, for the length of a batch. */
struct local_worker {
    struct tree_writer *writer;
    uint64_t resume_key;
    int cpus;
    struct arena *memory; /* for results */
    struct buf scratch;
};

int local_op_run(struct local_worker *worker, struct op *op, struct error *err);
/* Whether the op is bound by the CPU rather than by the file system. */
bool local_op_is_heavy(const struct op *op);
