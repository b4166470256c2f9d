/*
 * `-L` and `-q -d PIDS` are quick, and are run at each survey. The whole of `-q`, and `topo -m`,
 * may take seconds, and are run again only if the list has changed.
 */
#include "device/nvidia_smi.h"

#include <string.h>

#include "job/inventory.h"

enum {
    CODE_NO_DEVICES = 6,
    CODE_NO_LIBRARY = 12,
    MAX_SLICES = 32,
    UNKNOWN = -1,
};

/* A GPU instance, and a compute instance within it. */
typedef struct {
    int gpu;
    int compute;
} MigInstance;

typedef struct {
    NvmlProcess process;
    MigInstance instance;
    bool computes;
    bool draws;
} SmiProcess;

/* A card, or a slice of one. */
struct NvmlDevice {
    char uuid[NVML_TEXT_SIZE];
    char name[NVML_TEXT_SIZE];
    NvmlHandle card; /* itself, for a card */
    MigInstance instance;

    /* Of a card. */
    int index;
    NvmlPci pci;
    bool is_described;
    int minor;
    bool is_split;
    NvmlHandle slices[MAX_SLICES];
    GArray *processes; /* of SmiProcess */
    int list_result;
    int8_t levels[MAX_DEVICES]; /* of its common ancestor with each card */
    uint8_t nvlinks[MAX_DEVICES];
};

static struct {
    NvmlHandle cards[MAX_DEVICES]; /* NULL for one that is not listed */
    unsigned count;
    int unlisted_result;
} shown;

/* Returns the exit code, or NVIDIA_SMI_MISSING. */
static int run(Machine *machine, const char *arguments, GStrv *lines)
{
    g_autofree char *answer = machine_ask(machine, FACT_NVIDIA_SMI, arguments);
    const char *output = answer ? strchr(answer, '\n') : NULL;

    *lines = g_strsplit(output ? output + 1 : "", "\n", 0);
    return output ? (int)g_ascii_strtoll(answer, NULL, 10) : NVIDIA_SMI_MISSING;
}

/* UNKNOWN for "N/A" and its like. */
static int read_number(const char *text)
{
    return g_ascii_isdigit(*text) ? (int)MIN(g_ascii_strtoull(text, NULL, 10), G_MAXINT) : UNKNOWN;
}

/* Takes " (UUID: ...)" off the line's end. */
static NvmlHandle device_from_line(char *line)
{
    static const char mark[] = " (UUID: ";
    char *uuid = g_strrstr(line, mark);

    if (!uuid)
        return NULL;

    NvmlHandle device = g_new0(struct NvmlDevice, 1);

    *uuid = '\0';
    uuid += strlen(mark);
    uuid[strcspn(uuid, ") ")] = '\0';
    g_strlcpy(device->uuid, uuid, sizeof device->uuid);
    device->instance = (MigInstance){UNKNOWN, UNKNOWN};
    return device;
}

/* "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-...)" */
static NvmlHandle add_card(char *line)
{
    int index = read_number(line + strlen("GPU "));
    const char *name = strstr(line, ": ");
    bool is_new = index >= 0 && index < MAX_DEVICES && !shown.cards[index];
    NvmlHandle card = name && is_new ? device_from_line(line) : NULL;

    if (!card)
        return NULL;
    g_strlcpy(card->name, name + strspn(name, ": "), sizeof card->name);
    card->card = card;
    card->index = index;
    card->minor = UNKNOWN;
    card->processes = g_array_new(false, false, sizeof(SmiProcess));
    card->list_result = NVML_NOT_SUPPORTED;
    memset(card->levels, UNKNOWN, sizeof card->levels);
    shown.count = MAX(shown.count, (unsigned)index + 1);
    return shown.cards[index] = card;
}

/* "MIG 1g.5gb      Device  0: (UUID: MIG-...)" */
static void add_slice(NvmlHandle card, char *line)
{
    const char *number = strstr(line, " Device ");
    int index = number ? read_number(number + strspn(number, " Devic")) : UNKNOWN;
    bool is_new = index >= 0 && index < MAX_SLICES && !card->slices[index];
    NvmlHandle slice = is_new ? device_from_line(line) : NULL;

    if (!slice)
        return;
    g_snprintf(slice->name, sizeof slice->name, "%s %.*s", card->name, (int)(number - line), line);
    g_strchomp(slice->name);
    slice->card = card;
    card->slices[index] = slice;
    card->is_split = true;
}

static bool is_about_lost_card(const char *line)
{
    return g_str_has_prefix(line, "Unable to determine the device handle");
}

