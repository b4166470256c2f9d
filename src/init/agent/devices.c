#include "init/agent/devices.h"

#include <stdlib.h>

#include "facts/libtpu_lock.h"
#include "proto/journal.h"

bool agent_devices_take(Agent *agent)
{
    LaunchSpec *launch = &agent->launch;
    const LaunchDevices *devices = &launch->devices;

    if (!device_claims_take(&agent->claims, devices->ids.items,
                            (Claimant){devices->claim_group, launch->options.job_id},
                            &agent->failure))
        return false;

    /* A container has a /tmp of its own. */
    char *note = devices->has_chips && !launch->options.image ? libtpu_lock_prepare(launch) : NULL;

    if (note)
        journal_note(INIT_FD_JOURNAL, "%s", note);
    free(note);
    return true;
}
