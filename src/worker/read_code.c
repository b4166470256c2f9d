#include "worker/read_code.h"

enum {
    GIT_TIMEOUT_MS = 30000
};

json_t *task_read_code(const Task *task, Error **err)
{
    const Code *earlier = &task->origin->code;
    g_auto(GStrv) env = spec_without_secrets(task->spec, task->origin->env);
    g_auto(Code) now = {.env_files = g_strdupv(earlier->env_files)};

    if (!code_read(&now, &(Git){env, earlier->root, GIT_TIMEOUT_MS}, NULL, task->queue, err))
        return NULL;
    return json_pack("{s:o}", "code", code_to_json(&now, true));
}
