#include "init/sender.h"

#include <signal.h>
#include <unistd.h>

#include "proc/process.h"

static bool has_any_process_ended(void)
{
    AUTO_PROCESS_LIST all = process_descendants();
    Process self;

    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].has_reaped)
            return true;
    return process_read(getpid(), &self) && self.has_reaped;
}

/*
 * Nothing says whose child a sender was that has been reaped. But whatever shuts a machine down
 * stays to see it done, or is outside the container. So it is taken for the job's, if it can be.
 */
static bool is_the_jobs(const Plan *plan, const struct signalfd_siginfo *info, pid_t parent)
{
    pid_t sender = (pid_t)info->ssi_pid;
    uid_t user = plan->container.user ? (uid_t)plan->container.uid : getuid();
    Descent descent = sender == parent ? DESCENT_FOREIGN : process_descent(sender);

    return descent == DESCENT_OWN ||
           (descent == DESCENT_UNKNOWN && info->ssi_uid == user && has_any_process_ended());
}

Outcome sender_judge(const Plan *plan, const struct signalfd_siginfo *info, pid_t parent)
{
    Outcome own = outcome_new(CAUSE_SIGNAL, plan->rank);

    if (!is_the_jobs(plan, info, parent))
        return outcome_new(CAUSE_PREEMPTION, NO_RANK);
    own.signal = SIGTERM;
    own.code = CODE_SIGNAL_BASE + SIGTERM;
    outcome_explain(&own, "look for a kill of $PPID, of process 1 or of every process in the job",
                    "ended itself: one of its processes sent SIGTERM to its supervisor");
    return own;
}
