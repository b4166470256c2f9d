/* Which process is using a device or a lock. */
#include <string.h>

#include "device/kind.h"

enum {
    MAX_COMMAND_SHOWN = 60,
    COMM_LENGTH = 15,
};

static char *read_process(Machine *machine, pid_t pid, const char *name)
{
    g_autofree char *dir = g_strdup_printf("/proc/%d", pid);

    return machine_read(machine, dir, name);
}

/* The command line has a line for each word. */
static char *program_of(const char *words)
{
    g_autofree char *first = g_strndup(words, strcspn(words, "\n"));

    return g_path_get_basename(first);
}

static char *find_owner(Machine *machine, pid_t pid)
{
    g_autofree char *number = g_strdup_printf("%d", pid);

    return machine_ask(machine, FACT_OWNER, number);
}

char *holder_describe(Machine *machine, pid_t pid)
{
    g_autofree char *words = read_process(machine, pid, "cmdline");
    g_autofree char *owner = find_owner(machine, pid);

    if (!words || !*words || !owner)
        return g_strdup_printf("pid %d (not visible from here)", pid);

    g_autofree char *program = program_of(words);
    int room = MAX(MAX_COMMAND_SHOWN - (int)strlen(program), 0);
    const char *arguments = words + strcspn(words, "\n");

    g_strdelimit(words, "\n", ' ');
    return g_strdup_printf("pid %d (%s%.*s, %s)", pid, program, room, arguments, owner);
}

/* By its own name, or by that of the script that it interprets, which the kernel cuts short. */
static bool is_called(Machine *machine, pid_t pid, const char *const *names)
{
    g_autofree char *words = read_process(machine, pid, "cmdline");
    g_autofree char *program = words ? program_of(words) : NULL;
    g_autofree char *comm = read_process(machine, pid, "comm");

    for (; names && *names; names++)
        if (g_strcmp0(program, *names) == 0 || (comm && strncmp(comm, *names, COMM_LENGTH) == 0))
            return true;
    return false;
}

void holder_note(const Scan *scan, Device *device, pid_t pid)
{
    /* These keep a GPU open for others. The clients of MPS are listed in their own right. */
    static const char *const services[] = {"nvidia-cuda-mps-server", "nvidia-persistenced", NULL};
    Machine *machine = scan->machine;

    if (!device->holder && (machine || pid != getpid()) && !is_called(machine, pid, services) &&
        !(scan->ignored && is_called(machine, pid, scan->ignored)))
        device->holder = holder_describe(machine, pid);
}

static bool is_taken(const Scan *scan, const Device *device)
{
    return scan->taken && g_strv_contains(scan->taken, device->id);
}

static char *describe_claim(Machine *machine, char *claim)
{
    pid_t pid = (pid_t)g_ascii_strtoll(claim, &claim, 10);
    int64_t job_id = g_ascii_strtoll(claim, NULL, 10);
    g_autofree char *owner = pid > 0 ? find_owner(machine, pid) : NULL;

    if (!owner)
        return g_strdup("a job of another chipq queue");
    return g_strdup_printf("chipq job %" G_GINT64_FORMAT " (%s, under pid %d)", job_id, owner, pid);
}

bool holder_is_known(const Scan *scan, Device *device)
{
    if (is_taken(scan, device))
        return true;

    g_autofree char *subject = g_strjoin("\n", device->id, scan->claim_group, NULL);
    g_autofree char *claim = machine_ask(scan->machine, FACT_CLAIM, subject);

    if (claim)
        device->holder = describe_claim(scan->machine, claim);
    return claim != NULL;
}

void holders_find_by_node(const Scan *scan, const GPtrArray *devices)
{
    g_autoptr(GHashTable) by_node = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) nodes = g_string_new(NULL);

    for (guint i = 0; i < devices->len; i++) {
        Device *device = devices->pdata[i];

        for (char **node = is_taken(scan, device) ? NULL : device->nodes; node && *node; node++)
            if (g_hash_table_insert(by_node, *node, device))
                g_string_append_printf(nodes, "%s\n", *node);
    }

    g_autofree char *list =
        nodes->len ? machine_ask(scan->machine, FACT_OPENERS, nodes->str) : NULL;
    g_auto(GStrv) lines = g_strsplit(list ? list : "", "\n", 0);

    for (char **line = lines; *line; line++) {
        char *node;
        pid_t pid = (pid_t)g_ascii_strtoll(*line, &node, 10);
        Device *device = *node ? g_hash_table_lookup(by_node, node + 1) : NULL;

        if (device)
            holder_note(scan, device, pid);
    }
}

pid_t holder_of_lock(Machine *machine, const char *path)
{
    g_autofree char *pid = machine_ask(machine, FACT_LOCKER, path);

    return pid ? (pid_t)g_ascii_strtoll(pid, NULL, 10) : 0;
}
