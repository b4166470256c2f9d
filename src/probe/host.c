#include "probe/host.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "rt/shm.h"

#define HOPELESS_MEMLOCK (UINT64_C(1) << 30)
#define AMPLE_MEMLOCK (UINT64_C(64) << 30)

enum {
    /* It stands in a linux/ header, which musl does not have. */
    CAPABILITY_IPC_LOCK = 14,
    FULL_BYTES = 1 << 20,
    LOW_BYTES = 1 << 30,
    /* A few batches of images, on their way from a data loader. */
    SMALL_SHM_BYTES = 256 << 20,
    /* Longer than NCCL takes to connect, or a batch to be used. */
    STALE_SEGMENT_S = 60 * 60,
    MAX_SEGMENT_NAMES = 40,
    MUCH_LEFT_BYTES = 16 << 20,
    BLOCK_BYTES = 512,
};

/* Returns 0, or why no file can be made there. */
static int try_directory(const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return ENOTDIR;
    return access(path, W_OK | X_OK) < 0 ? errno : 0;
}

static uint64_t free_bytes(const struct statvfs *disk)
{
    return (uint64_t)disk->f_bavail * disk->f_frsize;
}

static bool check_space(const char *what, const char *path, const struct statvfs *disk,
                        Check *check)
{
    uint64_t room = free_bytes(disk);
    bool lacks_inodes = disk->f_files > 0 && disk->f_ffree == 0;

    /* Some network and FUSE file systems count nothing. */
    if (disk->f_blocks == 0)
        return check_conclude(check, CHECK_OK, "%s, %s, tells of no limit", what, path);
    if (room >= LOW_BYTES && !lacks_inodes)
        return check_conclude(check, CHECK_OK, "%s, %s, has %s free", what, path,
                              size_text(room).text);
    buffer_printf(&check->evidence, "%s of %s free%s", size_text(room).text,
                  size_text((uint64_t)disk->f_blocks * disk->f_frsize).text,
                  lacks_inodes ? ", and no inode" : "");
    check_remedy_path(check, "make room, or use another disk; to see what fills it: du -xhd1",
                      path);
    if (room < FULL_BYTES || lacks_inodes)
        return check_conclude(check, CHECK_FAILED, "%s, %s, is on a full disk", what, path);
    return check_conclude(check, CHECK_WARNING, "%s, %s, has little room", what, path);
}

bool probe_space(const char *what, const char *path, Check *check)
{
    struct statvfs disk;

    if (statvfs(path, &disk) == 0)
        return check_space(what, path, &disk, check);
    check_blame_path(check, path, errno);
    return check_conclude(check, CHECK_UNCHECKED, "%s does not tell how much room it has", what);
}

void probe_home(const char *home, Check *check)
{
    int error = home && *home ? try_directory(home) : EINVAL;

    if (!error) {
        probe_space("HOME", home, check);
        /* Many a job writes nothing there. */
        if (check->status == CHECK_FAILED)
            check->status = CHECK_WARNING;
        return;
    }
    check_conclude(check, CHECK_WARNING, "HOME %s, and frameworks keep their caches there",
                   error == EINVAL ? "is not set" : "cannot be written to");
    if (error != EINVAL)
        check_blame_path(check, home, error);
    buffer_printf(&check->remedy, "add --env 'HOME={{job_dir}}'");
}

void probe_tmpdir(const char *tmpdir, Check *check)
{
    const char *path = tmpdir && *tmpdir ? tmpdir : "/tmp";
    int error = try_directory(path);
    struct statvfs disk;

    if (error) {
        check_conclude(check, CHECK_FAILED, "no temporary file can be made in %s", path);
        check_blame_path(check, path, error);
    } else if (probe_space("the temporary directory", path, check) && statvfs(path, &disk) == 0 &&
               disk.f_flag & ST_NOEXEC) {
        check_conclude(check, CHECK_WARNING, "code that is compiled in %s cannot be loaded", path);
        buffer_printf(&check->evidence, "it is mounted with noexec");
    } else {
        return;
    }
    if (error == ENOENT)
        check_remedy_path(check, "mkdir -p", path);
    else
        buffer_printf(&check->remedy, "add --env 'TMPDIR={{job_dir}}'");
}

