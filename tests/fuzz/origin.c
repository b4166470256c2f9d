/* The `origin` of a submission, and the status that git gives for it. */
#include "job/origin.h"
#include "fuzz.h"

void fuzz(const char *input, size_t size)
{
    Error *err = NULL;
    g_autoptr(GString) output = g_string_new_len(input, (gssize)size);
    g_auto(GitStatus) status = git_status_parse(output);
    g_autoptr(json_t) json = json_parse(input, size, &err);
    g_autoptr(Origin) origin = json ? origin_from_json(json, &err) : NULL;

    for (guint i = 0; i < status.changed->len; i++)
        g_assert(*(char *)status.changed->pdata[i]);
    if (!fuzz_accepted(origin, &err))
        return;

    g_autoptr(json_t) written = origin_to_json(origin);
    g_autoptr(Origin) copy = origin_from_json(written, &err);

    fuzz_accepted(true, &err);

    g_autoptr(json_t) again = origin_to_json(copy);

    fuzz_assert_same(written, again);
}
