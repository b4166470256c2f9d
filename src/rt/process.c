#include "rt/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rt/buffer.h"

#define COUNTER_MASK ((UINT64_C(1) << 48) - 1)

/* Columns of /proc/PID/stat, numbered as in proc(5). */
enum {
    COLUMN_PARENT = 4,
    COLUMN_GROUP = 5,
    COLUMN_SESSION = 6,
    COLUMN_FLAGS = 9,
    COLUMN_CHILD_FAULTS = 11,
    COLUMN_USER_TIME = 14,
    COLUMN_SYSTEM_TIME = 15,
    COLUMN_CHILD_USER_TIME = 16,
    COLUMN_CHILD_SYSTEM_TIME = 17,
    COLUMN_START_TIME = 22,
    COLUMN_BLOCKED = 32,
    COLUMN_IGNORED = 33,
    COLUMN_CAUGHT = 34,
};

enum {
    GROWTH = 256,
    MAX_DEPTH = 4096,
    FLAG_FORKED_WITHOUT_EXEC = 0x40,
};

int64_t counter_read(const char *text, char **end)
{
    return (int64_t)(strtoull(text, end, 10) & COUNTER_MASK);
}

static bool parse_stat(char *text, Process *process)
{
    /* The name may itself hold spaces and parentheses. */
    char *open = strchr(text, '(');
    char *close = strrchr(text, ')');
    int64_t columns[COLUMN_CAUGHT + 1] = {0};
    int column = COLUMN_PARENT;

    if (!open || !close || close[1] != ' ')
        return false;
    snprintf(process->name, sizeof process->name, "%.*s", (int)(close - open - 1), open + 1);
    process->state = close[2];
    for (char *at = close + 1; column <= COLUMN_CAUGHT && (at = strchr(at + 1, ' ')); column++)
        columns[column] = counter_read(at, NULL);
    process->id.since = columns[COLUMN_START_TIME];
    process->parent = (pid_t)columns[COLUMN_PARENT];
    process->group = (pid_t)columns[COLUMN_GROUP];
    process->session = (pid_t)columns[COLUMN_SESSION];
    process->ticks = columns[COLUMN_USER_TIME] + columns[COLUMN_SYSTEM_TIME];
    process->reaped_ticks = columns[COLUMN_CHILD_USER_TIME] + columns[COLUMN_CHILD_SYSTEM_TIME];
    process->has_reaped = columns[COLUMN_CHILD_FAULTS] > 0;
    process->is_fork = columns[COLUMN_FLAGS] & FLAG_FORKED_WITHOUT_EXEC;
    process->blocked = (SignalSet)columns[COLUMN_BLOCKED];
    process->ignored = (SignalSet)columns[COLUMN_IGNORED];
    process->caught = (SignalSet)columns[COLUMN_CAUGHT];
    return column > COLUMN_START_TIME;
}

bool process_read(pid_t pid, Process *process)
{
    char text[1024];

    snprintf(text, sizeof text, "/proc/%d/stat", pid);

    AUTO_FD fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, sizeof text - 1);

    if (len <= 0)
        return false;
    text[len] = '\0';
    *process = (Process){.id.pid = pid};
    return parse_stat(text, process);
}

ProcessId process_identify(pid_t pid)
{
    Process process;

    return process_read(pid, &process) ? process.id : (ProcessId){pid, -1};
}

bool process_exists(ProcessId id)
{
    Process process;

    return id.pid > 0 && process_read(id.pid, &process) && process.id.since == id.since;
}

bool process_is_alive(ProcessId id)
{
    Process process;

    return process_exists(id) && process_read(id.pid, &process) && process.state != 'Z';
}

Descent process_descent(pid_t pid)
{
    Process process;

    for (int depth = 0; depth < MAX_DEPTH && pid > 0; depth++) {
        if (!process_read(pid, &process))
            return DESCENT_UNKNOWN;
        if (process.parent == getpid())
            return DESCENT_OWN;
        pid = process.parent;
    }
    return DESCENT_FOREIGN;
}

/* Adds nothing for one that is gone. */
static void list_add(ProcessList *list, pid_t pid)
{
    if (list->count % GROWTH == 0)
        list->items = reallocarray(list->items, list->count + GROWTH, sizeof(Process));
    if (!list->items)
        abort();
    if (pid > 0 && process_read(pid, &list->items[list->count]))
        list->count++;
}

static ProcessList list_all(void)
{
    ProcessList list = {0};
    DIR *proc = opendir("/proc");

    if (!proc)
        return list;
    for (const struct dirent *entry; (entry = readdir(proc));)
        list_add(&list, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(proc);
    return list;
}

static void swap(Process *a, Process *b)
{
    Process held = *a;

    *a = *b;
    *b = held;
}

ProcessList process_select(ProcessFilter *filter, const void *data)
{
    ProcessList list = list_all();
    size_t chosen = 0;

    /* The chosen ones gather at the front, which is also the queue of a breadth-first search. */
    for (size_t i = 0; i < list.count; i++)
        if (filter(&list.items[i], data))
            swap(&list.items[chosen++], &list.items[i]);
    for (size_t parent = 0; parent < chosen; parent++)
        for (size_t i = chosen; i < list.count; i++)
            if (list.items[i].parent == list.items[parent].id.pid)
                swap(&list.items[chosen++], &list.items[i]);
    list.count = chosen;
    return list;
}

static ProcessFilter *is_adopted;

void process_adopt(ProcessFilter *filter)
{
    is_adopted = filter;
}

static bool is_own_child(const Process *process, const void *self)
{
    return process->parent == *(const pid_t *)self || (is_adopted && is_adopted(process, self));
}

/* Each thread lists the children that it has made itself. */
static void add_children(ProcessList *list, pid_t parent)
{
    AUTO_STRINGS files = strings_glob("/proc/%d/task/*/children", parent);

    for (size_t i = 0; i < files.count; i++) {
        FILE *file = fopen(files.items[i], "re");

        for (char word[16]; file && fscanf(file, "%15s", word) == 1;)
            list_add(list, (pid_t)strtol(word, NULL, 10));
        if (file)
            fclose(file);
    }
}

ProcessList process_descendants_quickly(void)
{
    ProcessList list = {0};

    if (!is_adopted)
        add_children(&list, getpid());
    for (size_t i = 0; i < list.count; i++)
        add_children(&list, list.items[i].id.pid);
    /* A kernel may be built without those lists. */
    return list.items ? list : process_select(is_own_child, &(pid_t){getpid()});
}

static bool are_same(const ProcessList *a, const ProcessList *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (a->items[i].id.pid != b->items[i].id.pid)
            return false;
    return a->count == b->count;
}

/* The kernel's lists can skip a process while another exits, and a second look would show that. */
ProcessList process_descendants(void)
{
    AUTO_PROCESS_LIST first = process_descendants_quickly();
    ProcessList second = process_descendants_quickly();

    if (are_same(&first, &second))
        return second;
    process_list_free(&second);
    return process_select(is_own_child, &(pid_t){getpid()});
}

void process_list_free(ProcessList *list)
{
    free(list->items);
    *list = (ProcessList){0};
}

const Process *process_list_kill(const ProcessList *list)
{
    const Process *named = NULL;

    for (size_t i = 0; i < list->count; i++) {
        /* Zombies get it too: a process whose first thread has exited looks like one. */
        kill(list->items[i].id.pid, SIGKILL);
        if (!named || named->state == 'Z')
            named = &list->items[i];
    }
    return named;
}
