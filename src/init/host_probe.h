/* `chipq-init probe-host`, as in proto/probe.h. */
#pragma once

int host_probe_run(void);
