#include "job/tpu.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum {
    CHIPS_PER_HOST = 4,
    /* The larger slices in three dimensions are boxes made of such cubes. */
    CUBE_SIDE = 4,
    CUBE_CHIPS = CUBE_SIDE * CUBE_SIDE * CUBE_SIDE,
    MAX_SIDE_CUBES = 64,
};

/* Topologies. That of a single chip comes first, so that a generation can leave it out. */
static const char *const v2_shapes[] = {"2x2", "4x4", "8x8", "8x16", "16x16", NULL};
static const char *const v3_shapes[] = {"2x2",   "4x4",   "4x8",   "8x8", "8x16",
                                        "16x16", "16x32", "32x32", NULL};
static const char *const flat_shapes[] = {"1x1", "2x2",  "2x4",   "4x4", "4x8",
                                          "8x8", "8x16", "16x16", NULL};
static const char *const small_boxes[] = {"1x1x1", "2x2x1", "2x2x2", "2x2x4", "2x4x4", NULL};

typedef struct {
    const char *name;
    const char *alias;
    const char *const *shapes;
    int max_cubes;      /* in a box, which it has beside those shapes */
    bool has_any_order; /* otherwise the sides of a box go from the shortest to the longest */
    int size_per_chip;  /* most names count cores */
    int largest_host;   /* in chips */
    const char *gke_one_host;
    const char *gke_several;
} SliceFamily;

static const SliceFamily generations[] = {
    {"v2", NULL, v2_shapes, 0, false, 2, 4, NULL, NULL},
    {"v3", NULL, v3_shapes, 0, false, 2, 4, "tpu-v3-device", "tpu-v3-slice"},
    {"v4", NULL, small_boxes + 1, 64, true, 2, 4, "tpu-v4-podslice", "tpu-v4-podslice"},
    {"v5litepod", "v5e", flat_shapes, 0, false, 1, 8, "tpu-v5-lite-podslice",
     "tpu-v5-lite-podslice"},
    {"v5p", NULL, small_boxes + 1, 140, false, 2, 4, "tpu-v5p-slice", "tpu-v5p-slice"},
    {"v6e", NULL, flat_shapes, 0, false, 1, 8, "tpu-v6e-slice", "tpu-v6e-slice"},
    {"tpu7", NULL, small_boxes, 4, false, 2, 4, "tpu7", "tpu7"},
    {"tpu7x", "v7x", small_boxes, 144, false, 2, 4, "tpu7x", "tpu7x"},
};

static const SliceFamily *find_generation(const char *type, Error **err)
{
    g_autofree char *name = g_ascii_strdown(type, (gssize)strcspn(type, "-"));
    g_autoptr(GString) known = g_string_new(NULL);

    for (const SliceFamily *one = generations; one < generations + G_N_ELEMENTS(generations);
         one++) {
        if (g_str_equal(name, one->name) || g_strcmp0(name, one->alias) == 0)
            return one;
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", one->name);
    }
    fail(err, ERROR_INVALID, "'%s' is not a type of TPU", type);
    if (g_ascii_isdigit(*type))
        error_remedy(err, "for a number of chips use --tpus; a type is such as v4-32");
    else
        error_remedy(err, "write one such as v4-32; the generations are %s", known->str);
    return NULL;
}

/* 0 unless it is like 2x4 or 2x2x4. */
static int64_t count_chips(const char *topology)
{
    g_auto(GStrv) sides = g_strsplit(topology, "x", 3);
    int64_t chips = 1, length;

    for (char **side = sides; *side; side++)
        chips *= parse_integer(*side, 1, G_MAXINT16, &length, NULL) ? length : 0;
    return *sides ? chips : 0;
}

/* The box of that many cubes with the shortest edges, if none is wanted in particular. Or NULL. */
static char *find_box(const SliceFamily *generation, int cubes, const char *wanted)
{
    g_autofree char *best = NULL;
    int least = G_MAXINT;

    for (int x = 1; x <= MAX_SIDE_CUBES; x++) {
        for (int y = 1; y <= MAX_SIDE_CUBES && x * y <= cubes; y++) {
            int z = cubes / (x * y);

            if (x * y * z != cubes || z > MAX_SIDE_CUBES || x + y + z >= least ||
                (!generation->has_any_order && (x > y || y > z)))
                continue;

            g_autofree char *box =
                g_strdup_printf("%dx%dx%d", x * CUBE_SIDE, y * CUBE_SIDE, z * CUBE_SIDE);

            if (wanted && !g_str_equal(box, wanted))
                continue;
            least = x + y + z;
            g_free(best);
            best = g_steal_pointer(&box);
        }
    }
    return g_steal_pointer(&best);
}