/* A card that cannot be reached has a complaint in place of its line, or on the other stream. */
static void read_list(char **lines)
{
    NvmlHandle card = NULL;
    unsigned seen = 0;

    shown.unlisted_result = NVML_GPU_IS_LOST;
    for (; *lines; lines++) {
        char *line = g_strstrip(*lines);

        if (g_str_has_prefix(line, "GPU "))
            seen += (card = add_card(line)) != NULL;
        else if (card && g_str_has_prefix(line, "MIG "))
            add_slice(card, line);
        seen += is_about_lost_card(line);
        if (strstr(line, "Insufficient Permissions"))
            shown.unlisted_result = NVML_NO_PERMISSION;
    }
    shown.count = CLAMP(seen, shown.count, MAX_DEVICES);
}

/* "GPU 00000000:3B:00.0", which begins a card's section of a report. */
static bool read_address(const char *line, NvmlPci *pci)
{
    unsigned *const parts[] = {&pci->domain, &pci->bus, &pci->device};
    char *end;

    if (!g_str_has_prefix(line, "GPU "))
        return false;
    line += strlen("GPU ");
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++, line = end + 1) {
        *parts[i] = (unsigned)g_ascii_strtoull(line, &end, 16);
        if (end == line || *end != "::."[i])
            return false;
    }
    return true;
}

/* Of a line such as "    Minor Number    : 0", if it has that key. */
static const char *value_of(const char *line, const char *key)
{
    line += strspn(line, " ");
    if (g_ascii_strncasecmp(line, key, strlen(key)) != 0)
        return NULL;
    line += strlen(key);
    line += strspn(line, " ");
    return *line == ':' ? line + 1 + strspn(line + 1, " ") : NULL;
}

static void read_instance(const char *line, MigInstance *instance)
{
    const char *value;

    if ((value = value_of(line, "GPU Instance ID")))
        instance->gpu = read_number(value);
    if ((value = value_of(line, "Compute Instance ID")))
        instance->compute = read_number(value);
}

/* A section goes on up to the next line that is not indented. */
static bool is_in_section(const char *line)
{
    return line && (*line == ' ' || !*line);
}

static NvmlHandle card_of_section(char **header)
{
    for (char **line = header + 1; is_in_section(*line); line++) {
        const char *uuid = value_of(*line, "GPU UUID");

        for (unsigned i = 0; uuid && i < shown.count; i++)
            if (shown.cards[i] && g_str_equal(shown.cards[i]->uuid, uuid))
                return shown.cards[i];
    }
    return NULL;
}

static void describe_card(NvmlHandle card, char **header)
{
    const char *topic = "";
    NvmlHandle slice = NULL;
    const char *value;

    for (char **line = header + 1; is_in_section(*line); line++) {
        if (strspn(*line, " ") == strlen("    "))
            topic = *line + strlen("    ");
        if ((value = value_of(*line, "Minor Number")))
            card->minor = read_number(value);
        if (g_str_has_prefix(topic, "MIG Mode") && (value = value_of(*line, "Current")))
            card->is_split |= g_str_equal(value, "Enabled");
        if (!g_str_has_prefix(topic, "MIG Device"))
            continue;
        if ((value = value_of(*line, "Index")))
            slice =
                (unsigned)read_number(value) < MAX_SLICES ? card->slices[read_number(value)] : NULL;
        if (slice)
            read_instance(*line, &slice->instance);
    }
}

static void read_descriptions(char **lines)
{
    for (NvmlPci pci = {0}; *lines; lines++) {
        NvmlHandle card = read_address(*lines, &pci) ? card_of_section(lines) : NULL;

        if (card) {
            card->pci = pci;
            card->is_described = true;
            describe_card(card, lines);
        }
    }
}

/* A process's instance comes before its id, and the rest after it. */
static void list_processes(NvmlHandle card, char **header)
{
    MigInstance instance = {UNKNOWN, UNKNOWN};
    SmiProcess *last = NULL;
    const char *value;

    for (char **line = header + 1; is_in_section(*line); line++) {
        read_instance(*line, &instance);
        if ((value = value_of(*line, "Processes")) && !g_str_equal(value, "None"))
            return;
        if ((value = value_of(*line, "Process ID"))) {
            SmiProcess next = {
                {(unsigned)read_number(value), UINT64_MAX}, instance, .computes = true};

            g_array_append_val(card->processes, next);
            last = &g_array_index(card->processes, SmiProcess, card->processes->len - 1);
        } else if (last && (value = value_of(*line, "Type"))) {
            last->draws = strchr(value, 'G');
            last->computes = strpbrk(value, "CM");
        } else if (last && (value = value_of(*line, "Used GPU Memory")) &&
                   read_number(value) >= 0) {
            last->process.memory = (uint64_t)read_number(value) << 20;
        }
    }
    card->list_result = NVML_SUCCESS;
}

