/* NVIDIA's GPUs: finding them, their links and their holders, and showing a rank its own. */
#include <string.h>

#include "device/kind.h"
#include "device/nvidia_smi.h"

/* A remote desktop or a browser takes up to some 600 MiB, and a trainer that renders takes more. */
#define MAX_DESKTOP_MEMORY (UINT64_C(1) << 30)

enum {
    /* NVML's levels go in tens, from 0 for one board to 50 for a path between sockets. */
    BEST_PCIE_SCORE = 6,
    NVLINK_SCORE = 12,
};

typedef struct {
    NvmlHandle handle; /* NULL if it cannot be used */
    int ordinal;
    char uuid[NVML_TEXT_SIZE];
    char address[32]; /* on the PCI bus; empty if it is not known */
} Card;

typedef struct {
    const Scan *scan;
    Inventory *inventory;
    const Nvml *nvml;
    Card cards[MAX_DEVICES];
    unsigned count;
    bool needs_ids;
    GPtrArray *unlisted; /* devices whose processes the driver cannot list */
} Finder;

/* What lasts between scans. The wiring takes hundreds of calls to find, and does not change. */
static struct {
    Nvml nvml;
    bool is_open;
    char linked[MAX_DEVICES][NVML_TEXT_SIZE]; /* the cards for which the links were found */
    uint8_t links[MAX_DEVICES][MAX_DEVICES];
} driver;

static void add_problem(Inventory *inventory, const char *what, int result)
{
    inventory_add_problem(inventory, "gpu", "%s: %s (NVML error %d)", what, nvml_explain(result),
                          result);
    if (result == NVML_DRIVER_NOT_LOADED)
        json_object_set_new(inventory->unloaded, "gpu", json_true());
}

static bool open_driver(const Scan *scan, Inventory *inventory)
{
    const Nvml *nvml = &driver.nvml;

    if (scan->on_outdated && nvml_is_replaced(nvml))
        scan->on_outdated(scan->resource);
    if (driver.is_open || !nvml_load(&driver.nvml))
        return driver.is_open;
    if (!nvml->init) {
        inventory_add_problem(inventory, "gpu", "libnvidia-ml.so.1 is too old; upgrade the driver");
        return false;
    }
    if (scan->on_opening)
        scan->on_opening(scan->resource, kind_nvidia.name);

    int result = nvml->init();

    if (result != NVML_SUCCESS)
        add_problem(inventory, "NVIDIA's library does not start", result);
    return driver.is_open = result == NVML_SUCCESS;
}

static void format_address(char *address, size_t size, const NvmlPci *pci)
{
    g_snprintf(address, size, "%04x:%02x:%02x.0", pci->domain, pci->bus, pci->device);
}

static int identify(const Finder *finder, Card *card, unsigned index)
{
    NvmlPci pci;
    int result = finder->nvml->handle(index, &card->handle);

    if (result == NVML_SUCCESS)
        result = finder->nvml->uuid(card->handle, card->uuid, sizeof card->uuid);
    if (result != NVML_SUCCESS)
        *card = (Card){0};
    else if (finder->nvml->pci(card->handle, &pci) == NVML_SUCCESS)
        format_address(card->address, sizeof card->address, &pci);
    return result;
}

static void leave_out(Finder *finder, unsigned index, int result)
{
    g_autofree char *what = g_strdup_printf("GPU %u is left out", index);

    add_problem(finder->inventory, what, result);
}

/*
 * Told to, CUDA counts the cards that it may open in the order of the bus. That is nearly always
 * NVML's order too, but nothing promises it, nor whether CUDA counts a card that is lost.
 */
static void find_cards(Finder *finder)
{
    const char *last_address = "";
    int ordinal = 0;

    for (unsigned i = 0; i < finder->count; i++) {
        Card *card = &finder->cards[i];
        int result = identify(finder, card, i);

        if (result != NVML_SUCCESS)
            leave_out(finder, i, result);
        if (result == NVML_NO_PERMISSION || result == NVML_BLOCKED_BY_CGROUP)
            continue;
        card->ordinal = ordinal++;
        finder->needs_ids |= !card->handle || strcmp(card->address, last_address) < 0;
        last_address = card->address;
    }
}

