#include "init/family.h"

#include <signal.h>
#include <string.h>

#include "init/hold.h"
#include "init/recipients.h"
#include "init/segments.h"
#include "wire/clock.h"
#include "wire/record.h"

enum {
    /* By how much Slurm's signal may reach one node later than another. */
    SIGNAL_SKEW_MS = 500,
    CHECK_MS = 50,
    /* For a trap to pass the signal on; at most, if the machine is too busy to run it. */
    HOLD_MS = 300,
    MAX_HOLD_MS = 2000,
    /* For a launcher to exit with its trainer's code, and for tee to write the last lines. */
    FINISH_MS = 2000,
    /* Over which a spared process is seen to work, or to wait. */
    BUSY_WINDOW_MS = 2000,
    /* A process can fork between our look and our SIGKILL, so killing goes in rounds. */
    KILL_ROUND_MS = 50,
    STUCK_ROUND_MS = 1000,
};

Family family_new(void)
{
    return (Family){.made_at = time(NULL),
                    .warn_at_ms = NEVER,
                    .check_at_ms = NEVER,
                    .round_at_ms = NEVER,
                    .kill_at_ms = NEVER,
                    .stuck_at_ms = NEVER,
                    .held_at_ms = NEVER};
}

void family_clear(Family *family)
{
    tree_clear(&family->tree);
}

void family_end(Family *family, bool may_be_signalled)
{
    if (family->warn_at_ms == NEVER && family->kill_at_ms == NEVER)
        family->warn_at_ms = now_ms() + (may_be_signalled ? SIGNAL_SKEW_MS : 0);
}

/*
 * The init has a session of its own, as the command has. So if Slurm has found the one, it has
 * found the other, and a second SIGTERM could cut a trainer's save short.
 */
void family_note_term(Family *family, pid_t sender)
{
    Process process;

    if (process_read(sender, &process) && strcmp(process.name, "slurmstepd") == 0)
        family->has_had_term = true;
}

static bool is_news(const Family *family, int signal)
{
    return signal != SIGTERM || !family->has_had_term;
}

static void look(Family *family, const Plan *plan)
{
    tree_look(&family->tree, plan);
    family->looked_at_ms = now_ms();
}

/* Gives every descendant the signal once, wherever it has moved to. */
static void signal_all(const Family *family, int signal)
{
    const Member *member;

    if (!is_news(family, signal))
        return;
    /* One call for the whole group, which no fork can slip past. */
    if (family->command)
        kill(-family->command, signal);
    FOR_EACH_MEMBER(member, &family->tree)
        if (!family->command || member->process.group != family->command)
            kill(member->process.id.pid, signal);
}

static void signal_chosen(Family *family)
{
    Member *member;

    FOR_EACH_MEMBER(member, &family->tree) {
        if (member->signal && is_news(family, member->signal))
            kill(member->process.id.pid, member->signal);
        member->marks.is_signalled |= member->signal != 0;
    }
}

/* Where nothing catches the job's own warning, it ends as any other job does. */
static bool choose_catchers(Family *family, const Plan *plan, bool are_leftovers)
{
    family->signal = plan->signal;
    if (recipients_choose_catchers(&family->tree, family->signal, are_leftovers))
        return true;
    family->signal = SIGTERM;
    return plan->signal != SIGTERM &&
           recipients_choose_catchers(&family->tree, SIGTERM, are_leftovers);
}

static int64_t half_time(const Family *family)
{
    return now_ms() + (family->kill_at_ms - now_ms()) / 2;
}

/* If those that get it are neither trainers nor gone by half time, the choice was a wrong one. */
static void begin_round(Family *family)
{
    hold_release_all(&family->tree);
    if (is_news(family, family->signal) && hold_begin(&family->tree, family->signal))
        family->held_at_ms = now_ms();
    signal_chosen(family);
    family->round_at_ms = half_time(family);
    family->check_at_ms = now_ms() + CHECK_MS;
}

/* A guest is no trainer, whatever it catches, and nothing is to be spared for it. */
static void set_guests_apart(Family *family, const Door *door)
{
    Member *member;

    FOR_EACH_MEMBER(member, &family->tree)
        member->marks.is_signalled = door_has_guest(door, member->process.session) ||
                                     (member->parent && member->parent->marks.is_signalled);
}

static void signal_guests(const Family *family)
{
    const Member *member;

    FOR_EACH_MEMBER(member, &family->tree)
        if (member->marks.is_signalled && is_news(family, SIGTERM))
            kill(member->process.id.pid, SIGTERM);
}

/* The grace is the whole family's: a shell dies at once, while the trainer behind it saves. */
static void warn(Family *family, const Plan *plan, const Door *door)
{
    bool are_leftovers = !family->command;

    look(family, plan);
    family->warn_at_ms = NEVER;
    family->kill_at_ms = now_ms() + plan->grace_ms;
    family->stuck_at_ms = family->kill_at_ms + PROCESS_STUCK_MS;
    set_guests_apart(family, door);
    if (!plan->signal_all && choose_catchers(family, plan, are_leftovers)) {
        signal_guests(family);
        signal_all(family, SIGCONT);
        begin_round(family);
    } else {
        signal_all(family, plan->signal_all ? plan->signal : SIGTERM);
        signal_all(family, SIGCONT);
    }
}

