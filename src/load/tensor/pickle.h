/* Reads a small pickle as data. It knows only the opcodes that describe one tensor, and a call
 * becomes a value that says what would have been called: nothing is looked up or executed. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

#define PICKLE_MAX_VALUES 128

enum pickle_kind {
    PICKLE_CONSTANT, /* None, True or False */
    PICKLE_NUMBER,
    PICKLE_TEXT,
    PICKLE_TUPLE,
    PICKLE_GLOBAL,     /* children: the module and the name, as texts */
    PICKLE_CALL,       /* children: what is called, and its arguments */
    PICKLE_PERSISTENT, /* children: the id of something stored outside the pickle */
    PICKLE_MARK,
};

/* A value's children were all made before it, so there are no cycles. */
struct pickle_value {
    enum pickle_kind kind;
    int64_t number;
    const char *text; /* into the input, without a NUL */
    const struct pickle_value *const *children;
    size_t count; /* of the text's bytes, or of children */
};

/* Where the values live. It needs no setting up or freeing. */
struct pickle {
    struct pickle_value values[PICKLE_MAX_VALUES];
    const struct pickle_value *children[PICKLE_MAX_VALUES], *stack[PICKLE_MAX_VALUES];
    const struct pickle_value *memo[PICKLE_MAX_VALUES];
    size_t value_count, child_count, depth, memo_count;
};

/* Fails with ERR_UNSUPPORTED, and says why. */
int pickle_parse(struct pickle *pickle, struct cursor input, const struct pickle_value **root,
                 struct error *err);

bool pickle_is_text(const struct pickle_value *value, const char *text);
bool pickle_is_global(const struct pickle_value *value, const char *module, const char *name);