/* Links that lead to a switch reach every card alike, and so decide nothing. */
static void find_links_of(const Finder *finder, const Card *card, uint8_t *links)
{
    for (unsigned i = 0; i < finder->count; i++) {
        const Card *other = &finder->cards[i];
        int level;

        if (other != card && other->handle &&
            finder->nvml->common_ancestor(card->handle, other->handle, &level) == NVML_SUCCESS)
            links[i] = (uint8_t)CLAMP(BEST_PCIE_SCORE - level / 10, 1, BEST_PCIE_SCORE);
        if (other->handle && finder->nvml->count_nvlinks)
            links[i] += NVLINK_SCORE * finder->nvml->count_nvlinks(card->handle, other->handle);
    }
    for (unsigned link = 0; !finder->nvml->count_nvlinks && link < NVML_MAX_LINKS; link++) {
        char address[sizeof card->address];
        int is_active = 0;
        NvmlPci peer;

        if (finder->nvml->link_state(card->handle, link, &is_active) != NVML_SUCCESS ||
            !is_active || finder->nvml->link_peer(card->handle, link, &peer) != NVML_SUCCESS)
            continue;
        format_address(address, sizeof address, &peer);
        for (unsigned i = 0; i < finder->count; i++)
            if (g_str_equal(finder->cards[i].address, address))
                links[i] += NVLINK_SCORE;
    }
}

static void find_links(const Finder *finder)
{
    bool is_known = !finder->scan->machine;

    for (unsigned i = 0; i < MAX_DEVICES; i++) {
        is_known &= g_str_equal(driver.linked[i], finder->cards[i].uuid);
        g_strlcpy(driver.linked[i], finder->cards[i].uuid, NVML_TEXT_SIZE);
    }
    if (is_known)
        return;
    memset(driver.links, 0, sizeof driver.links);
    for (unsigned i = 0; i < finder->count; i++)
        if (finder->cards[i].handle)
            find_links_of(finder, &finder->cards[i], driver.links[i]);
}

static bool is_desktop(const NvmlProcess *process, const GArray *graphics)
{
    for (guint i = 0; i < graphics->len; i++)
        if (g_array_index(graphics, NvmlProcess, i).pid == process->pid)
            return process->memory < MAX_DESKTOP_MEMORY || process->memory == UINT64_MAX;
    return false;
}

/* Asks the driver, because open files mislead: CUDA opens every GPU's node, as does a display. */
static int find_holder(const Finder *finder, NvmlHandle handle, Device *device)
{
    g_autoptr(GArray) compute = g_array_new(false, false, sizeof(NvmlProcess));
    g_autoptr(GArray) graphics = g_array_new(false, false, sizeof(NvmlProcess));
    int result = nvml_list(&finder->nvml->compute, handle, compute);

    /* It was asked all the same, since only this call shows that a card is lost. */
    if (holder_is_known(finder->scan, device))
        return result;
    /* MPS has no clients without its server, which is among the first. */
    if (compute->len > 0) {
        nvml_list(&finder->nvml->mps_clients, handle, compute);
        nvml_list(&finder->nvml->graphics, handle, graphics);
    }
    for (guint i = 0; i < compute->len; i++) {
        const NvmlProcess *process = &g_array_index(compute, NvmlProcess, i);

        if (!is_desktop(process, graphics))
            holder_note(finder->scan, device, (pid_t)process->pid);
    }
    return result;
}

/* The handle and the id are those of the card, or of one of its slices. NULL if it is lost. */
static Device *add_gpu(Finder *finder, unsigned index, NvmlHandle handle, const char *id)
{
    const Card *card = &finder->cards[index];
    GPtrArray *devices = finder->inventory->devices;
    char model[NVML_TEXT_SIZE] = "NVIDIA GPU";
    unsigned minor;

    finder->nvml->name(handle, model, sizeof model);

    Device *device =
        inventory_add(finder->inventory, "gpu", kind_nvidia.name, id, model, (int)index);
    int result = find_holder(finder, handle, device);

    /* Its name and id may have come from the library's memory. */
    if (result == NVML_GPU_IS_LOST) {
        leave_out(finder, index, result);
        finder->needs_ids = true;
        g_ptr_array_remove_index(devices, devices->len - 1);
        return NULL;
    }
    if (result != NVML_SUCCESS)
        g_ptr_array_add(finder->unlisted, device);
    device->ordinal = card->ordinal;
    if (*card->address)
        device_locate(finder->scan, device, card->address);
    if (finder->nvml->minor(handle, &minor) == NVML_SUCCESS)
        device_add_node(finder->scan, device, "nvidia%u", minor);
    return device;
}

