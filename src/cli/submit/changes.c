#include "cli/submit/changes.h"

#include <stdlib.h>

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

bool job_changes_read(JobChanges *changes, const Args *args, Error **err)
{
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

/* What was typed is sent even if it looks the same, since the server may start from another value.
 */
void job_changes_amend(const JobChanges *changes, json_t *body)
{
    const json_t *spec = json_object_get(body, "spec");
    json_t *patch = spec_json_diff(changes->base, spec);

    json_for_member(name, texts, changes->args->flags)
        if (!json_object_get(patch, name) && !g_str_equal(name, "env_file"))
            json_object_set_new(patch, name, json_pack("O?", json_object_get(spec, name)));
    for (const char *const *option = args_values(changes->args, "--unset"); option && *option;
         option++) {
        g_autofree char *name = g_strdelimit(g_strdup(*option + strspn(*option, "-")), "-", '_');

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
    if (!spec_import_env(spec, err) || !spec_find_secrets(spec, environ, err))
        return NULL;

    json_t *body =
        json_pack("{s:o, s:o}", "spec", spec_to_brief_json(spec), "origin", origin_to_json(origin));

    job_changes_amend(changes, body);
    return body;
}
