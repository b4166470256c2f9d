#include "queue/sched/faulty_host.h"

void host_result_free(void *data)
{
    HostResult *result = data;

    g_strfreev(result->values);
    g_strfreev(result->hosts);
    g_free(result->failure);
    g_free(result);
}

static bool is_on(const HostResult *result, const char *host)
{
    return g_strv_contains((const char *const *)result->hosts, host);
}

static bool has_succeeded_on(const GPtrArray *results, const char *host)
{
    for (guint i = 0; i < results->len; i++)
        if (!((HostResult *)results->pdata[i])->failure && is_on(results->pdata[i], host))
            return true;
    return false;
}

typedef bool Likeness(const HostResult *a, const HostResult *b);

static bool is_same_work(const HostResult *a, const HostResult *b)
{
    return a->work == b->work;
}

static bool is_same_sweep(const HostResult *a, const HostResult *b)
{
    return a->sweep && a->sweep == b->sweep;
}

static bool fails_on_good_host(const GPtrArray *results, const HostResult *failure,
                               Likeness *is_alike)
{
    for (guint i = 0; i < results->len; i++) {
        const HostResult *other = results->pdata[i];

        if (other->failure && is_alike(other, failure) && !is_on(other, *failure->hosts) &&
            has_succeeded_on(results, *other->hosts))
            return true;
    }
    return false;
}

/* An earlier success would say nothing, since the data may have changed after it. */
static const HostResult *find_success(const GPtrArray *results, const HostResult *failure,
                                      Likeness *is_alike)
{
    const HostResult *found = NULL;

    for (guint i = 0; i < results->len; i++) {
        const HostResult *other = results->pdata[i];

        if (other->failure || !is_alike(other, failure))
            continue;
        if (is_on(other, *failure->hosts) && is_alike == is_same_sweep)
            return NULL;
        if (!found && !is_on(other, *failure->hosts) && other->ended_ms >= failure->started_ms)
            found = other;
    }
    return found && !fails_on_good_host(results, failure, is_alike) ? found : NULL;
}

static bool has_job(const GArray *evidence, int64_t job_id)
{
    for (guint i = 0; i < evidence->len; i++)
        if (g_array_index(evidence, HostEvidence, i).failure->job_id == job_id)
            return true;
    return false;
}

/* Whether the failure might be due to that value. */
static bool rests_on(const HostEvidence *item, const char *value)
{
    return !is_same_work(item->failure, item->success) &&
           g_strv_contains((const char *const *)item->failure->values, value);
}

static bool has_succeeded_with(const GPtrArray *results, int64_t sweep, const char *value)
{
    for (guint i = 0; i < results->len; i++) {
        const HostResult *result = results->pdata[i];

        if (!result->failure && result->sweep == sweep &&
            g_strv_contains((const char *const *)result->values, value))
            return true;
    }
    return false;
}

/* The most failures that one bad value would explain. */
static guint count_doubtful(const GPtrArray *results, const GArray *evidence)
{
    guint most = 0;

    for (guint i = 0; i < evidence->len; i++) {
        const HostResult *failure = g_array_index(evidence, HostEvidence, i).failure;

        for (char **value = failure->values; value && *value; value++) {
            guint count = 0;

            if (has_succeeded_with(results, failure->sweep, *value))
                continue;
            for (guint k = 0; k < evidence->len; k++)
                count += rests_on(&g_array_index(evidence, HostEvidence, k), *value);
            most = MAX(most, count);
        }
    }
    return most;
}

GArray *faulty_host_evidence(const GPtrArray *results, const char *host)
{
    g_autoptr(GArray) evidence = g_array_new(false, false, sizeof(HostEvidence));

    for (guint i = results->len; i-- > 0;) {
        HostEvidence item = {results->pdata[i], NULL};

        if (!is_on(item.failure, host))
            continue;
        if (!item.failure->failure)
            break;
        item.success = find_success(results, item.failure, is_same_work);
        if (!item.success)
            item.success = find_success(results, item.failure, is_same_sweep);
        if (item.success && !has_job(evidence, item.failure->job_id))
            g_array_prepend_val(evidence, item);
    }
    return evidence->len - count_doubtful(results, evidence) >= FAULTY_HOST_FAILURES
               ? g_steal_pointer(&evidence)
               : NULL;
}