/* How CUDA counts the whole cards beside a split one differs between drivers. */
static void add_slices(Finder *finder, unsigned index)
{
    const Card *card = &finder->cards[index];
    unsigned count = 0;

    finder->needs_ids = true;
    finder->nvml->mig_count(card->handle, &count);
    for (unsigned i = 0; i < count; i++) {
        char uuid[NVML_TEXT_SIZE];
        NvmlHandle handle;
        Device *slice = finder->nvml->mig_handle(card->handle, i, &handle) == NVML_SUCCESS &&
                                finder->nvml->uuid(handle, uuid, sizeof uuid) == NVML_SUCCESS
                            ? add_gpu(finder, index, handle, uuid)
                            : NULL;

        if (slice) {
            slice->slice = (int)i;
            slice->card_id = g_utf8_make_valid(card->uuid, -1);
        }
    }
}

/* A card in MIG mode cannot be used whole, so each of its slices counts as a GPU. */
static void add_card(Finder *finder, unsigned index)
{
    const Card *card = &finder->cards[index];
    unsigned mode = 0;
    Device *whole;

    if (finder->nvml->mig_mode(card->handle, &mode, &(unsigned){0}) == NVML_SUCCESS && mode)
        add_slices(finder, index);
    else if ((whole = add_gpu(finder, index, card->handle, card->uuid)))
        memcpy(whole->links, driver.links[index], sizeof whole->links);
}

static void find_gpus(const Scan *scan, Inventory *inventory, const Nvml *nvml)
{
    g_autoptr(GPtrArray) unlisted = g_ptr_array_new();
    Finder finder = {scan, inventory, nvml, .unlisted = unlisted};
    int result = nvml->count(&finder.count);

    if (result != NVML_SUCCESS) {
        add_problem(inventory, "NVIDIA's library cannot count the GPUs", result);
        return;
    }
    finder.count = MIN(finder.count, MAX_DEVICES);
    find_cards(&finder);
    find_links(&finder);
    for (unsigned i = 0; i < finder.count; i++)
        if (finder.cards[i].handle)
            add_card(&finder, i);
    for (guint i = 0; i < inventory->devices->len; i++)
        ((Device *)inventory->devices->pdata[i])->goes_by_id = finder.needs_ids;
    holders_find_by_node(scan, unlisted);
}

static bool open_tool(Machine *machine, Inventory *inventory)
{
    g_autofree char *control = machine_path(machine, "/dev/nvidiactl");
    g_autofree char *complaint = NULL;
    int result = nvidia_smi_open(machine, &complaint);

    if (result == NVIDIA_SMI_LATE) {
        inventory_add_problem(inventory, "gpu",
                              "nvidia-smi does not answer; see dmesg there, and reboot");
        /* That is enough to hide the cards from jobs. */
        json_object_set_new(inventory->kinds, "gpu", json_string(kind_nvidia.name));
    } else if (result == NVIDIA_SMI_FAILED) {
        inventory_add_problem(inventory, "gpu", "nvidia-smi fails with %s", complaint);
    } else if (result == NVIDIA_SMI_MISSING && machine_has(machine, control)) {
        inventory_add_problem(inventory, "gpu",
                              "it has NVIDIA's driver, but no nvidia-smi that works; install that, "
                              "or put it on the PATH of your login");
    } else if (result != NVIDIA_SMI_MISSING && result != NVML_SUCCESS) {
        add_problem(inventory, "nvidia-smi fails", result);
    }
    return result == NVML_SUCCESS;
}

