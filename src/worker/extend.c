#include "worker/extend.h"

#include <inttypes.h>

#include "base/home.h"
#include "base/tool.h"

enum {
    TIMEOUT_MS = 60 * 1000
};

static bool extend_rank(const Task *task, const json_t *rank, Error **err)
{
    g_auto(GStrv) way_in = json_dup_bytes_list(json_object_get(rank, "way_in"));
    g_autofree char *control = json_dup_bytes(json_object_get(rank, "control"));
    g_autofree char *init = program_find("chipq-init", err);
    AUTO_STRINGS argv = {0};

    if (!init)
        return false;
    strings_add_all(&argv,
                    way_in && *way_in ? (const char **)way_in : (const char *[]){init, NULL});
    strings_add_all(&argv, (const char *[]){"enter", control ? control : "", "limit", NULL});
    strings_printf(&argv, "%" PRId64, json_get_int(task->question, "timeout_ms"));
    return tool_succeeds(&(Tool){(const char **)argv.items, (const char **)task_environment(task),
                                 .timeout_ms = TIMEOUT_MS},
                         err);
}

bool extend_ranks(const Task *task, Error **err)
{
    json_for_item(rank, json_object_get(task->question, "ranks")) {
        if (!extend_rank(task, rank, err)) {
            error_context(err, "cannot tell job %" PRId64 " its new time limit", task->job_id);
            return error_remedy(err, "see `chipq why %" PRId64 "`, and try again", task->job_id);
        }
    }
    return true;
}