void probe_directory(bool in_image, Check *check)
{
    char path[PATH_MAX];
    const char *name = getcwd(path, sizeof path) ? path : ".";
    int error = try_directory(".");

    if (!error) {
        check_conclude(check, CHECK_OK, "it runs in %s, and may write there", name);
        return;
    }
    check_conclude(check, CHECK_WARNING, "it runs in %s, and cannot write there", name);
    check_blame_path(check, name, error);
    buffer_printf(&check->remedy, "write to $CHIPQ_JOB_DIR, or add --working-dir .%s",
                  in_image ? " or --user image" : "");
}

void probe_shm(bool in_image, Check *check)
{
    int error = try_directory(SHM);
    struct statvfs disk;

    if (error || statvfs(SHM, &disk) < 0) {
        check_blame_path(check, SHM, error ? error : errno);
        check_conclude(check, CHECK_WARNING, "data loaders and NCCL would have no shared memory");
        buffer_printf(&check->remedy, in_image ? "leave out --ipc" : "sudo chmod 1777 " SHM);
    } else if (disk.f_blocks > 0 && free_bytes(&disk) < SMALL_SHM_BYTES) {
        check_conclude(check, CHECK_WARNING,
                       SHM " is so small that a data loader may die of a bus error");
        buffer_printf(&check->evidence, "%s of %s free", size_text(free_bytes(&disk)).text,
                      size_text((uint64_t)disk.f_blocks * disk.f_frsize).text);
        buffer_printf(&check->remedy, in_image
                                          ? "leave out --shm-size and --ipc, or give --shm-size 8G"
                                          : "sudo mount -o remount,size=50%% " SHM);
    } else {
        check_conclude(check, CHECK_OK, SHM " has %s free",
                       disk.f_blocks ? size_text(free_bytes(&disk)).text : "all memory");
    }
}

void probe_tpu_logs(const char *tmp, Check *check)
{
    AUTO_BUFFER usual = {0};

    buffer_printf(&usual, "%s/tpu_logs", tmp);

    const char *chosen = getenv("TPU_LOG_DIR");
    const char *path = chosen && *chosen ? chosen : usual.data;
    int error = try_directory(path);
    int usual_error = try_directory(usual.data);

    if (error && error != ENOENT) {
        check_conclude(check, CHECK_WARNING, "libtpu could not write its logs to %s", path);
        check_blame_path(check, path, error);
        check_remedy_path(check, "sudo chmod 1777", path);
    } else if (usual_error == EACCES) {
        check_conclude(check, CHECK_OK,
                       "%s is closed, but TPU_LOG_DIR sends libtpu's logs elsewhere", usual.data);
    } else {
        check_conclude(check, CHECK_OK, "libtpu can write its logs");
    }
}

void probe_tpu_lock(const char *tmp, Check *check)
{
    AUTO_BUFFER lock = {0};

    buffer_printf(&lock, "%s/libtpu_lockfile", tmp);
    if (getenv("ALLOW_MULTIPLE_LIBTPU_LOAD") || access(lock.data, R_OK | W_OK) == 0 ||
        errno == ENOENT) {
        check_conclude(check, CHECK_OK, "no lock file of libtpu's is in the way");
        return;
    }
    check_blame_path(check, lock.data, errno);
    check_conclude(check, CHECK_FAILED, "libtpu would say that another user has the TPU");
    buffer_printf(&check->remedy, "remove that file where the image or the mount is made");
}

/* The capability lifts the limit only in the machine's first user namespace. */
static bool is_exempt(void)
{
    static const char key[] = "\nCapEff:";
    AUTO_BUFFER status = {0};
    AUTO_BUFFER map = {0};
    const char *line =
        buffer_read_path(&status, "/proc/self/status") ? strstr(status.data, key) : NULL;

    return line && strtoull(line + strlen(key), NULL, 16) >> CAPABILITY_IPC_LOCK & 1 &&
           (!buffer_read_path(&map, "/proc/self/uid_map") || strstr(map.data, " 4294967295"));
}

void probe_memlock(bool in_image, Check *check)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur >= AMPLE_MEMLOCK || limit.rlim_cur >= memory || is_exempt()) {
        check_conclude(check, CHECK_OK, "its devices may pin the memory that they need");
        return;
    }
    check_conclude(check, limit.rlim_cur < HOPELESS_MEMLOCK ? CHECK_FAILED : CHECK_WARNING,
                   "its devices pin memory, and it may lock only %s",
                   size_text(limit.rlim_cur).text);
    buffer_printf(&check->evidence, "the hard limit on memlock is %s",
                  limit.rlim_max == RLIM_INFINITY ? "unlimited" : size_text(limit.rlim_max).text);
    buffer_printf(
        &check->remedy,
        "%secho \"$USER - memlock unlimited\" | sudo tee "
        "/etc/security/limits.d/memlock.conf; then log in again, and run `chipq server stop`",
        in_image ? "leave out any --ulimit memlock; or " : "");
}