static void read_processes(char **lines)
{
    for (NvmlPci pci = {0}; *lines; lines++) {
        if (!read_address(*lines, &pci))
            continue;
        for (unsigned i = 0; i < shown.count; i++) {
            NvmlHandle card = shown.cards[i];

            if (card && card->is_described && memcmp(&card->pci, &pci, sizeof pci) == 0 &&
                card->list_result != NVML_SUCCESS)
                list_processes(card, lines);
        }
    }
}

/* As NVML numbers them. The matrix does not give the path beside an NVLink. */
static int8_t level_of(const char *cell)
{
    static const char *const paths[] = {"PIX", "PXB", "PHB", "NODE", "SYS"};

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (g_str_equal(cell, paths[i]))
            return (int8_t)(10 * (i + 1));
    return UNKNOWN;
}

/* "GPU1\tNV4\t X \tSYS\t0-23". The columns of the cards come first, in the order of the rows. */
static void read_matrix(char **lines)
{
    NvmlHandle cards[MAX_DEVICES];
    const char *rows[MAX_DEVICES];
    unsigned count = 0;

    for (; *lines && count < MAX_DEVICES; lines++) {
        int index = g_str_has_prefix(*lines, "GPU") ? read_number(*lines + 3) : UNKNOWN;

        if (index >= 0 && index < MAX_DEVICES && shown.cards[index]) {
            cards[count] = shown.cards[index];
            rows[count++] = *lines;
        }
    }
    for (unsigned row = 0; row < count; row++) {
        g_auto(GStrv) cells = g_strsplit(rows[row], "\t", 0);

        for (unsigned i = 0; i < count && cells[i + 1]; i++) {
            const char *cell = g_strstrip(cells[i + 1]);
            int links = g_str_has_prefix(cell, "NV") ? read_number(cell + 2) : 0;

            cards[row]->levels[cards[i]->index] = level_of(cell);
            cards[row]->nvlinks[cards[i]->index] = CLAMP(links, 0, NVML_MAX_LINKS);
        }
    }
}

static bool lacks_description(NvmlHandle card)
{
    return !card->is_described;
}

static bool lacks_processes(NvmlHandle card)
{
    return card->is_described && card->list_result == NVML_NOT_SUPPORTED;
}

/*
 * With many drivers one lost card spoils the report of all, so then each is asked for by itself.
 * Returns false if the tool has hung.
 */
static bool report(Machine *machine, const char *arguments, void (*read_lines)(char **lines),
                   bool (*is_lacking)(NvmlHandle card))
{
    g_auto(GStrv) all = NULL;
    int code = run(machine, arguments, &all);

    read_lines(all);
    if (code == 0 || code == NVIDIA_SMI_MISSING || code == FACT_CODE_LATE)
        return code != FACT_CODE_LATE;
    for (unsigned i = 0; i < shown.count; i++) {
        NvmlHandle card = shown.cards[i];

        if (!card || !is_lacking(card))
            continue;

        g_autofree char *single = g_strdup_printf("%s -i %u", arguments, i);
        g_auto(GStrv) lines = NULL;

        code = run(machine, single, &lines);
        read_lines(lines);
        if (code == FACT_CODE_LATE || code == NVML_GPU_IS_LOST ||
            (*lines && is_about_lost_card(*lines)))
            card->list_result = NVML_GPU_IS_LOST;
    }
    return true;
}

static int explain_empty_list(int code, const char *text, char **complaint)
{
    if (code == 0 || code == CODE_NO_DEVICES)
        return NVML_SUCCESS;
    if (code == NVIDIA_SMI_MISSING || code == CODE_NO_LIBRARY)
        return NVIDIA_SMI_MISSING;
    /* These two have the numbers of NVML's results. */
    if (code == NVML_DRIVER_NOT_LOADED || code == NVML_NO_PERMISSION)
        return code;
    if (strstr(text, "version mismatch"))
        return NVML_VERSION_MISMATCH;
    *complaint = g_strdup_printf("code %d: %.*s", code, (int)MIN(strcspn(text, "\n"), 200), text);
    return NVIDIA_SMI_FAILED;
}

int nvidia_smi_open(Machine *machine, char **complaint)
{
    g_auto(GStrv) list = NULL;
    g_auto(GStrv) matrix = NULL;
    int code = run(machine, "-L", &list);
    g_autofree char *text = g_strjoinv("\n", list);

    if (code == FACT_CODE_LATE)
        return NVIDIA_SMI_LATE;
    read_list(list);
    if (shown.count == 0)
        return explain_empty_list(code, text, complaint);
    machine_set_stamp(machine, text);

    bool has_answered = report(machine, "-q", read_descriptions, lacks_description);

    if (shown.count > 1 && run(machine, "topo -m", &matrix) == 0)
        read_matrix(matrix);
    machine_set_stamp(machine, NULL);
    has_answered &= report(machine, "-q -d PIDS", read_processes, lacks_processes);
    return has_answered ? NVML_SUCCESS : NVIDIA_SMI_LATE;
}