/* The usual topology for that many chips, or else the one that is wanted. NULL if it has none. */
static char *find_topology(const SliceFamily *generation, int64_t chips, const char *wanted)
{
    for (const char *const *shape = generation->shapes; *shape; shape++)
        if (wanted ? g_str_equal(*shape, wanted) : count_chips(*shape) == chips)
            return g_strdup(*shape);
    if (chips % CUBE_CHIPS != 0 || chips / CUBE_CHIPS > generation->max_cubes)
        return NULL;
    return find_box(generation, (int)(chips / CUBE_CHIPS), wanted);
}

static bool refuse_size(const SliceFamily *generation, const char *type, Error **err)
{
    g_autoptr(GString) known = g_string_new(NULL);
    bool is_shape = tpu_type_names_topology(type);
    int step = CUBE_CHIPS * generation->size_per_chip;

    for (const char *const *shape = generation->shapes; *shape; shape++) {
        g_string_append(known, known->len ? ", -" : "-");
        if (is_shape)
            g_string_append(known, *shape);
        else
            g_string_append_printf(known, "%" PRId64,
                                   count_chips(*shape) * generation->size_per_chip);
    }
    if (generation->max_cubes && is_shape)
        g_string_append_printf(
            known, ", and up to %d chips with three sides%s that are multiples of %d up to %d",
            generation->max_cubes * CUBE_CHIPS,
            generation->has_any_order ? "" : ", the shortest first,", CUBE_SIDE,
            CUBE_SIDE * MAX_SIDE_CUBES);
    else if (generation->max_cubes)
        g_string_append_printf(
            known, ", and the multiples of %d up to -%d that need no side longer than %d chips",
            step, generation->max_cubes * step, CUBE_SIDE * MAX_SIDE_CUBES);
    fail(err, ERROR_INVALID, "there is no %s", type);
    return error_remedy(err, "the %s are %s%s", is_shape ? "shapes" : "sizes", generation->name,
                        known->str);
}

bool tpu_type_names_topology(const char *type)
{
    return strchr(type + strcspn(type, "-"), 'x') != NULL;
}

static char *read_topology(const SliceFamily *generation, const char *type)
{
    const char *dash = strchr(type, '-');
    int64_t size;

    if (tpu_type_names_topology(type))
        return find_topology(generation, count_chips(dash + 1), dash + 1);
    if (!dash || !parse_integer(dash + 1, 1, G_MAXINT, &size, NULL) ||
        size % generation->size_per_chip != 0)
        return NULL;
    return find_topology(generation, size / generation->size_per_chip, NULL);
}

bool tpu_slice_parse(TpuSlice *slice, const char *type, int64_t hosts, Error **err)
{
    const SliceFamily *generation = find_generation(type, err);
    g_autofree char *topology = generation ? read_topology(generation, type) : NULL;

    if (generation && !topology)
        refuse_size(generation, type, err);
    if (!topology)
        return false;

    int chips = (int)count_chips(topology);
    bool is_one_host = hosts == 1 && chips <= generation->largest_host;

    *slice = (TpuSlice){
        .hosts = is_one_host ? 1 : MAX(chips / CHIPS_PER_HOST, 1),
        .chips_per_host = is_one_host ? chips : MIN(chips, CHIPS_PER_HOST),
        .gke_label = is_one_host ? generation->gke_one_host : generation->gke_several,
    };
    g_strlcpy(slice->topology, topology, sizeof slice->topology);
    g_snprintf(slice->name, sizeof slice->name, "%s-%d", generation->name,
               chips * generation->size_per_chip);
    if (hosts == 1 || hosts == slice->hosts)
        return true;
    fail(err, ERROR_INVALID, "a %s has %d host%s, not %" PRId64, slice->name, slice->hosts,
         plural(slice->hosts), hosts);
    return error_remedy(err, "leave out --hosts");
}

