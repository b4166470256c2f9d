/*
 * A claim is two sockets. Its label, "chipq-claim/DEVICE/PID/JOB/GROUP", can only be found by
 * reading the list of all sockets, which is slow. So it also has one of a few slots,
 * "chipq-slot/DEVICE/N", which are quick to try, and of which the first decides a race.
 */
#include "facts/device_claim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "rt/buffer.h"
#include "rt/process.h"

enum {
    /* Any further members of a group have only a label. */
    SLOT_COUNT = 8,
    NO_SLOT = -1,
    MAX_ANCESTORS = 64,
};

typedef struct {
    struct sockaddr_un address;
    socklen_t size;
} SocketName;

/* FNV-1a, with the NUL. */
static uint64_t hash_more(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

/* 0 for NULL. */
static uint64_t hash_text(const char *text)
{
    return text ? hash_more(UINT64_C(0xcbf29ce484222325), text) : 0;
}

static uint64_t hash_device(const char *id)
{
    const char *root = getenv("CHIPQ_SYSROOT");

    return hash_more(hash_text(root ? root : ""), id);
}

__attribute__((format(printf, 1, 2))) static SocketName name_socket(const char *format, ...)
{
    SocketName name = {.address.sun_family = AF_UNIX};
    AUTO_BUFFER text = FORMATTED_BUFFER(format);

    /* The longest label has about 80 characters. */
    memcpy(name.address.sun_path + 1, text.data, text.len);
    name.size = offsetof(struct sockaddr_un, sun_path) + 1 + text.len;
    return name;
}

static SocketName name_slot(uint64_t device, int slot)
{
    return name_socket("chipq-slot/%016" PRIx64 "/%d", device, slot);
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

/* Sets errno on failure. */
static bool hold_name(DeviceClaims *claims, SocketName name)
{
    int fd = open_socket();

    if (fd < 0 || bind(fd, (struct sockaddr *)&name.address, name.size) < 0) {
        int cause = errno;

        close_fd(&fd);
        errno = cause;
        return false;
    }
    claims->fds = array_resize(claims->fds, claims->count, claims->count + 1, sizeof(int));
    claims->fds[claims->count++] = fd;
    return true;
}

/* Connecting a datagram socket sends nothing. */
static bool has_other_slot(uint64_t device, int own)
{
    AUTO_FD fd = open_socket();

    for (int slot = 0; fd >= 0 && slot < SLOT_COUNT; slot++) {
        SocketName name = name_slot(device, slot);

        if (slot != own && connect(fd, (struct sockaddr *)&name.address, name.size) == 0)
            return true;
    }
    return false;
}

static bool is_ancestor(pid_t pid)
{
    Process process = {.parent = getppid()};

    for (int depth = 0; depth < MAX_ANCESTORS && process.parent > 1; depth++) {
        if (process.parent == pid)
            return true;
        if (!process_read(process.parent, &process))
            break;
    }
    return false;
}

/* For a device of which somebody else has a slot. A group that has it already keeps it. */
static bool find_rival(uint64_t device, uint64_t group, int own_slot, RivalClaim *rival)
{
    AUTO_BUFFER sockets = {0};
    char start[64];
    bool has_label = false;

    *rival = (RivalClaim){0};
    snprintf(start, sizeof start, " @chipq-claim/%016" PRIx64 "/", device);
    buffer_read_path(&sockets, "/proc/net/unix");
    for (char *at = sockets.data; at && (at = strstr(at, start));) {
        pid_t pid = (pid_t)strtol(at + strlen(start), &at, 10);
        int64_t job_id = *at == '/' ? strtoll(at + 1, &at, 10) : 0;

        if (pid == getpid() || *at != '/')
            continue;
        if (group && strtoull(at + 1, NULL, 16) == group)
            return false;
        has_label = true;
        if (!is_ancestor(pid))
            *rival = (RivalClaim){pid, job_id};
    }
    /* It may just have ended, or the list may be hidden. */
    return has_label ? rival->pid != 0 : has_other_slot(device, own_slot);
}

bool device_is_claimed(const char *id, const char *group, RivalClaim *rival)
{
    uint64_t device = hash_device(id);

    return has_other_slot(device, NO_SLOT) && find_rival(device, hash_text(group), NO_SLOT, rival);
}

/* Where sockets cannot be had at all, the job runs without a claim. */
static bool take_one(DeviceClaims *claims, uint64_t device, Claimant claimant, RivalClaim *rival)
{
    uint64_t group = hash_text(claimant.group);
    int slot = 0;

    hold_name(claims, name_socket("chipq-claim/%016" PRIx64 "/%d/%" PRId64 "/%" PRIx64, device,
                                  getpid(), claimant.job_id, group));
    /* The loser of the first slot takes no other, so that the winner need not give way to it. */
    for (; slot < SLOT_COUNT && !hold_name(claims, name_slot(device, slot)); slot++) {
        if (errno != EADDRINUSE)
            return true;
        if (slot == 0 && find_rival(device, group, NO_SLOT, rival))
            return false;
    }
    return !has_other_slot(device, slot) || !find_rival(device, group, slot, rival);
}

bool device_claims_take(DeviceClaims *claims, char *const *ids, Claimant claimant, Outcome *failure)
{
    for (RivalClaim rival; ids && *ids; ids++) {
        if (take_one(claims, hash_device(*ids), claimant, &rival))
            continue;
        device_claims_release(claims);
        failure->cause = CAUSE_UNPLACED;
        outcome_explain(failure, "", "another chipq job has claimed %s", *ids);
        return false;
    }
    return true;
}

void device_claims_release(DeviceClaims *claims)
{
    while (claims->count > 0)
        close(claims->fds[--claims->count]);
    free(claims->fds);
    claims->fds = NULL;
}
