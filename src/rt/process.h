/* Processes as /proc shows them. Uses libc only, since the init needs it too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Names one process for the whole of a boot, although its pid may be used again. */
typedef struct {
    pid_t pid;
    int64_t since; /* clock ticks from the boot to its start */
} ProcessId;

/* Of the signals 1 to 31. */
typedef uint32_t SignalSet;

static inline bool signal_set_has(SignalSet set, int signal)
{
    return signal > 0 && signal < 32 && (set >> (signal - 1) & 1);
}

typedef struct {
    ProcessId id;
    pid_t parent;
    pid_t group;
    pid_t session;
    char state; /* as in ps: R, S, D, Z... */
    char name[32];
    int64_t ticks;        /* of CPU time */
    int64_t reaped_ticks; /* that of the children which it has waited for */
    bool has_reaped;      /* it has waited for a child, however brief */
    bool is_fork;         /* it still runs its parent's program */
    SignalSet caught;
    SignalSet ignored;
    SignalSet blocked; /* by its first thread */
} Process;

typedef struct {
    Process *items;
    size_t count;
} ProcessList;

#define AUTO_PROCESS_LIST __attribute__((cleanup(process_list_free))) ProcessList

/* How long a process may survive SIGKILL before it is reported as stuck. */
enum {
    PROCESS_STUCK_MS = 2000
};

bool process_read(pid_t pid, Process *process);
/* If the process is gone, the result matches none. */
ProcessId process_identify(pid_t pid);
/* True until the process has been reaped. */
bool process_exists(ProcessId id);
/* Likewise, but false for a zombie, which holds nothing and may never be reaped. */
bool process_is_alive(ProcessId id);

typedef enum {
    DESCENT_OWN,
    DESCENT_FOREIGN,
    DESCENT_UNKNOWN, /* it is gone, or /proc hides it or one of its ancestors */
} Descent;

/* Whether the process descends from the caller. Pid 0, which is outside our namespace, does not. */
Descent process_descent(pid_t pid);

/* Tells whether a process belongs in a selection by its own right. */
typedef bool ProcessFilter(const Process *process, const void *data);

/* Every process that the filter accepts, with all of their descendants. */
ProcessList process_select(ProcessFilter *filter, const void *data);
/* The caller's children, their children and so on. */
ProcessList process_descendants(void);
/* The same in one look, which may miss some while others are exiting. */
ProcessList process_descendants_quickly(void);
/* From now on, both of those also have the processes that the filter accepts, and their own. */
void process_adopt(ProcessFilter *filter);
void process_list_free(ProcessList *list);

/* Sends SIGKILL to all. Returns the one most worth naming if they do not die, or NULL if none. */
const Process *process_list_kill(const ProcessList *list);

/* One of the kernel's counters, as strtoll() reads it. It wraps early, so that sums cannot. */
int64_t counter_read(const char *text, char **end);
