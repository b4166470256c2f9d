/*
 * A stand-in for NVIDIA's libcuda.so.1, on the machine of ../nvml.c, where it lists its process.
 * It also reads N/speed, by which cards are ordered unless CUDA_DEVICE_ORDER says otherwise.
 * Files in $CHIPQ_SYSROOT/nvml/faults break it:
 *
 *     unordered    it ignores CUDA_DEVICE_ORDER
 *     unfiltered   it ignores CUDA_VISIBLE_DEVICES
 *     unlisted     NVML does not hear of its process
 *     leaky        a process's memory stays taken when it has ended
 */
#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../nvml_tree.h"

enum {
    SUCCESS = 0,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    MAX_CARDS = 16,
    MAX_SLICES = 7,
    TOTAL_MIB = 16384,
    CONTEXT_MIB = 300,
};

typedef struct {
    char dir[32];
    char uuid[TEXT_SIZE];
    long rank;
    int card;
    bool is_slice;
} Gpu;

static Gpu cards[MAX_CARDS], visible[MAX_CARDS];
static int card_count, visible_count;
static const Gpu *current;
static size_t own_mib;

static const char *variable(const char *name, const char *fault)
{
    return access(path_of("faults", fault), F_OK) == 0 ? NULL : getenv(name);
}

/* The slice is -1 for the whole card. */
static bool load(Gpu *gpu, int card, int slice)
{
    *gpu = (Gpu){.card = card, .is_slice = slice >= 0};
    snprintf(gpu->dir, sizeof gpu->dir, slice < 0 ? "%d" : "%d/%d", card, slice);
    return read_line(gpu->dir, "uuid", gpu->uuid);
}

static int compare_ranks(const void *a, const void *b)
{
    return (int)(((const Gpu *)a)->rank - ((const Gpu *)b)->rank);
}

static void find_cards(void)
{
    const char *order = variable("CUDA_DEVICE_ORDER", "unordered");
    bool is_by_bus = order && strcmp(order, "PCI_BUS_ID") == 0;

    for (card_count = 0; card_count < MAX_CARDS && load(&cards[card_count], card_count, -1);) {
        Gpu *card = &cards[card_count++];

        card->rank = read_number(card->dir, "bus", 0x1a + 8 * card->card) -
                     (is_by_bus ? 0 : 1000 * read_number(card->dir, "speed", 0));
    }
    qsort(cards, card_count, sizeof *cards, compare_ranks);
}

/* A number, or the start of just one UUID. */
static bool find_entry(const char *entry, Gpu *found)
{
    char *end;
    long number = strtol(entry, &end, 10);
    int matches = 0;
    Gpu gpu;

    if (end > entry && number >= 0 && number < card_count)
        *found = cards[number];
    if (end > entry)
        return number >= 0 && number < card_count;
    for (int card = 0; *entry && card < card_count; card++)
        for (int slice = -1; slice < MAX_SLICES; slice++)
            if (load(&gpu, card, slice) && strncmp(gpu.uuid, entry, strlen(entry)) == 0 &&
                ++matches)
                *found = gpu;
    return matches == 1;
}

/* A bad entry ends the list. A process that would see any MIG slice sees only the first. */
int cuInit(unsigned flags __attribute__((unused)))
{
    const char *chosen = variable("CUDA_VISIBLE_DEVICES", "unfiltered");
    char list[4096];
    char *rest = list;
    Gpu slice;

    find_cards();
    memcpy(visible, cards, sizeof cards);
    visible_count = chosen ? 0 : card_count;
    snprintf(list, sizeof list, "%s", chosen ? chosen : "");
    while (chosen && rest && visible_count < MAX_CARDS &&
           find_entry(strsep(&rest, ","), &visible[visible_count]))
        visible_count++;
    for (int i = 0; i < visible_count; i++) {
        if (visible[i].is_slice || load(&slice, visible[i].card, 0)) {
            visible[0] = visible[i].is_slice ? visible[i] : slice;
            visible_count = 1;
        }
    }
    return visible_count ? SUCCESS : NO_DEVICE;
}

int cuDeviceGetCount(int *count)
{
    *count = visible_count;
    return visible_count ? SUCCESS : NOT_INITIALIZED;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal >= 0 && ordinal < visible_count ? SUCCESS : INVALID_DEVICE;
}

static int decode(const char *text, unsigned char *uuid)
{
    text += strlen("GPU");
    for (int i = 0; i < 16; i++, text += 2) {
        text += *text == '-';
        uuid[i] = (unsigned char)strtol((char[]){text[0], text[1], 0}, NULL, 16);
    }
    return SUCCESS;
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device)
{
    return device < visible_count ? decode(visible[device].uuid, uuid) : INVALID_DEVICE;
}

/* It knows nothing of MIG. */
int cuDeviceGetUuid(unsigned char *uuid, int device)
{
    Gpu card;

    return device < visible_count && load(&card, visible[device].card, -1) ? decode(card.uuid, uuid)
                                                                           : INVALID_DEVICE;
}

static const char *processes_dir(const Gpu *gpu)
{
    static char dir[sizeof gpu->dir + sizeof "/processes"];

    snprintf(dir, sizeof dir, "%s/processes", gpu->dir);
    return dir;
}

static void take(const Gpu *gpu, size_t mib)
{
    bool is_listed = access(path_of("faults", "unlisted"), F_OK) < 0;
    char name[16];

    snprintf(name, sizeof name, "%d", (int)getpid());
    mkdir(path_of(processes_dir(gpu), ""), 0777);
    own_mib += mib;

    FILE *file = fopen(path_of(processes_dir(gpu), name), "we");

    if (file) {
        fprintf(file, "%s %zu\n", is_listed ? "C" : "none", own_mib);
        fclose(file);
    }
}

int cuDevicePrimaryCtxRetain(const Gpu **context, int device)
{
    if (device < 0 || device >= visible_count)
        return INVALID_DEVICE;
    *context = &visible[device];
    take(*context, CONTEXT_MIB);
    return SUCCESS;
}

int cuCtxSetCurrent(const Gpu *context)
{
    current = context;
    return SUCCESS;
}

int cuCtxSynchronize(void)
{
    return current ? SUCCESS : INVALID_CONTEXT;
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    if (!current)
        return INVALID_CONTEXT;

    bool is_leaky = access(path_of("faults", "leaky"), F_OK) == 0;
    DIR *entries = opendir(path_of(processes_dir(current), ""));
    char line[TEXT_SIZE];

    *free_bytes = *total = (size_t)TOTAL_MIB << 20;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0 && (is_leaky || kill(pid, 0) == 0) &&
            read_line(processes_dir(current), entry->d_name, line)) {
            size_t used = strtoull(line + strcspn(line, " "), NULL, 10) << 20;

            *free_bytes -= used < *free_bytes ? used : *free_bytes;
        }
    }
    if (entries)
        closedir(entries);
    return SUCCESS;
}

int cuMemAlloc_v2(unsigned long long *address, size_t size)
{
    size_t free_bytes = 0;
    int result = cuMemGetInfo_v2(&free_bytes, &(size_t){0});

    if (result != SUCCESS || size > free_bytes)
        return result ? result : OUT_OF_MEMORY;
    *address = 0x7f0000000000;
    take(current, size >> 20);
    return SUCCESS;
}

/* An address that has lost its upper half on the way is refused. */
int cuMemsetD8_v2(unsigned long long address, unsigned char value __attribute__((unused)),
                  size_t size)
{
    return address == 0x7f0000000000 && size >> 20 <= own_mib ? cuCtxSynchronize() : 1;
}
