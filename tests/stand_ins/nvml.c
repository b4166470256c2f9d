/*
 * A stand-in for NVIDIA's libnvidia-ml.so.1. Its machine is the directory $CHIPQ_SYSROOT/nvml:
 *
 *     init_ms          how long nvmlInit takes, as without persistence mode
 *     scan_ms          how long counting the cards takes
 *     init_error       a number that nvmlInit returns
 *     opened           gets a line with the pid at each nvmlInit
 *     hang, crash      while one is there, calls do that
 *     N/uuid           makes N a card; N/M/uuid makes M a MIG slice of it
 *     N/name, N/minor  its model, and the number of its file in /dev
 *     N/bus, N/numa    its place on the PCI bus, and its socket
 *     N/nvlinks        the card at the other end of each link
 *     N/error          a number that asking for the card returns
 *     N/late_error     likewise, but only for what the real library cannot remember
 *     N/processes/PID  "TYPE MIB", with a type of nvidia-smi's: C, G, C+G or M+C
 *
 * Without that directory it has no cards. A process is listed only while it lives.
 */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nvml_tree.h"

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    SAME_SOCKET = 40,
    OTHER_SOCKET = 50,
    MAX_CARDS = 16,
    MAX_SLICES = 7,
};

typedef struct {
    char dir[32];
    int number;
    bool is_slice;
} Card;

typedef struct {
    unsigned pid;
    uint64_t used_memory;
    unsigned gpu_instance;
    unsigned compute_instance;
} ProcessInfo;

typedef struct {
    char old_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
} PciInfo;

static Card cards[MAX_CARDS][1 + MAX_SLICES];
static int users;

static bool exists(const Card *card)
{
    return access(path_of(card->dir, "uuid"), F_OK) == 0;
}

static void pause_for(const char *name)
{
    int ms = read_number(".", name, 0);

    if (ms > 0)
        usleep(ms * 1000);
}

