/* The shape of a TPU slice, from the name of its type. */
#pragma once

#include "job/spec.h"

typedef struct {
    char name[24]; /* as Google spells it, such as v5litepod-16 */
    int hosts;
    int chips_per_host;
    char topology[16];
    const char *gke_label; /* NULL for a type that GKE does not have */
} TpuSlice;

/*
 * A type has a size, as in v5p-384, or a topology, as in v5p-4x4x12. Some come with two numbers of
 * hosts. `hosts` chooses, unless it is 1, the default.
 */
bool tpu_slice_parse(TpuSlice *slice, const char *type, int64_t hosts, Error **err);
bool check_tpu_type(const char *type, Error **err);
bool tpu_type_names_topology(const char *type);

/*
 * The slice that GKE's two node labels describe, if there is one with that many hosts. Its own
 * topology is the usual one for that many chips.
 */
bool tpu_slice_from_gke(TpuSlice *slice, const char *label, const char *topology, int64_t hosts);

/* Refuses a slice that GKE does not have, and names the nearest that it has. */
bool tpu_slice_check_gke(const TpuSlice *slice, Error **err);

/* Whether its --env says how its processes lie. */
bool tpu_has_own_bounds(const Spec *spec);
/* Whether its --env says that it is one process, and leaves it to chipq to say with which chips. */
bool tpu_keeps_to_host(const Spec *spec);
/* Refuses several ranks on this machine's chips, for a framework that cannot run so. */
bool tpu_check_local_ranks(const Spec *spec, Error **err);

/*
 * For a job of the local pool, on the TPU VM that CLOUD_HOST describes: whether libtpu would take
 * it for this host's part of the slice, as it does unless the job has a share of the chips or
 * bounds of its own.
 */
bool tpu_vm_joins_slice(const json_t *host, const Spec *spec);
/* Fails if it would then wait for ever for the other hosts. */
bool tpu_vm_check_peers(const json_t *host, const Spec *spec, Error **err);
