/* sbatch is given the user's script with one line added after its directives, which hands over to
 * `run` in the job's notes. That starts a copy of the script, as Slurm would have. Ours has the
 * script's own path while sbatch reads it, so the job's name and Command stay what they were. */
#include "sync/endpoint/slurm/job_script.h"

#include "base/path.h"
#include "base/text.h"
#include "os/io.h"
#include "sync/endpoint/slurm/job_reading.h"
#include "sync/endpoint/slurm/slurm_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOTE_ASIDE "aside"

/* To put the job's folders first on PYTHONPATH would let src/logging.py hide the standard module.
 * So only what leads into the live folder, or another job's, is bent: entries of sys.path, and the
 * finders that editable installs add. */
static const char SITE_CUSTOMIZE[] =
    "import os, sys\n"
    "\n"
    "def _stay_in_job(live, job):\n"
    "    def bend(path):\n"
    "        real = os.path.realpath(path)\n"
    "        jobs = os.path.dirname(job) + '/'\n"
    "        if real.startswith(jobs):  # a job has run pip install -e\n"
    "            twin = os.path.join(job, *real[len(jobs):].split('/')[1:])\n"
    "            twin = twin if os.path.exists(twin) else path\n"
    "        elif (real + '/').startswith(live + '/'):\n"
    "            twin = job + real[len(live):]\n"
    "        else:\n"
    "            return path\n"
    "        return path if os.path.realpath(twin) == real else twin\n"
    "\n"
    "    def bend_finder(finder, find):\n"
    "        def find_spec(name, *args, **kwargs):\n"
    "            spec = find(name, *args, **kwargs)\n"
    "            if spec and spec.has_location and bend(spec.origin) != spec.origin:\n"
    "                from importlib.util import spec_from_file_location\n"
    "                return spec_from_file_location(name, bend(spec.origin))\n"
    "            return spec\n"
    "        finder.find_spec = staticmethod(find_spec) if isinstance(finder, type) else "
    "find_spec\n"
    "\n"
    "    sys.path[:] = [bend(path) for path in sys.path]\n"
    "    for finder in sys.meta_path:\n"
    "        module = sys.modules.get(getattr(finder, '__module__', ''))\n"
    "        if hasattr(module, 'MAPPING'):\n"
    "            for name, path in module.MAPPING.items():\n"
    "                module.MAPPING[name] = bend(path)\n"
    "            for paths in getattr(module, 'NAMESPACES', {}).values():\n"
    "                paths[:] = [bend(path) for path in paths]\n"
    "        elif 'editable' in getattr(module, '__name__', '') and hasattr(finder, 'find_spec'):\n"
    "            bend_finder(finder, finder.find_spec)\n"
    "\n"
    "_notes = os.path.dirname(os.path.abspath(__file__))\n"
    "sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _notes]\n"
    "if 'HPCSYNC_LIVE_DIR' in os.environ:\n"
    "    _stay_in_job(os.environ['HPCSYNC_LIVE_DIR'], os.path.dirname(_notes))\n"
    "\n"
    "# The site's own module of this name still gets its turn.\n"
    "_this = sys.modules.pop(__name__)\n"
    "try:\n"
    "    import sitecustomize\n"
    "except ImportError:\n"
    "    sys.modules[__name__] = _this\n";

/* Slurm sends some signals to this process alone (--signal=B:), and others to the whole job. The
 * script must get each once, and an idle process tells the two apart by dying of the second kind.
 */
static const char NOTE_ENDING[] =
    "hpcsync_note=$HPCSYNC_JOB_DIR/" JOB_NOTES_NAME "/ended.$SLURM_ARRAY_TASK_ID\n"
    "rm -f \"$hpcsync_note\"\n"
    "(trap - INT QUIT; exec \"$@\") <&0 &\n"
    "script=$! state= SECONDS=0\n"
    "exec 2>/dev/null\n"
    "post_witness() { (trap - INT QUIT; exec sleep 999999999) & witness=$!; }\n"
    "note() {\n"
    "    echo \"${SLURM_ARRAY_TASK_ID:--} $SLURM_JOB_ID $1 $2 $SECONDS $(date +%s)\" \\\n"
    "        \"${SLURMD_NODENAME:--}\" >\"$hpcsync_note\"\n"
    "}\n"
    "stopped() {\n"
    "    state=CANCELLED\n"
    "    note $state -\n"
    "    [[ $(squeue -h -j \"$SLURM_JOB_ID\" -o %r) != *TimeLimit* ]] || state=TIMEOUT\n"
    "    note $state -\n"
    "}\n"
    "pass_on() {\n"
    "    signalled=1\n"
    "    sleep 0.2\n"
    "    if kill -0 $witness; then kill -$1 $script; return; fi\n"
    "    post_witness\n"
    "    [ $1 != TERM ] || stopped\n"
    "}\n"
    "post_witness\n"
    "for name in HUP INT QUIT ABRT USR1 USR2 ALRM TERM URG XCPU; do\n"
    "    trap \"pass_on $name\" $name\n"
    "done\n"
    "signalled=1\n"
    "while [ \"$signalled\" ]; do\n"
    "    signalled=\n"
    "    wait $script\n"
    "    status=$?\n"
    "done\n"
    "[ $status = 0 ] && : ${state:=COMPLETED}\n"
    "note ${state:-FAILED} $status\n"
    "kill $witness\n"
    "exit $status\n";