bool check_tpu_type(const char *type, Error **err)
{
    return tpu_slice_parse(&(TpuSlice){0}, type, 1, err);
}

bool tpu_slice_from_gke(TpuSlice *slice, const char *label, const char *topology, int64_t hosts)
{
    for (const SliceFamily *one = generations; one < generations + G_N_ELEMENTS(generations);
         one++) {
        g_autofree char *type =
            g_strdup_printf("%s-%" PRId64, one->name, count_chips(topology) * one->size_per_chip);

        if (tpu_slice_parse(slice, type, hosts, NULL) && slice->hosts == hosts &&
            g_strcmp0(slice->gke_label, label) == 0)
            return true;
    }
    return false;
}

/* Only v2 is missing, and v3 has each of its sizes, in the same shape. */
bool tpu_slice_check_gke(const TpuSlice *slice, Error **err)
{
    if (slice->gke_label)
        return true;
    fail(err, ERROR_INVALID, "GKE no longer has the %s", slice->name);
    return error_remedy(err, "the nearest is --tpu v3%s, with as many hosts and chips",
                        strchr(slice->name, '-'));
}

bool tpu_has_own_bounds(const Spec *spec)
{
    return g_environ_getenv(spec->env, "TPU_PROCESS_BOUNDS") ||
           g_environ_getenv(spec->env, "TPU_HOST_BOUNDS");
}

bool tpu_keeps_to_host(const Spec *spec)
{
    const char *bounds = g_environ_getenv(spec->env, "TPU_PROCESS_BOUNDS");

    return g_strcmp0(bounds ? bounds : g_environ_getenv(spec->env, "TPU_HOST_BOUNDS"), "1,1,1") ==
               0 &&
           !g_environ_getenv(spec->env, "TPU_CHIPS_PER_PROCESS_BOUNDS") &&
           !g_environ_getenv(spec->env, "TPU_CHIPS_PER_HOST_BOUNDS");
}

/* It starts as many processes as the bounds have ranks, and gives each the rank's own variables. */
bool tpu_check_local_ranks(const Spec *spec, Error **err)
{
    int64_t chips = resources_get(spec->resources, "tpu") / AMOUNT_ONE;

    if (spec->hosts == 1 || chips == 0 || !g_str_equal(spec_framework(spec), "torch-xla"))
        return true;
    fail(err, ERROR_INVALID,
         "PyTorch/XLA cannot have %" PRId64 " ranks on one TPU host: each would start %" PRId64
         " processes on the same chips",
         spec->hosts, spec->hosts);
    return error_remedy(err,
                        "ask for one rank with --tpus %" PRId64 "; for JAX add --framework jax, "
                        "or for any other program of one process a rank, --framework none",
                        chips * spec->hosts);
}

bool tpu_vm_joins_slice(const json_t *host, const Spec *spec)
{
    const char *type = json_get_string(host, "type");
    int64_t hosts = json_has(host, "hosts")
                        ? json_get_int(host, "hosts")
                        : (int64_t)json_array_size(json_object_get(host, "peers"));
    TpuSlice slice;

    if (!type || !tpu_slice_parse(&slice, type, MAX(hosts, 1), NULL))
        slice.chips_per_host = 1;
    return resources_get(spec->resources, "tpu") >= slice.chips_per_host * AMOUNT_ONE &&
           !tpu_has_own_bounds(spec);
}

bool tpu_vm_check_peers(const json_t *host, const Spec *spec, Error **err)
{
    size_t hosts = json_array_size(json_object_get(host, "peers"));

    if (hosts < 2 || !tpu_vm_joins_slice(host, spec))
        return true;
    fail(
        err, ERROR_INVALID,
        "this is one of the %zu hosts of the %s slice %s, and a job that takes all its chips would "
        "hang until the same command runs on the others",
        hosts, json_get_string(host, "type"), json_get_string(host, "name"));
    return error_remedy(err,
                        "start it on all with a pool of `{engine: ssh, tpu_name: %s}`, or keep it "
                        "to this host with --env TPU_PROCESS_BOUNDS=1,1,1",
                        json_get_string(host, "name"));
}
