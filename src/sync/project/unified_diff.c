#include "sync/project/unified_diff.h"

#include "base/text.h"
#include "os/process.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The start of many files is read at once. It is all of most, and shows which are binary. */
#define START_BYTES ((uint64_t)64 << 10)
#define GROUP_FILES 128
#define TEXT_MAX_BYTES ((uint64_t)16 << 20)
#define UNSHOWN_NAMED 20

struct differ {
    struct summary *summary;
    struct report *report;
    struct endpoint *ends[2];
    uint64_t max_bytes;
    FILE *copies[2]; /* for diff to read */
    size_t unshown;
};

static void decline(struct differ *self, const struct row *row, const char *why)
{
    report_say(self->report, self->unshown++ < UNSHOWN_NAMED ? NOTICE_INFO : NOTICE_DETAIL,
               "not shown: %s (%s)", row->path, why);
    if (self->unshown == UNSHOWN_NAMED + 1)
        report_say(self->report, NOTICE_INFO, "-v names the rest of those");
}

/* Job output would drown the rest, so what only the far side ever had must be asked for. */
static bool is_wanted(struct differ *self, const struct sync_job *job, const struct row *row)
{
    if (!row->in_scope || row->action != ACTION_KEEP ||
        (!path_state_has_contents(&row->state[SIDE_NEAR]) &&
         !path_state_has_contents(&row->state[SIDE_FAR])))
        return false;
    if (row->reason == REASON_ONLY_FAR && !row->in_named && !job->leaves_out)
        decline(self, row, "only remote");
    else if (MAX_OF(row->state[SIDE_NEAR].size, row->state[SIDE_FAR].size) > self->max_bytes)
        decline(self, row, "too large: see --max-size");
    else
        return true;
    return false;
}

/* As git writes it, which patch reads: in C's quotes if need be, and with a tab after a space. */
static void put_label(struct buf *out, enum side side, const struct row *row)
{
    if (!path_state_has_contents(&row->state[side])) {
        buf_puts(out, "/dev/null");
        return;
    }
    bool quoted = false;
    for (const char *at = row->path; *at; at++)
        quoted |= (unsigned char)*at < ' ' || *at == '"' || *at == '\\';
    buf_printf(out, "%s%s/", quoted ? "\"" : "", side == SIDE_FAR ? "a" : "b");
    for (const char *at = row->path; *at; at++) {
        if ((unsigned char)*at < ' ')
            buf_printf(out, "\\%03o", *at);
        else
            buf_printf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    }
    buf_puts(out, quoted ? "\"" : strchr(row->path, ' ') ? "\t" : "");
}

static void add_read(struct batch *batch, const struct row *row, enum side side, uint64_t offset,
                     uint64_t most_bytes)
{
    const struct path_state *state = &row->state[side];
    struct op *op =
        batch_add(batch, path_state_has_contents(state) ? OP_READ : OP_STAT, row->path, 0);
    op->expected = *state;
    op->offset = offset;
    op->length = MIN_OF(state->size - offset, most_bytes);
}

static int execute(struct differ *self, enum side side, struct batch *batch, struct error *err)
{
    return batch->failed ? error_set(err, ERR_NOMEM, "cannot read the files that differ")
                         : self->ends[side]->methods->execute(self->ends[side], batch, err);
}

static bool is_binary(struct bytes data)
{
    return data.len && memchr(data.data, 0, data.len);
}

/* Gets all of a text file, given its start. A file that fails sets *why, and is no error. */
static int read_rest(struct differ *self, const struct row *row, enum side side,
                     const struct op *start, struct buf *out, struct error *why, struct error *err)
{
    struct batch batch = {0};
    int rc = 0;
    for (const struct op *op = start; !rc; op = batch.ops) {
        if (op->error)
            *why = *op->error;
        buf_put(out, op->result.data, op->result.len);
        if (op->error || is_binary(op->result) || !op->result.len || out->failed ||
            out->len >= row->state[side].size)
            break;
        batch_free(&batch);
        add_read(&batch, row, side, out->len, OP_MAX_BYTES);
        rc = execute(self, side, &batch, err);
    }
    batch_free(&batch);
    return !rc && out->failed ? error_set(err, ERR_NOMEM, "cannot read %s", row->path) : rc;
}

static int run_diff(struct differ *self, const struct buf contents[2], const char *labels[2],
                    struct buf *out, struct error *err)
{
    char names[2][32];
    for (enum side side = SIDE_NEAR; side <= SIDE_FAR; side++) {
        FILE *copy = self->copies[side] ? self->copies[side] : (self->copies[side] = tmpfile());
        if (!copy || fseek(copy, 0, SEEK_SET) || ftruncate(fileno(copy), 0) ||
            (contents[side].len && !fwrite(contents[side].data, contents[side].len, 1, copy)) ||
            fflush(copy) || fseek(copy, 0, SEEK_SET))
            return error_sys(err, errno, "cannot write a temporary file for diff");
        snprintf(names[side], sizeof names[side], "/dev/fd/%d", fileno(copy));
    }
    const char *argv[] = {
        "diff",           "-au", "-L", labels[SIDE_FAR], "-L", labels[SIDE_NEAR], names[SIDE_FAR],
        names[SIDE_NEAR], NULL};
    struct buf errors = {0};
    int status = 0;
    int rc = process_capture(argv, out, &errors, &status, err);
    if (!rc && status > 1)
        rc =
            error_set(err, ERR_IO, "diff failed: %s", buf_text(&errors) ? (char *)errors.data : "");
    buf_free(&errors);
    return rc;
}