/* ---- Our files ---- */

static int put_note(struct job_store *store, const char *folder, const char *name, const char *text,
                    size_t len, struct error *err)
{
    const char *path = job_store_text(store, "%s/" JOB_NOTES_NAME "/%s", folder, name);
    return tree_put_file(store->writer, &(struct tree_put){path, 0700, TREE_NO_MTIME, TREE_DIRECT},
                         text, len, err);
}

/* As the kernel reads a first line: the interpreter, and the rest as one word. To run that rather
 * than the script works on a mount with noexec too. */
static void put_interpreter(struct job_store *store, const char *text, struct buf *out)
{
    const char *at = text + strlen("#!");
    for (int i = 0; i < 2; i++) {
        at += strspn(at, " \t");
        size_t len = strcspn(at, i ? "\n" : " \t\n");
        while (len && strchr(" \t", at[len - 1]))
            len--;
        if (len) {
            buf_puts(out, " ");
            text_put_shell_word(out, job_store_text(store, "%.*s", (int)len, at));
        }
        at += len;
    }
}

static int put_runner(struct job_store *store, const char *folder, const char *text,
                      struct error *err)
{
    struct buf run = {0};
    buf_puts(&run, "export HPCSYNC_LIVE_DIR=");
    text_put_shell_word(&run, store->root);
    buf_puts(&run, " HPCSYNC_JOB_DIR=");
    text_put_shell_word(&run, job_store_text(store, "%s/%s", store->dir, folder));
    buf_puts(&run, "\nexport PYTHONPATH=$HPCSYNC_JOB_DIR/" JOB_NOTES_NAME
                   "${PYTHONPATH:+:$PYTHONPATH}\nset --");
    put_interpreter(store, text, &run);
    buf_puts(&run, " \"$HPCSYNC_JOB_DIR/" JOB_NOTES_NAME "/script\" \"$@\"\n");
    buf_puts(&run, slurm_queue_has_history(store->shell) ? "exec \"$@\"\n" : NOTE_ENDING);
    int rc = run.failed ? error_set(err, ERR_NOMEM, "cannot write the job's script")
                        : put_note(store, folder, "run", (const char *)run.data, run.len, err);
    if (!rc)
        rc = put_note(store, folder, "sitecustomize.py", SITE_CUSTOMIZE, strlen(SITE_CUSTOMIZE),
                      err);
    buf_free(&run);
    return rc;
}

static const char *quoted(struct job_store *store, const char *text)
{
    struct buf word = {0};
    text_put_shell_word(&word, text);
    store->failed |= !buf_text(&word);
    const char *kept = job_store_text(store, "%s", word.failed ? "" : buf_text(&word));
    buf_free(&word);
    return kept;
}

/* The job may start before the frozen script is back in its place, so it sees to that too. */
static void put_stand_in(struct job_store *store, const struct job_script *script,
                         const struct buf *original, struct buf *out)
{
    const char *text = (const char *)original->data, *directives = text + strcspn(text, "\n");
    const char *rest = directives;
    for (; *rest && strchr("#\n\r", rest[1 + strspn(rest + 1, " \t")]); rest += strcspn(rest, "\n"))
        rest++;
    buf_printf(out, "#!/bin/bash%.*s\n", (int)(rest - directives), directives);
    if (script->swapped)
        buf_printf(out, "mv -f %s %s 2>/dev/null; ",
                   quoted(store, job_store_note(store, script->folder, NOTE_ASIDE)),
                   quoted(store, job_store_text(store, "%s/%s", store->dir, script->swapped)));
    buf_printf(out, ". %s; exit # hpcsync runs a copy of this script",
               quoted(store, job_store_note(store, script->folder, "run")));
    buf_put(out, rest, original->len - (rest - text));
}

