#include "server/api/slices.h"

#include "job/slice.h"
#include "job/validate.h"
#include "server/core/tasks.h"

static json_t *on_looked_up(Call *call, json_t *found, Error **err)
{
    const PoolConfig *pool =
        config_find_pool(call->server->config, json_string_value(call->saved), NULL);

    if (pool && pool_is_slice(pool))
        tpus_note_slice(call->api->services.tpus, pool, found, *err);
    call->has_seen_slice = true;
    g_clear_pointer(err, error_free);
    return call->handler(call, err);
}

static bool look_up(const Call *call, const PoolConfig *pool, Origin *origin, Error **err)
{
    CloudLookup lookup = {"resolve", pool->settings.cluster.tpu_name,
                          .job_id = store_last_id(call->server->store) + 1,
                          .asker = call_user(call)};
    Call *later = call_suspend(call, on_looked_up, json_string(pool->name));

    if (!cloud_lookup_begin(call->server, &lookup, pool, origin, call_resume, later, err))
        call_free(later);
    return false;
}

/* On one host with no chips, it would train on the CPU without a word. */
static bool refuse_unknown(const PoolConfig *pool, const Error *cause, Error **err)
{
    fail(err, ERROR_INVALID, "cannot tell how large the pool %s is: %s", pool->name,
         cause ? cause->message : "its settings have just changed");
    return error_remedy(err, "%s. Or give its type, as in --tpu v4-32, and the job waits for it",
                        cause && cause->remedy ? cause->remedy : "try again");
}

bool slice_admit_job(const Call *call, const PoolConfig *pool, Origin *origin, Spec *spec,
                     Error **err)
{
    if (!pool_is_slice(pool) || !(slice_decides_for(spec) || spec->tpu || spec->hosts > 1))
        return true;

    KnownSlice known = tpus_recall_slice(call->api->services.tpus, pool);

    if (!known.is_fresh && !call->has_seen_slice)
        return look_up(call, pool, origin, err);
    if (!known.tpu)
        return !slice_decides_for(spec) || refuse_unknown(pool, known.error, err);
    return slice_settle_job(known.tpu, spec, err) && spec_complete(spec, err);
}
