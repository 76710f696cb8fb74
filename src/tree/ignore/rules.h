/* One list of ignore rules, in git's language or rsync's. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/cursor.h"
#include "base/progress.h"
#include "base/strmap.h"
#include "tree/ignore/glob.h"

#define RULES_MAX_FILE_BYTES ((size_t)64 << 20)
#define RULES_MAX_LINE_BYTES 4096

struct rule {
    const char *text; /* as written */
    unsigned line;
    bool takes; /* it brings a path in, rather than ignore it */

    const char *pattern;
    size_t pattern_len;
    size_t tail_len; /* of the plain text that ends the pattern */
    enum {
        RULE_ON_LAST_NAMES,
        RULE_FROM_TOP,
        RULE_AT_ANY_DEPTH
    } reach;
    size_t slashes; /* between those last names */
    bool dirs_only, literal;
    bool covers_dir; /* rsync's three final stars, which also match the folder itself */
    size_t earlier;  /* in the index: 1 + the place of the rule before it in its chain, or 0 */
};

/* Zero-initialise it, then set `dialect`, `origin` and the two flags. */
struct rules {
    enum glob_dialect dialect;
    const char *origin; /* for messages; not owned */
    bool folds_case;    /* ASCII letters match in either case, as under git's core.ignoreCase */
    bool mends;         /* a rule that cannot do what it seems to is also read as it was meant */
    struct rule *items;
    size_t count, cap;
    struct arena strings;

    /* The index, which holds while it has all `count` rules. It has a chain of the rules that spell
     * out each name or path, and one of all the others, as 1 + the place of the last. */
    size_t indexed;
    struct strmap literal_chains;
    size_t other_chain;
};

void rules_free(struct rules *rules);

/* Adds one line; `number` is 0 outside a file. A rule that cannot do what it seems to gets a
 * warning through `progress`. */
int rules_add_line(struct rules *rules, const char *line, unsigned number,
                   struct progress *progress, struct error *err);
/* Adds a file as an editor saved it. The buffer is used up. */
int rules_add_file(struct rules *rules, struct buf *file, struct progress *progress,
                   struct error *err);

/* The rule that decides, or NULL: git's last match, or rsync's first. It looks at `path` alone,
 * not at the folders above it. */
const struct rule *rules_match(const struct rules *rules, const char *path, bool is_dir);

enum rules_aim {
    AIM_NONE,
    AIM_BELOW, /* one may match something in this folder */
    AIM_HERE,
};

/* What the rules that spell out a path, such as data/raw, have to do with this one. It is for git's
 * language, and counts only rules whose `takes` is as given. */
enum rules_aim rules_aim_at(const struct rules *rules, bool takes, const char *path, bool is_dir);

/* Copies `text` with its ASCII letters in lower case. `out` may be `text`. */
void rules_fold_case(char *out, const char *text);

/* The lines only: both ends know the dialect. */
void rules_encode(const struct rules *rules, struct buf *out);
int rules_decode(struct rules *rules, struct cursor *in, struct error *err);