static void warn_next(Family *family, const Plan *plan)
{
    look(family, plan);
    if (!choose_catchers(family, plan, false))
        recipients_choose_rest(&family->tree);
    begin_round(family);
}

static void end_busy(Family *family, const Plan *plan)
{
    int64_t elapsed_ms = now_ms() - family->looked_at_ms;

    look(family, plan);
    recipients_choose_busy(&family->tree, elapsed_ms);
    signal_chosen(family);
}

/* Who is still there, by what they are to the job. */
typedef struct {
    bool saving;
    bool awaited;
    bool finishing; /* one that is likely to exit by itself, now that the awaited have */
} Presence;

static Presence find_present(const Tree *tree)
{
    Presence present = {0};
    const Member *member;

    FOR_EACH_MEMBER(member, tree) {
        const Marks *marks = &member->marks;
        bool may_finish = marks->is_spared || member->reads_pipe;

        if (present.saving || !(marks->is_awaited || may_finish) ||
            !process_is_alive(member->process.id))
            continue;
        present.saving |= marks->is_saving;
        present.awaited |= marks->is_awaited;
        present.finishing |= may_finish;
    }
    return present;
}

static bool has_awaited(const Tree *tree)
{
    const Member *member;

    FOR_EACH_MEMBER(member, tree)
        if (member->marks.is_awaited)
            return true;
    return false;
}

/* Returns false while it lasts. It takes no more than a quarter of a short grace. */
static bool end_hold(Family *family, const Plan *plan)
{
    int64_t held_ms = now_ms() - family->held_at_ms;
    int64_t wanted_ms = hold_is_trap_running(&family->tree) ? MAX_HOLD_MS : HOLD_MS;

    if (held_ms < earlier(wanted_ms, plan->grace_ms / 4))
        return false;
    hold_release_warned(&family->tree, family->signal);
    family->held_at_ms = NEVER;
    return true;
}

/* While a trainer saves, nothing else is touched, however long that takes. */
static void check(Family *family, const Plan *plan)
{
    family->check_at_ms = now_ms() + CHECK_MS;
    if (family->held_at_ms != NEVER && !end_hold(family, plan))
        return;

    Presence present = find_present(&family->tree);

    if (present.saving) {
        family->round_at_ms = half_time(family);
        return;
    }
    if (!present.awaited && has_awaited(&family->tree)) {
        hold_release_all(&family->tree);
        family->round_at_ms =
            earlier(family->round_at_ms, now_ms() + (present.finishing ? FINISH_MS : 0));
    }
    if (now_ms() >= family->round_at_ms)
        warn_next(family, plan);
    else if (present.awaited && now_ms() >= family->looked_at_ms + BUSY_WINDOW_MS)
        end_busy(family, plan);
}

static ProcessList list_all_but_managers(void)
{
    ProcessList list = process_descendants();
    size_t kept = 0;

    for (size_t i = 0; i < list.count; i++)
        if (!process_is_shm_manager(&list.items[i]))
            list.items[kept++] = list.items[i];
    list.count = kept;
    return list;
}

/* They free what the dead have left in /dev/shm. If that is nothing, they are not waited for. */
static void see_managers_off(Family *family)
{
    AUTO_PROCESS_LIST others = list_all_but_managers();

    if (others.count > 0)
        return;
    family->has_only_managers = true;
    family->check_at_ms = NEVER;
    family->kill_at_ms = now_ms() + (segments_are_orphaned(family->made_at) ? SHM_MANAGER_MS : 0);
    family->stuck_at_ms = family->kill_at_ms + PROCESS_STUCK_MS;
}

static void kill_all(Family *family)
{
    bool spares_managers = family->tree.has_shm_manager && !family->has_only_managers;
    AUTO_PROCESS_LIST all = spares_managers ? list_all_but_managers() : process_descendants();
    const Process *survivor = process_list_kill(&all);

    if (survivor && now_ms() >= family->stuck_at_ms) {
        record_stuck(INIT_FD_RECORD, survivor);
        family->stuck_at_ms = NEVER;
    }
    family->check_at_ms = NEVER;
    family->kill_at_ms = now_ms() + (family->stuck_at_ms == NEVER ? STUCK_ROUND_MS : KILL_ROUND_MS);
}

int64_t family_deadline(const Family *family)
{
    if (!family->is_alive)
        return NEVER;
    return earlier(family->warn_at_ms, earlier(family->check_at_ms, family->kill_at_ms));
}

void family_step(Family *family, const Plan *plan, const Door *door)
{
    if (!family->is_alive)
        return;
    if (now_ms() >= family->warn_at_ms)
        warn(family, plan, door);
    if (family->tree.has_shm_manager && !family->has_only_managers && !family->command)
        see_managers_off(family);
    if (now_ms() >= family->kill_at_ms)
        kill_all(family);
    if (now_ms() >= family->check_at_ms)
        check(family, plan);
}
