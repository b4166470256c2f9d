/* The `spec` of a submission, up to each engine's verdict. */
#include "fuzz.h"
#include "job/engines.h"
#include "job/fields.h"
#include "job/gpu_choice.h"
#include "job/validate.h"

/* Whatever names a job is pinned to, its need is read back from the store as it was. */
static void check_stored_need(const Spec *spec)
{
    g_autoptr(Resources) need = spec_need(spec);
    g_autoptr(Resources) each = spec_need_of_host(spec);

    resources_set_hosts(need, &(HostNeed){spec->hosts, each, .pinned = spec->nodes});

    g_autofree char *text = resources_encode(need);
    g_autoptr(Resources) read_back = resources_decode(text);
    g_autofree char *again = resources_encode(read_back);

    g_assert_cmpstr(text, ==, again);
    g_assert_cmpstrv(read_back->hosts->pinned, spec->nodes);
}

void fuzz(const char *input, size_t size)
{
    Error *err = NULL;
    g_autoptr(json_t) json = json_parse(input, size, &err);
    g_autoptr(Spec) spec = json ? spec_from_json(json, &err) : NULL;

    if (!fuzz_accepted(spec && spec_complete(spec, &err), &err) || !spec)
        return;
    fuzz_check_spec(spec);
    check_stored_need(spec);
    fuzz_accepted(spec_check_no_gpu_choice(spec, &err), &err);
    for (const EngineKind *const *kind = engine_kinds; *kind; kind++)
        fuzz_accepted(engine_kind_accepts(*kind, spec, NULL, &err), &err);
}
