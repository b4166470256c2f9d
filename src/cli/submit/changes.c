#include "cli/submit/changes.h"

#include <stdlib.h>

#include "base/text.h"
#include "cli/args/job_args.h"
#include "cli/client/client.h"
#include "cli/client/connection.h"
#include "cli/ssh/ssh.h"
#include "job/grid.h"
#include "job/patch.h"

void job_changes_clear(JobChanges *changes)
{
    json_decref(changes->job);
    json_decref(changes->base);
    g_clear_pointer(&changes->spec, spec_free);
}

/* Through CHIPQ_HOST, a job's other paths are the server's to anchor. */
static bool anchor(Spec *spec, Error **err)
{
    g_autofree char *here = realpath(".", NULL);
    g_autoptr(Spec) code = spec_new();

    if (!here) {
        fail_errno(err, "cannot find the current directory");
        return error_remedy(err, "cd to another");
    }
    code->working_dir = g_steal_pointer(&spec->working_dir);
    spec_anchor(code, here);
    spec->working_dir = g_steal_pointer(&code->working_dir);
    if (!remote_is_named())
        spec_anchor(spec, here);
    return true;
}

/* Or else `update 7 8 --gpus 2` would make "8 --gpus 2" the command of job 7. */
static bool check_command_marked(const Args *args, Error **err)
{
    guint length = g_strv_length(args->operands + 1);

    if (length == 0 || g_str_equal(args->words[g_strv_length(args->words) - length - 1], "--"))
        return true;
    fail(err, ERROR_INVALID, "%s takes one job, and does not expect '%s'", args->command->name,
         args->operands[1]);
    return error_remedy(err, "for several jobs, run it once for each; put -- before a new command");
}

static char *unset_name(const char *option)
{
    return g_strdelimit(g_strdup(option + strspn(option, "-")), "-", '_');
}

static bool check_unset(const Args *args, Error **err)
{
    for (const char *const *option = args_values(args, "--unset"); option && *option; option++) {
        g_autofree char *name = unset_name(*option);

        if (g_str_equal(name, "env_file")) {
            fail(err, ERROR_INVALID,
                 "the variables of an --env-file have become the job's secrets");
            return error_remedy(err, "to take out all its secrets, give --unset secret");
        }
    }
    return true;
}

bool job_changes_read(JobChanges *changes, const Args *args, Error **err)
{
    if (!check_command_marked(args, err) || !check_unset(args, err))
        return false;
    *changes = (JobChanges){client_get_job(args->operands[0], err), .args = args};
    if (!changes->job)
        return false;

    g_autoptr(json_t) shown = json_copy(json_object_get(changes->job, "spec"));

    json_object_del(shown, "env");
    json_object_del(shown, "secret");

    Spec *base = spec_from_json(shown, err);

    if (!base)
        return false;
    changes->base = spec_to_brief_json(base);
    changes->spec = job_args_read_over(args, base, err);
    return changes->spec && anchor(changes->spec, err) && spec_import_rows(changes->spec, err);
}

/* What was typed is sent even if it looks the same: the server may start from another value. */
void job_changes_amend(const JobChanges *changes, json_t *body)
{
    const json_t *spec = json_object_get(body, "spec");
    json_t *patch = spec_json_diff(changes->base, spec);

    /* Its placeholders may have been filled in here, and that is no choice of a directory. */
    json_object_del(patch, "job_dir");
    json_for_member(name, texts, changes->args->flags)
        if (!json_object_get(patch, name) && !g_str_equal(name, "env_file"))
            json_object_set_new(patch, name, json_pack("O?", json_object_get(spec, name)));
    for (const char *const *option = args_values(changes->args, "--unset"); option && *option;
         option++) {
        g_autofree char *name = unset_name(*option);

        json_object_set_new(patch, name, json_null());
    }
    if (json_has(patch, "command") && json_has(spec, "shell"))
        json_object_set_new(patch, "shell", json_true());
    json_object_set_new(body, "spec", patch);
}

json_t *job_changes_request(const JobChanges *changes, Error **err)
{
    Spec *spec = changes->spec;
    g_autoptr(Origin) origin = origin_capture(err);

    if (!origin)
        return NULL;
    g_strfreev(origin->env);
    origin->env = spec_copy_secrets(spec, environ, g_new0(char *, 1));
    origin->passed = spec_passed_names(spec);
    origin->code.env_files = g_strdupv(spec->secret_files);
    if (!spec_import_env(spec, err) || !spec_find_secrets(spec, environ, err))
        return NULL;

    json_t *body =
        json_pack("{s:o, s:o}", "spec", spec_to_brief_json(spec), "origin", origin_to_json(origin));

    job_changes_amend(changes, body);
    return body;
}
