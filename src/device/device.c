#include "device/device.h"

#include "base/text.h"
#include "job/visibility.h"

static const DeviceKind *const kinds[] = {&kind_tpu, &kind_nvidia, &kind_amd, &kind_ipu};

GPtrArray *grant_devices(const Grant *grant, const char *resource)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    GPtrArray *mine = g_ptr_array_new();

    for (const char *const *id = grant->ids; id && *id; id++) {
        const Device *device = inventory_find(grant->inventory, *id);

        if (device && g_str_equal(device->resource, resource))
            g_ptr_array_add(all, (Device *)device);
    }

    guint each = grant->is_alone ? all->len : all->len / grant->hosts;
    guint first = grant->is_alone ? 0 : grant->rank * each;

    for (guint i = 0; i < each; i++)
        g_ptr_array_add(mine, all->pdata[first + i]);
    return mine;
}

static GStrv read_visibility_variables(Machine *machine)
{
    GStrv env = g_new0(char *, 1);

    for (const char *const *name = visibility_variables; *name; name++) {
        g_autofree char *value = machine_ask(machine, FACT_VARIABLE, *name);

        if (value)
            env = g_environ_setenv(env, *name, value, true);
    }
    return env;
}

/* As inside an allocation, where the other GPUs are somebody else's. */
static void keep_to_visible(Machine *machine, Inventory *inventory)
{
    g_auto(GStrv) env = read_visibility_variables(machine);
    g_auto(Visibility) visibility = visibility_read(json_get_string(inventory->kinds, "gpu"), env);
    guint found = inventory->devices->len;

    for (guint i = found; i-- > 0;)
        if (!visibility_includes(&visibility, inventory->devices->pdata[i]))
            g_ptr_array_remove_index(inventory->devices, i);
    if (inventory->devices->len == found)
        return;

    g_autofree char *note =
        machine ? g_strdup_printf("your login there sets %s, so chipq uses %u of the %u GPUs",
                                  visibility.assignment, inventory->devices->len, found)
                : g_strdup_printf(
                      "the server was started with %s, so it uses %u of the %u GPUs; for all of "
                      "them: chipq server stop; env -u %s chipq server start",
                      visibility.assignment, inventory->devices->len, found, visibility.name);

    json_object_set_new(inventory->notes, "gpu", json_text(note));
}

Inventory *devices_scan(const Scan *scan)
{
    Inventory *inventory = inventory_new();

    /* A resource has one kind: beside NVIDIA cards, an AMD GPU is nearly always the display's. */
    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && inventory->devices->len == 0; i++)
        if (g_str_equal(kinds[i]->resource, scan->resource))
            kinds[i]->discover(scan, inventory);
    keep_to_visible(scan->machine, inventory);
    return inventory;
}

static bool is_present(const Inventory *inventory, const DeviceKind *kind)
{
    return g_strcmp0(json_get_string(inventory->kinds, kind->resource), kind->name) == 0;
}

void devices_expose(const Grant *grant, LaunchSpec *launch)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (!is_present(grant->inventory, kinds[i]))
            continue;

        g_autoptr(GPtrArray) mine = grant_devices(grant, kinds[i]->resource);
        g_autofree char *resource = g_ascii_strup(kinds[i]->resource, -1);
        g_autofree char *name = g_strdup_printf("CHIPQ_%sS", resource);
        g_autofree char *indexes = devices_join_indexes(mine);

        launch_setenv(launch, name, "%s", indexes);
        kinds[i]->expose(grant, mine, launch);
    }
}

char *devices_prepare(const Grant *grant, LaunchSpec *launch)
{
    char *note = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && !note; i++) {
        g_autoptr(GPtrArray) mine = grant_devices(grant, kinds[i]->resource);

        if (kinds[i]->prepare && mine->len > 0)
            note = kinds[i]->prepare(launch);
    }
    return note;
}

Passthrough devices_passthrough(const Runtime *runtime, char **env)
{
    return (Passthrough){runtime, system_root(), .home = g_environ_getenv(env, "HOME")};
}

static void add_of_kind(GPtrArray *devices, const GPtrArray *candidates, const DeviceKind *kind)
{
    for (guint i = 0; i < candidates->len; i++)
        if (g_str_equal(((Device *)candidates->pdata[i])->kind, kind->name))
            g_ptr_array_add(devices, candidates->pdata[i]);
}

static GPtrArray *list_passed(const Grant *grant, const Inventory *counted, const Resources *asked,
                              const DeviceKind *kind)
{
    g_autoptr(GPtrArray) granted = grant_devices(grant, kind->resource);
    GPtrArray *mine = g_ptr_array_new();

    add_of_kind(mine, granted, kind);
    if (resources_get(asked, kind->resource) > 0)
        add_of_kind(mine, counted->devices, kind);
    return mine;
}

bool devices_pass(const Grant *grant, const Inventory *counted, const Resources *asked,
                  Passthrough *pass, Error **err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const DeviceKind *kind = kinds[i];
        g_autoptr(GPtrArray) mine = list_passed(grant, counted, asked, kind);
        bool is_wanted = resources_get(asked, kind->resource) > 0;

        if (is_wanted && !kind->pass(grant, mine, pass, err))
            return false;
        if (!is_wanted && kind == &kind_nvidia && is_present(grant->inventory, kind))
            passthrough_hide_nvidia(pass);
    }
    return true;
}

void devices_describe(const Grant *grant, const Inventory *counted, const Resources *asked,
                      LaunchDevices *devices)
{
    g_autoptr(GPtrArray) chips = grant_devices(grant, "tpu");

    devices->are_known = true;
    devices->has_chips = chips->len > 0;
    strings_add_all(&devices->ids, grant->ids);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        g_autoptr(GPtrArray) mine = list_passed(grant, counted, asked, kinds[i]);
        Strings *files = kinds[i] == &kind_nvidia ? &devices->nvidia_files : &devices->files;

        for (guint n = 0; n < mine->len; n++)
            strings_add_all(files, (const char *const *)((Device *)mine->pdata[n])->nodes);
        if (kinds[i] == &kind_nvidia && (mine->len > 0 || is_present(grant->inventory, kinds[i]))) {
            devices->nvidia_ids = devices_join_ids(mine);
            devices->nvidia_numbers = devices_join_indexes(mine);
        }
    }
}

bool devices_need_variable(const Resources *asked, const char *entry)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (text_starts_with_any(entry, kinds[i]->variables) &&
            resources_get(asked, kinds[i]->resource) > 0)
            return true;
    return false;
}

GStrv devices_nodes(const Inventory *inventory, const Resources *asked, char **env)
{
    const Runtime docker = {0};
    AUTO_PASSTHROUGH pass = devices_passthrough(&docker, env);
    GStrv nodes = g_new0(char *, 1);

    devices_pass(&(Grant){inventory, .hosts = 1}, inventory, asked, &pass, NULL);
    /* Those that a runtime would add are NVIDIA's, whose library makes them when it needs them. */
    for (size_t i = 0; i < pass.expected.count; i++) {
        g_autofree char *node = machine_path(NULL, "%s", pass.expected.items[i]);

        if (strings_contain(&pass.nodes, node) || access(node, F_OK) == 0)
            strv_append(&nodes, node);
    }
    return nodes;
}