static void misbehave(void)
{
    while (access(path_of(".", "hang"), F_OK) == 0)
        usleep(10 * 1000);
    if (access(path_of(".", "crash"), F_OK) == 0) {
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
}

int nvmlInit_v2(void)
{
    FILE *log = fopen(path_of(".", "opened"), "ae");

    if (log) {
        fprintf(log, "%d\n", (int)getpid());
        fclose(log);
    }
    misbehave();
    pause_for("init_ms");
    for (int n = 0; n < MAX_CARDS; n++) {
        for (int m = 0; m <= MAX_SLICES; m++) {
            cards[n][m] = (Card){.number = n, .is_slice = m > 0};
            snprintf(cards[n][m].dir, sizeof cards[n][m].dir, m ? "%d/%d" : "%d", n, m - 1);
        }
    }

    int result = read_number(".", "init_error", SUCCESS);

    users += result == SUCCESS;
    return result;
}

/* As Ray and PyTorch call it. */
int nvmlInitWithFlags(unsigned flags __attribute__((unused)))
{
    return nvmlInit_v2();
}

int nvmlInit(void)
{
    return nvmlInit_v2();
}

int nvmlShutdown(void)
{
    return users > 0 && users-- ? SUCCESS : UNINITIALIZED;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    misbehave();
    pause_for("scan_ms");
    for (*count = 0; users && *count < MAX_CARDS && exists(cards[*count]);)
        ++*count;
    return users ? SUCCESS : UNINITIALIZED;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card **card)
{
    if (!users || index >= MAX_CARDS)
        return users ? INVALID_ARGUMENT : UNINITIALIZED;
    *card = cards[index];
    return read_number((*card)->dir, "error", SUCCESS);
}

int nvmlDeviceGetUUID(const Card *card, char *uuid, unsigned size)
{
    if (size < TEXT_SIZE)
        return INSUFFICIENT_SIZE;
    return read_line(card->dir, "uuid", uuid) ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetName(const Card *card, char *name, unsigned size)
{
    if (size < TEXT_SIZE)
        return INSUFFICIENT_SIZE;
    if (!read_line(card->dir, "name", name))
        snprintf(name, size, "NVIDIA Stand-in%s", card->is_slice ? " MIG 1g.5gb" : "");
    return SUCCESS;
}

int nvmlDeviceGetMinorNumber(const Card *card, unsigned *minor)
{
    *minor = read_number(card->dir, "minor", card->number);
    return card->is_slice ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(const Card *card, PciInfo *pci)
{
    *pci = (PciInfo){.bus = read_number(card->dir, "bus", 0x1a + 8 * card->number)};
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", pci->bus);
    return card->is_slice ? INVALID_ARGUMENT : SUCCESS;
}

int nvmlDeviceGetTopologyCommonAncestor(const Card *one, const Card *other, int *level)
{
    bool is_near = read_number(one->dir, "numa", 0) == read_number(other->dir, "numa", 0);

    *level = is_near ? SAME_SOCKET : OTHER_SOCKET;
    return one == other ? INVALID_ARGUMENT : SUCCESS;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const Card *card, unsigned link, PciInfo *pci)
{
    char line[TEXT_SIZE];
    char *rest = NULL;

    if (!read_line(card->dir, "nvlinks", line))
        return NOT_SUPPORTED;
    for (char *peer = strtok_r(line, " ", &rest); peer; peer = strtok_r(NULL, " ", &rest))
        if (link-- == 0)
            return nvmlDeviceGetPciInfo_v3(cards[strtol(peer, NULL, 10)], pci);
    return INVALID_ARGUMENT;
}

int nvmlDeviceGetNvLinkState(const Card *card, unsigned link, int *is_active)
{
    *is_active = 1;
    return nvmlDeviceGetNvLinkRemotePciInfo_v2(card, link, &(PciInfo){0});
}

/* The types are parted, and surrounded, by spaces. */
static bool read_process(const char *dir, const char *name, const char *types, ProcessInfo *info)
{
    char line[TEXT_SIZE];
    char type[TEXT_SIZE + 2];
    pid_t pid = (pid_t)strtol(name, NULL, 10);

    if (pid <= 0 || (kill(pid, 0) < 0 && errno == ESRCH) || !read_line(dir, name, line))
        return false;
    snprintf(type, sizeof type, " %.*s ", (int)strcspn(line, " "), line);
    *info = (ProcessInfo){pid, strtoull(line + strcspn(line, " "), NULL, 10) << 20, ~0U, ~0U};
    return strstr(types, type) != NULL;
}

static int list(const Card *card, const char *types, unsigned *count, ProcessInfo *infos)
{
    char dir[sizeof card->dir + sizeof "/processes"];
    unsigned room = *count;
    ProcessInfo info;

    snprintf(dir, sizeof dir, "%s/processes", card->dir);

    DIR *entries = opendir(path_of(dir, "."));

    *count = 0;
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (read_process(dir, entry->d_name, types, &info) && ++*count <= room)
            infos[*count - 1] = info;
    if (entries)
        closedir(entries);
    return *count > room ? INSUFFICIENT_SIZE : read_number(card->dir, "late_error", SUCCESS);
}

int nvmlDeviceGetComputeRunningProcesses_v2(const Card *card, unsigned *count, ProcessInfo *infos)
{
    return list(card, " C C+G ", count, infos);
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(const Card *card, unsigned *count, ProcessInfo *infos)
{
    return list(card, " G C+G ", count, infos);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v2(const Card *card, unsigned *count,
                                               ProcessInfo *infos)
{
    return list(card, " M+C ", count, infos);
}

int nvmlDeviceGetMigMode(const Card *card, unsigned *current, unsigned *pending)
{
    *current = *pending = exists(card + 1);
    return SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(const Card *card __attribute__((unused)), unsigned *count)
{
    *count = MAX_SLICES;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Card *card, unsigned index, Card **slice)
{
    *slice = card + 1 + index;
    return exists(*slice) ? SUCCESS : NOT_FOUND;
}
