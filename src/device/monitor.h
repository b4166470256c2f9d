/*
 * The device monitor: the one process that keeps the drivers open, so that a start need not wait
 * for them, and so that a driver which hangs or crashes takes nothing else with it.
 *
 * It speaks lines of JSON. To {resource, taken, ignored}, which are those of a Scan, it answers
 * {resource, inventory}, after {resource, opening} with the kind if it has to open a driver first.
 * If a driver's library has been replaced, it says {resource, outdated} and exits. Resources do not
 * wait for each other.
 */
#pragma once

/* Answers until the other side hangs up. If a driver is stuck by then, it ends the process. */
void device_monitor_serve(int channel, const char *claim_group);