void nvidia_smi_close(void)
{
    for (unsigned i = 0; i < shown.count; i++) {
        NvmlHandle card = shown.cards[i];

        if (!card)
            continue;
        for (unsigned slice = 0; slice < MAX_SLICES; slice++)
            g_free(card->slices[slice]);
        g_array_unref(card->processes);
        g_free(card);
    }
    memset(&shown, 0, sizeof shown);
}

static int result_of(bool is_known)
{
    return is_known ? NVML_SUCCESS : NVML_NOT_SUPPORTED;
}

static int get_count(unsigned *count)
{
    *count = shown.count;
    return NVML_SUCCESS;
}

static int get_handle(unsigned index, NvmlHandle *card)
{
    *card = shown.cards[index];
    return *card ? NVML_SUCCESS : shown.unlisted_result;
}

static int get_uuid(NvmlHandle device, char *uuid, unsigned size)
{
    g_strlcpy(uuid, device->uuid, size);
    return NVML_SUCCESS;
}

static int get_name(NvmlHandle device, char *name, unsigned size)
{
    g_strlcpy(name, device->name, size);
    return NVML_SUCCESS;
}

static int get_minor(NvmlHandle device, unsigned *minor)
{
    *minor = (unsigned)device->card->minor;
    return result_of(device == device->card && device->minor != UNKNOWN);
}

static int get_pci(NvmlHandle card, NvmlPci *pci)
{
    *pci = card->pci;
    return result_of(card->is_described);
}

static int get_mig_mode(NvmlHandle card, unsigned *current, unsigned *pending)
{
    *current = *pending = card->is_split;
    return NVML_SUCCESS;
}

static int get_mig_count(NvmlHandle card G_GNUC_UNUSED, unsigned *count)
{
    *count = MAX_SLICES;
    return NVML_SUCCESS;
}

static int get_mig_handle(NvmlHandle card, unsigned index, NvmlHandle *slice)
{
    *slice = card->slices[index];
    return result_of(*slice);
}

static int get_common_ancestor(NvmlHandle card, NvmlHandle other, int *level)
{
    *level = (int)card->levels[other->index];
    return result_of(*level != UNKNOWN);
}

static unsigned count_nvlinks(NvmlHandle card, NvmlHandle other)
{
    return card->nvlinks[other->index];
}

/* Where the instances are not known, it may be on any slice. */
static bool runs_on(const SmiProcess *process, NvmlHandle device)
{
    MigInstance own = device->instance;

    return own.gpu == UNKNOWN || process->instance.gpu == UNKNOWN ||
           (process->instance.gpu == own.gpu && process->instance.compute == own.compute);
}

static int list_some(NvmlHandle device, bool draws, unsigned *count, NvmlProcess *entries)
{
    const GArray *all = device->card->processes;
    unsigned room = *count;

    *count = 0;
    for (guint i = 0; i < all->len; i++) {
        const SmiProcess *one = &g_array_index(all, SmiProcess, i);

        if ((draws ? one->draws : one->computes) && runs_on(one, device) && (*count)++ < room)
            entries[*count - 1] = one->process;
    }
    return *count > room ? NVML_INSUFFICIENT_SIZE : device->card->list_result;
}

static int list_computing(NvmlHandle device, unsigned *count, void *entries)
{
    return list_some(device, false, count, entries);
}

static int list_drawing(NvmlHandle device, unsigned *count, void *entries)
{
    return list_some(device, true, count, entries);
}

/* The clients of MPS are among those that compute. */
static int list_none(NvmlHandle device G_GNUC_UNUSED, unsigned *count, void *entries G_GNUC_UNUSED)
{
    *count = 0;
    return NVML_SUCCESS;
}

const Nvml nvidia_smi = {
    .count = get_count,
    .handle = get_handle,
    .uuid = get_uuid,
    .name = get_name,
    .minor = get_minor,
    .pci = get_pci,
    .mig_mode = get_mig_mode,
    .mig_count = get_mig_count,
    .mig_handle = get_mig_handle,
    .common_ancestor = get_common_ancestor,
    .count_nvlinks = count_nvlinks,
    .compute = {list_computing, sizeof(NvmlProcess)},
    .graphics = {list_drawing, sizeof(NvmlProcess)},
    .mps_clients = {list_none, sizeof(NvmlProcess)},
};