typedef struct {
    size_t count;
    uint64_t bytes;
    Strings names; /* as a shell's patterns */
    bool has_more;
    bool needs_root;
} ShmLeftovers;

/* A container sees only its own pids. */
static bool is_left(const Segment *segment, bool in_image)
{
    bool is_stale = segment->status.st_mtime < time(NULL) - STALE_SEGMENT_S;

    if (segment->maker && (in_image ? !is_stale : segment_has_maker(segment)))
        return false;

    SegmentUse use = segment_use(segment);

    return use == SEGMENT_UNUSED || (use == SEGMENT_UNKNOWN && (segment->maker || is_stale));
}

static void add_leftover(ShmLeftovers *left, Segment *segment)
{
    left->count++;
    left->bytes += (uint64_t)segment->status.st_blocks * BLOCK_BYTES;
    left->needs_root |= geteuid() != 0 && segment->status.st_uid != geteuid();
    /* One loader may leave thousands. */
    if (segment->maker)
        snprintf(segment->name, sizeof segment->name, "torch_%d_[0-9]*", segment->maker);
    if (strings_contain(&left->names, segment->name))
        return;
    if (left->names.count < MAX_SEGMENT_NAMES)
        strings_add(&left->names, segment->name);
    else
        left->has_more = true;
}

static void report_leftovers(const ShmLeftovers *left, Check *check)
{
    check_conclude(check, left->bytes < MUCH_LEFT_BYTES ? CHECK_OK : CHECK_WARNING,
                   "killed programs have left %s in " SHM ", in %zu segment%s of NCCL or PyTorch",
                   size_text(left->bytes).text, left->count, left->count == 1 ? "" : "s");
    buffer_printf(&check->evidence, "none is seen to be in use%s",
                  left->has_more ? "; the cure names only the first, so run doctor again after it"
                                 : "");
    buffer_printf(&check->remedy, "while no trainer is running: %srm -f",
                  left->needs_root ? "sudo " : "");
    for (size_t i = 0; i < left->names.count; i++)
        buffer_printf(&check->remedy, " " SHM "/%s", left->names.items[i]);
}

bool probe_shm_leftovers(bool in_image, Check *check)
{
    DIR *listing = opendir(SHM);
    ShmLeftovers left = {0};

    for (Segment segment; segment_next(listing, &segment);)
        if (is_left(&segment, in_image))
            add_leftover(&left, &segment);
    if (listing)
        closedir(listing);
    if (left.count > 0)
        report_leftovers(&left, check);
    strings_clear(&left.names);
    return left.count > 0;
}

/* Returns true if the remedy is a command that takes further paths. */
static bool remedy_node(const char *node, int error, Check *check)
{
    struct stat status;
    bool opens_to_group =
        stat(node, &status) == 0 && status.st_gid != 0 && (status.st_mode & 060) == 060;
    const struct group *group = opens_to_group ? getgrgid(status.st_gid) : NULL;

    if (error == ENOENT) {
        buffer_printf(&check->remedy, "load its driver; `sudo dmesg` may say why it is not there");
    } else if (group) {
        check_remedy_path(check, "sudo usermod -aG", group->gr_name);
        buffer_printf(&check->remedy, " $USER; then log in again, and run `chipq server stop`");
    } else {
        check_remedy_path(check, "sudo chmod a+rw", node);
    }
    return error != ENOENT && !group;
}

void probe_permissions(char *const *nodes, Check *check)
{
    bool takes_paths = false;

    check_conclude(check, CHECK_OK, "its device files are open to uid %u", geteuid());
    for (char *const *node = nodes; *node; node++) {
        int error = access(*node, R_OK | W_OK) < 0 ? errno : 0;

        if (error && check->status == CHECK_OK) {
            check_conclude(check, CHECK_FAILED, "the device %s %s", *node,
                           error == ENOENT ? "is missing" : "cannot be opened");
            check_blame_path(check, *node, error);
            takes_paths = remedy_node(*node, error, check);
        } else if (error == EACCES && takes_paths) {
            check_remedy_path(check, "", *node);
        }
    }
}
