#include "cli/snapshot/provenance.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/home.h"
#include "cli/client/client.h"
#include "cli/snapshot/ignore.h"
#include "cli/ssh/ssh.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"

enum {
    GIT_TIMEOUT_MS = 30000
};

static bool read_tree(Code *code, const char *top, const Code *earlier, Error **err)
{
    g_autoptr(Home) home = home_open(err);
    const Git git = {environ, top, GIT_TIMEOUT_MS};

    return home && code_read(code, &git, earlier, home->state_dir, err);
}

/* A repository of the home directory is for its dot files, and not for each project below it. */
void provenance_record(Code *code, const char *directory, Error **err)
{
    g_autofree char *top = git_find_top(directory);
    g_autofree char *home = top ? realpath(g_get_home_dir(), NULL) : NULL;
    g_autofree char *real = top ? realpath(directory, NULL) : NULL;
    bool is_below_home = top && g_strcmp0(top, home) == 0 && g_strcmp0(top, real) != 0;
    g_autoptr(GString) tracked = is_below_home ? git_run(&(Git){environ, real, GIT_TIMEOUT_MS},
                                                         GIT_ARGS("ls-files"), NULL, NULL)
                                               : NULL;

    /* The patch is stored on the queue's machine, from which a .chipqignore keeps things. */
    code->withholds = remote_is_set() ? ignore_excludes : NULL;
    if (top && (!is_below_home || (tracked && tracked->len > 0)))
        read_tree(code, top, NULL, err);
}

/* The work tree's code in words, if that is no longer the recorded one; or NULL. */
static char *describe_if_changed(const Code *recorded)
{
    g_auto(Code) now = {0};
    g_autoptr(Error) ignored = NULL;

    if (!recorded->root || !read_tree(&now, recorded->root, recorded, &ignored) || !now.root)
        return NULL;
    return code_describe(&now);
}

bool provenance_is_current(const Code *recorded)
{
    g_auto(Code) now = {0};

    return read_tree(&now, recorded->root, recorded, NULL) && !now.root;
}

static bool runs_in_place(const json_t *job)
{
    return !json_has(job, "snapshot");
}

/* An administrator must not run git in another's repository, whose settings name programs. */
static bool is_own(const json_t *job)
{
    return remote_is_set() || json_get_int(job, "owner") == geteuid();
}

void provenance_print_rows(const json_t *job, void (*print_row)(const char *name, char *value))
{
    const json_t *shown = json_object_get(job, "code");
    g_auto(Code) code = code_from_json(shown);
    g_autofree char *now = runs_in_place(job) && !json_has(job, "ended_at") && is_own(job)
                               ? describe_if_changed(&code)
                               : NULL;

    if (code.root)
        print_row("code", code_describe(&code));
    if (json_has(shown, "patch"))
        print_row("patch", g_strdup_printf("chipq show --patch %" PRId64, json_get_int(job, "id")));
    if (now)
        print_row("code now",
                  g_strconcat("changed since submission, and the job runs in place: ", now, NULL));
}

bool provenance_print_patch(const json_t *job, Error **err)
{
    const json_t *code = json_object_get(job, "code");
    g_autofree char *patch = json_dup_bytes(json_object_get(code, "patch"));
    g_autofree char *label = label_of(job);

    if (json_get_bool(job, "private")) {
        fail(err, ERROR_FORBIDDEN, "you may not see the code of %s, which is %s's", label,
             json_get_string(job, "user"));
        return error_remedy(err, "ask them");
    }
    if (!json_has(code, "root")) {
        fail(err, ERROR_NOT_FOUND, "no code is recorded for %s", label);
        return error_remedy(err, "submit jobs from a git work tree");
    }
    if (json_get_bool(code, "patch_is_partial"))
        say("warning: the patch lacks some changes, such as key files or large ones; "
            "`chipq show --json %" PRId64 "` lists all that had changed",
            json_get_int(job, "id"));
    fputs(patch ? patch : "", stdout);
    return true;
}

/* Returns whether it is the first time for that key, which is consumed. */
static bool is_first(char *key)
{
    static GHashTable *seen;

    if (!seen)
        seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return g_hash_table_add(seen, key);
}

void provenance_tell_if_stale(const json_t *job)
{
    int64_t id = json_get_int(job, "id");
    int64_t sweep = json_get_int(json_object_get(job, "member"), "sweep");
    g_autoptr(Error) ignored = NULL;
    g_autoptr(json_t) full =
        is_own(job) && is_first(g_strdup_printf("%" PRId64, sweep ? sweep : id))
            ? client_get(&ignored, "/v1/jobs/%" PRId64, id)
            : NULL;
    g_auto(Code) code = code_from_json(json_object_get(full, "code"));
    bool is_new = code.root && is_first(g_strdup_printf("%d %s %s", runs_in_place(full), code.root,
                                                        code.digest ? code.digest : ""));
    g_autofree char *now = is_new ? describe_if_changed(&code) : NULL;

    if (!now)
        return;

    g_autofree char *label = label_of(job);
    g_autofree char *then = code_describe(&code);

    if (runs_in_place(full)) {
        say("%s runs in place, and its code has changed since it was submitted with %s", label,
            then);
        say("%s now has %s", code.root, now);
        return;
    }
    say("%s runs the code as it was submitted (%s), which is older than the directory's", label,
        then);
    say("%s has changed, and has %s; to run that: chipq rerun %" PRId64 " --code current",
        code.root, now, id);
}
