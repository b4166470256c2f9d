/*
 * A stand-in for AMD's libamdhip64.so, on the kfd topology under $CHIPQ_SYSROOT, where it lists its
 * process as the kernel would. ROCR_VISIBLE_DEVICES applies first, and HIP_VISIBLE_DEVICES to what
 * that leaves. Each process has the memory to itself.
 */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KFD "%s/sys/class/kfd/kfd"
#define TOTAL_BYTES ((size_t)16 << 30)

enum {
    SUCCESS = 0,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    MAX_NODES = 16,
};

static int nodes[MAX_NODES];
static int node_count, current;
static size_t taken;

/* The number after the key in one of a node's files. */
static unsigned long long read_number(int node, const char *file, const char *key)
{
    char text[PATH_MAX];

    snprintf(text, sizeof text, KFD "/topology/nodes/%d/%s", getenv("CHIPQ_SYSROOT"), node, file);

    FILE *stream = fopen(text, "re");

    if (!stream)
        return 0;
    text[fread(text, 1, sizeof text - 1, stream)] = '\0';
    fclose(stream);
    return strstr(text, key) ? strtoull(strstr(text, key) + strlen(key), NULL, 10) : 0;
}

static int find_entry(const char *entry)
{
    for (int i = 0; i < node_count; i++) {
        char number[16];
        char uuid[32];

        snprintf(number, sizeof number, "%d", i);
        snprintf(uuid, sizeof uuid, "GPU-%016llx",
                 read_number(nodes[i], "properties", "unique_id"));
        if (strcmp(entry, number) == 0 || strcmp(entry, uuid) == 0)
            return i;
    }
    return -1;
}

static void narrow(const char *chosen)
{
    int kept[MAX_NODES] = {0};
    int count = 0;
    char list[1024];
    char *rest = list;

    if (!chosen)
        return;
    snprintf(list, sizeof list, "%s", chosen);
    for (int at; rest && count < MAX_NODES && (at = find_entry(strsep(&rest, ","))) >= 0;)
        kept[count++] = nodes[at];
    memcpy(nodes, kept, sizeof kept);
    node_count = count;
}

int hipGetDeviceCount(int *count)
{
    node_count = 0;
    for (int node = 0; node < MAX_NODES; node++)
        if (read_number(node, "properties", "simd_count"))
            nodes[node_count++] = node;
    narrow(getenv("ROCR_VISIBLE_DEVICES"));
    narrow(getenv("HIP_VISIBLE_DEVICES"));
    *count = node_count;
    return node_count ? SUCCESS : NO_DEVICE;
}

int hipDeviceGetPCIBusId(char *address, int size, int device)
{
    if (device >= node_count)
        return INVALID_DEVICE;
    snprintf(address, size, "0000:%02llx:00.0",
             read_number(nodes[device], "properties", "location_id") >> 8);
    return SUCCESS;
}

int hipSetDevice(int device)
{
    current = device;
    return device < node_count ? SUCCESS : INVALID_DEVICE;
}

int hipDeviceSynchronize(void)
{
    return SUCCESS;
}

int hipMemGetInfo(size_t *free_bytes, size_t *total)
{
    *total = TOTAL_BYTES;
    *free_bytes = TOTAL_BYTES - taken;
    return SUCCESS;
}

/* The kernel's entry goes with the process, as what a link into /proc leads to does. */
int hipMalloc(void **address, size_t size)
{
    char path[PATH_MAX];
    char target[32];
    int len = snprintf(path, sizeof path, KFD "/proc/%d", getenv("CHIPQ_SYSROOT"), (int)getpid());

    mkdir(path, 0777);
    snprintf(path + len, sizeof path - len, "/vram_%llu",
             read_number(nodes[current], "gpu_id", ""));
    snprintf(target, sizeof target, "/proc/%d/statm", (int)getpid());
    taken += size;
    *address = &taken;
    return symlink(target, path) == 0 ? SUCCESS : 1;
}

int hipMemset(void *address, int value __attribute__((unused)), size_t size)
{
    return address == &taken && size <= taken ? SUCCESS : 1;
}
