/* A list of operations, checked and ready to be drawn from. */
#pragma once

#include "load/image/edit/edit.h"

struct recipe_op;

/* Zero is the empty one. It is read-only once compiled, so threads may share it. */
struct recipe {
    struct recipe_op *ops;
    size_t count;
    uint64_t hash;     /* equal for equal lists */
    uint64_t geometry; /* equal for lists that move pixels alike, but for sizes; 0 if none moves */
    uint64_t crops;    /* the same for the ranges of random resized crops alone */

    /* The name of the first operation that does so, or NULL. */
    const char *colours, *resizes_smoothly, *warps_smoothly, *overshoots, *erases, *adds_noise;
    bool moves_at_random;
};

/* `recipe` must be zeroed, and must be freed after a failure too. */
int recipe_compile(struct recipe *recipe, const struct hpcload_op *ops, size_t count,
                   struct error *err);
void recipe_free(struct recipe *recipe);

/* Whether `type` holds each `mask_fill`. If not, *misfit is one that it does not. */
bool recipe_fills_fit(const struct recipe *recipe, enum hpcload_dtype type, double *misfit);

/* What one thread draws into. Zero-initialise it. */
struct recipe_draw {
    struct edit_list edits;
    struct buf leads; /* what the fields of one sample share; clear it for the next */
};

void recipe_draw_free(struct recipe_draw *draw);

/* Adds to draw->edits, which must be started. The same key and image give the same edits.
 * Fails with ERR_REFUSED for an image that an operation cannot take. */
int recipe_draw(const struct recipe *recipe, uint64_t key, struct recipe_draw *draw,
                struct error *err);
