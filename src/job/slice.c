#include "job/slice.h"

#include "job/tpu.h"

enum {
    /* Of every type but the smallest. */
    USUAL_CHIPS = 4
};

/* The API may know a type that chipq does not, and its count of the hosts stands in any case. */
static TpuSlice shape_of(const char *type, int64_t hosts)
{
    TpuSlice slice = {0};

    if (!type || !tpu_slice_parse(&slice, type, MAX(hosts, 1), NULL)) {
        slice = (TpuSlice){.chips_per_host = USUAL_CHIPS};
        g_strlcpy(slice.name, type ? type : "TPU", sizeof slice.name);
    }
    slice.hosts = hosts ? (int)hosts : slice.hosts;
    return slice;
}

static bool check_type(const char *name, const TpuSlice *slice, const Spec *spec, Error **err)
{
    if (!spec->tpu || g_str_equal(shape_of(spec->tpu, 0).name, slice->name))
        return true;
    fail(err, ERROR_INVALID, "the pool's TPU %s is a %s, not a %s", name, slice->name, spec->tpu);
    return error_remedy(err, "leave out --tpu, or choose another --pool");
}

/* Which hosts are wired into a smaller block is known only to one who sets its bounds. */
static bool check_share(const char *name, const TpuSlice *slice, const Spec *spec, Error **err)
{
    int64_t chips = resources_get(spec->resources, "tpu");

    if (spec->hosts == 1 || chips == 0 || tpu_has_own_bounds(spec) ||
        (spec->hosts == slice->hosts && chips == slice->chips_per_host * AMOUNT_ONE))
        return true;
    fail(err, ERROR_INVALID,
         "the TPU %s is a %s, with %d chips on each of %d hosts, and a job on several hosts would "
         "hang unless it had them all",
         name, slice->name, slice->chips_per_host, slice->hosts);
    return error_remedy(err, "leave out --hosts and --tpus for the whole slice; or give --hosts 1 "
                             "for one host, or --tpus 0 for no chips");
}

bool slice_decides_for(const Spec *spec)
{
    return !resources_find(spec->resources, "tpu");
}

bool slice_settle_job(const json_t *tpu, Spec *spec, Error **err)
{
    const char *name = json_get_string(tpu, "name");
    /* One that is coming or going may list only some of its hosts. */
    bool is_whole = g_strcmp0(json_get_string(tpu, "condition"), "ready") == 0;
    size_t hosts = is_whole ? json_array_size(json_object_get(tpu, "endpoints")) : 0;
    TpuSlice slice = shape_of(json_get_string(tpu, "type"), (int64_t)hosts);

    if (!slice.hosts) {
        if (!slice_decides_for(spec))
            return true;
        fail(err, ERROR_INVALID, "Google does not say yet how many hosts the TPU %s has", name);
        return error_remedy(err, "give --hosts and --tpus, or wait until it is ready");
    }
    if (!check_type(name, &slice, spec, err))
        return false;
    /* A type of eight chips may have one host or two. */
    if (spec->tpu) {
        spec->hosts = slice.hosts;
        resources_set(spec->resources, "tpu", slice.chips_per_host * AMOUNT_ONE);
    }
    if (slice_decides_for(spec)) {
        if (spec->hosts == 1 && !spec->has_hosts && !spec->roles && !spec->nodes)
            spec->hosts = slice.hosts;
        resources_set(spec->resources, "tpu", slice.chips_per_host * AMOUNT_ONE);
    }
    return check_share(name, &slice, spec, err);
}

bool slice_check_job(const json_t *tpu_vm, const Spec *spec, Error **err)
{
    const char *name = json_get_string(tpu_vm, "name");
    TpuSlice slice = shape_of(json_get_string(tpu_vm, "type"), json_get_int(tpu_vm, "hosts"));

    return !tpu_vm || (check_type(name, &slice, spec, err) && check_share(name, &slice, spec, err));
}

bool slice_is_divided(const json_t *tpu_vm, const Spec *spec)
{
    return json_get_int(tpu_vm, "hosts") > spec->hosts;
}

void slice_count_chips(const json_t *tpu_vm, Inventory *inventory)
{
    TpuSlice slice = shape_of(json_get_string(tpu_vm, "type"), json_get_int(tpu_vm, "hosts"));

    if (tpu_vm && inventory_count(inventory, "tpu") == 0 && !inventory_why_fewer(inventory, "tpu"))
        resources_set(inventory->counts, "tpu", slice.chips_per_host * AMOUNT_ONE);
}