/* For one thread only. */
static void nvidia_discover(const Scan *scan, Inventory *inventory)
{
    if (scan->machine) {
        if (open_tool(scan->machine, inventory))
            find_gpus(scan, inventory, &nvidia_smi);
        nvidia_smi_close();
    } else if (open_driver(scan, inventory)) {
        find_gpus(scan, inventory, &driver.nvml);
    }
}

/* A container has only its own cards, so nothing about the others can upset their numbers. */
static bool needs_ids(const Grant *grant, const GPtrArray *mine)
{
    for (guint i = 0; i < mine->len; i++) {
        const Device *gpu = mine->pdata[i];

        if (gpu->slice != NO_SLICE || (gpu->goes_by_id && grant->reach != REACH_OWN))
            return true;
    }
    return false;
}

/* By number wherever that is safe, since DeepSpeed and vLLM read nothing else. Empty hides all. */
static void nvidia_expose(const Grant *grant, const GPtrArray *mine, LaunchSpec *launch)
{
    g_autofree char *list =
        needs_ids(grant, mine) ? devices_join_ids(mine) : devices_join_ordinals(grant, mine);

    launch_setenv(launch, "CUDA_VISIBLE_DEVICES", "%s", list);
    /* By default CUDA puts the fastest card first. */
    if (mine->len > 0)
        launch_setenv(launch, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}

/* Which of a GPU's names a spec has depends on how it was generated. */
static char *cdi_name(const Device *gpu, const char *const *known)
{
    g_autofree char *number = device_number(gpu);
    g_autofree char *typed = g_strconcat(gpu->slice == NO_SLICE ? "gpu" : "mig", number, NULL);
    const char *const names[] = {gpu->id, number, typed};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_strv_contains(known, names[i]))
            return g_strdup(names[i]);
    return NULL;
}

/* With a configured count, the inventory is empty and the rank has every GPU too. */
static bool has_every_gpu(const Grant *grant, const GPtrArray *mine)
{
    return mine->len >= inventory_count(grant->inventory, "gpu") &&
           !inventory_why_fewer(grant->inventory, "gpu");
}

/* With commas between; or NULL if the specs lack a name. Under WSL they have only `all`. */
static char *join_cdi_names(const Grant *grant, const GPtrArray *mine, const char *const *known)
{
    g_auto(GStrv) names = g_new0(char *, mine->len + 1);

    for (guint i = 0; i < mine->len; i++)
        if (!(names[i] = cdi_name(mine->pdata[i], known)))
            return g_strv_contains(known, "all") && has_every_gpu(grant, mine) ? g_strdup("all")
                                                                               : NULL;
    return g_strjoinv(",", names);
}

static bool refuse_unnamed(const char *ids, char **known, Error **err)
{
    fail(err, ERROR_INVALID, "podman takes GPUs only through CDI, and no spec names %s", ids);
    if (g_strv_length(known) == 1 && g_str_equal(known[0], "all"))
        return error_remedy(err, "this machine's spec names only all of its GPUs together, as "
                                 "under WSL; ask for them with --gpus all, or use docker");
    return error_remedy(err,
                        "install NVIDIA's container toolkit, then: sudo nvidia-ctk cdi generate "
                        "--output=/etc/cdi/nvidia.yaml");
}

static bool nvidia_pass(const Grant *grant, const GPtrArray *mine, Passthrough *pass, Error **err)
{
    for (guint i = 0; i < mine->len; i++)
        for (char **node = ((Device *)mine->pdata[i])->nodes; node && *node; node++)
            strings_add(&pass->expected, device_path_inside(*node));
    if (mine->len == 0)
        return true;

    g_auto(GStrv) known = pass->runtime->takes_cdi ? cdi_names(NVIDIA_CDI_KIND) : g_new0(char *, 1);
    g_autofree char *names = join_cdi_names(grant, mine, (const char *const *)known);
    g_autofree char *ids = devices_join_ids(mine);

    /* Podman accepts --gpus and ignores it. */
    if (!names && pass->runtime->is_podman)
        return refuse_unnamed(ids, known, err);
    passthrough_add_nvidia(pass, names ? names : ids, names != NULL);
    return true;
}

const DeviceKind kind_nvidia = {"nvidia", "gpu", nvidia_discover, nvidia_expose,
                                .pass = nvidia_pass};