static const char *kind_of(const struct path_state *state)
{
    static const char *const kinds[] = {[ENTRY_NONE] = "nothing",
                                        [ENTRY_FILE] = "a file",
                                        [ENTRY_DIR] = "a folder",
                                        [ENTRY_SYMLINK] = "a link",
                                        [ENTRY_OTHER] = "a special file"};
    return kinds[state->type];
}

/* What lines cannot show gets a sentence, which patch passes over. */
static int describe(struct differ *self, const struct row *row, struct buf contents[2],
                    struct buf *out, struct error *err)
{
    const struct path_state *near = &row->state[SIDE_NEAR], *far = &row->state[SIDE_FAR];
    struct buf names[2] = {0};
    const char *labels[2];
    bool binary = false, has_link = false;
    for (enum side side = SIDE_NEAR; side <= SIDE_FAR; side++) {
        put_label(&names[side], side, row);
        labels[side] = buf_text(&names[side]) ? (char *)names[side].data : row->path;
        binary |= is_binary((struct bytes){contents[side].data, contents[side].len});
        has_link |= row->state[side].type == ENTRY_SYMLINK;
    }
    const char *name = labels[path_state_has_contents(near) ? SIDE_NEAR : SIDE_FAR];
    bool only_mode = row->reason >= REASON_MODE_NEAR && row->reason <= REASON_MODE_BOTH;
    int rc = 0;
    bool one_sided = !near->type || !far->type;
    if (one_sided && !has_link && !near->size && !far->size)
        buf_printf(out, "%s is empty, and exists only %s\n", name, near->type ? "here" : "there");
    else if (near->type != far->type && (has_link || !one_sided))
        buf_printf(out, "%s is %s there and %s here\n", name, kind_of(far), kind_of(near));
    else if (near->type == far->type && !has_link && (only_mode || (near->mode ^ far->mode) & 0100))
        buf_printf(out, "%s has mode %03o there and %03o here\n", name, far->mode, near->mode);
    for (enum side side = SIDE_NEAR; side <= SIDE_FAR; side++)
        if (row->state[side].type == ENTRY_SYMLINK && buf_text(&contents[side]))
            buf_printf(out, "%s leads to %s\n", labels[side], (char *)contents[side].data);
    if (binary && !only_mode)
        buf_printf(out, "Binary files %s and %s differ\n", labels[SIDE_FAR], labels[SIDE_NEAR]);
    else if (!only_mode && !has_link)
        rc = run_diff(self, contents, labels, out, err);
    buf_free(&names[SIDE_NEAR]);
    buf_free(&names[SIDE_FAR]);
    return rc;
}

/* In pieces, so that on a terminal all control characters but tabs and line ends are escaped. */
static void print(struct report *report, char *text)
{
    for (size_t len; *text; text += len + 1) {
        len = strcspn(text, "\t\n");
        char end = text[len];
        text[len] = '\0';
        report_result(report, text, end ? end : '\n');
        if (!end)
            break;
    }
}

static int show_row(struct differ *self, const struct row *row, const struct op *starts[2],
                    struct error *err)
{
    struct buf contents[2] = {0}, *text = &self->summary->diff;
    struct error why = {0};
    int rc = 0;
    for (enum side side = SIDE_NEAR; !rc && side <= SIDE_FAR; side++)
        rc = read_rest(self, row, side, starts[side], &contents[side], &why, err);
    if (!rc && why.code) {
        report_error(self->report, &why);
        summary_add_failure(self->summary, &why);
    } else if (!rc) {
        rc = describe(self, row, contents, text, err);
    }
    if (!rc && !buf_text(text))
        rc = error_set(err, ERR_NOMEM, "cannot compare %s", row->path);
    if (!rc && !self->summary->args->cli.json) {
        print(self->report, (char *)text->data);
        buf_clear(text);
    }
    buf_free(&contents[SIDE_NEAR]);
    buf_free(&contents[SIDE_FAR]);
    return rc;
}

static int show_group(struct differ *self, const struct row **rows, size_t count, struct error *err)
{
    struct batch starts[2] = {0};
    int rc = 0;
    for (enum side side = SIDE_NEAR; !rc && side <= SIDE_FAR; side++) {
        for (size_t i = 0; i < count; i++)
            add_read(&starts[side], rows[i], side, 0, START_BYTES);
        rc = execute(self, side, &starts[side], err);
    }
    for (size_t i = 0; !rc && i < count; i++)
        rc = show_row(self, rows[i],
                      (const struct op *[]){&starts[SIDE_NEAR].ops[i], &starts[SIDE_FAR].ops[i]},
                      err);
    batch_free(&starts[SIDE_NEAR]);
    batch_free(&starts[SIDE_FAR]);
    return rc;
}

int unified_diff_show(struct summary *summary, const struct sync_job *job, struct endpoint *far,
                      const struct table *table, struct error *err)
{
    struct differ self = {summary,
                          summary->args->cli.report,
                          {job->near, far},
                          job->max_bytes ? job->max_bytes : TEXT_MAX_BYTES};
    int rc = 0;
    for (size_t i = 0; !rc && i < table->count;) {
        const struct row *rows[GROUP_FILES];
        size_t count = 0;
        for (; i < table->count && count < GROUP_FILES; i++)
            if (is_wanted(&self, job, &table->rows[i]))
                rows[count++] = &table->rows[i];
        rc = count ? show_group(&self, rows, count, err) : 0;
    }
    for (enum side side = SIDE_NEAR; side <= SIDE_FAR; side++)
        if (self.copies[side])
            fclose(self.copies[side]);
    return rc;
}