static int stand_in_for(struct job_store *store, struct job_script *script, const char **word,
                        const char *path, const struct buf *original, struct error *err)
{
    const char *own = job_store_text(store, "%s/%s/", store->dir, script->folder);
    char *real = realpath(path, NULL);
    const char *place = real && text_starts_with(real, own)
                            ? job_store_text(store, "%s", real + strlen(store->dir) + 1)
                            : NULL;
    free(real);
    const char *aside = job_store_text(store, "%s/" JOB_NOTES_NAME "/" NOTE_ASIDE, script->folder);
    if (place && tree_move(store->writer, place, &(struct tree_put){aside}, err))
        return err->code;
    script->swapped = place;
    if (!place) {
        place =
            job_store_text(store, "%s/" JOB_NOTES_NAME "/as/%s", script->folder, path_base(path));
        *word = job_store_text(store, "%s/%s", store->dir, place);
    }
    struct buf text = {0};
    put_stand_in(store, script, original, &text);
    int rc = text.failed
                 ? error_set(err, ERR_NOMEM, "cannot write the job's script")
                 : tree_put_file(store->writer, &(struct tree_put){place, 0600, TREE_NO_MTIME},
                                 text.data, text.len, err);
    buf_free(&text);
    return rc;
}

/* ---- sbatch's words ---- */

static int keep_script(struct job_store *store, struct job_script *script, const char *text,
                       size_t len, struct error *err)
{
    if (job_reading_check(store, script, text, err) ||
        put_note(store, script->folder, "script", text, len, err))
        return err->code;
    return put_runner(store, script->folder, text, err);
}

static int take_wrapped(struct job_store *store, struct job_script *script, const char **word,
                        struct error *err)
{
    const char *equals = strchr(*word, '='), *command = equals ? equals + 1 : word[1];
    const char *text = job_store_text(store, "#!/bin/sh\n%s\n", command);
    word[!equals] = job_store_text(store, "%sexec /bin/bash %s", equals ? "--wrap=" : "",
                                   quoted(store, job_store_note(store, script->folder, "run")));
    return keep_script(store, script, text, strlen(text), err);
}

/* We do not know which of sbatch's options take a value, so the script is the first word that names
 * one. */
static int take_if_script(struct job_store *store, struct job_script *script, const char **word,
                          bool *found, struct error *err)
{
    const char *path = **word == '/' ? *word : job_store_text(store, "%s/%s", script->start, *word);
    const struct job_file *sent = script->sent;
    bool is_sent = sent && sent->mark + 2 == (uint64_t)(word - script->argv);
    *found = is_sent || job_message_is_script(path);
    if (!*found)
        return 0;
    struct buf text = {0};
    int rc = 0;
    if (is_sent && !job_store_is_frozen(store, path))
        buf_put(&text, sent->data.data, sent->data.len);
    else
        rc = io_read_file(AT_FDCWD, path, JOB_SCRIPT_MAX_BYTES, &text, err);
    if (!rc && (!buf_text(&text) || text.len < strlen("#!")))
        rc = error_set(err, ERR_NOMEM, "cannot read %s", path);
    if (!rc)
        rc = keep_script(store, script, buf_text(&text), text.len, err);
    if (!rc)
        rc = stand_in_for(store, script, word, path, &text, err);
    buf_free(&text);
    return rc;
}

int job_script_prepare(struct job_store *store, struct job_script *script, struct error *err)
{
    bool found = false;
    for (const char **word = script->argv + 1; *word && !found; word++) {
        if (text_starts_with(*word, "--wrap=") || (!strcmp(*word, "--wrap") && word[1]))
            return take_wrapped(store, script, word, err);
        if (text_lists("-J --job-name -i --input -o --output -e --error --comment", ' ', *word))
            word += word[1] != NULL;
        else if (**word != '-' && take_if_script(store, script, word, &found, err))
            return err->code;
    }
    return 0;
}

int job_script_restore(struct job_store *store, const struct job_script *script, struct error *err)
{
    const char *aside = job_store_text(store, "%s/" JOB_NOTES_NAME "/" NOTE_ASIDE, script->folder);
    if (script->swapped &&
        tree_move(store->writer, aside, &(struct tree_put){script->swapped}, err))
        return err->sys == ENOENT ? 0 : err->code;
    return 0;
}
