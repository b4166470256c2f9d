/* Finding a machine's accelerators, and showing a rank its own and no others. */
#pragma once

#include "device/kind.h"

/*
 * Finds them, each with a process that is using it, if any is to be seen. Reads /sys, /dev and /tmp
 * under CHIPQ_SYSROOT if that is set. A driver stays open until the process ends. Each resource
 * may have a thread of its own, unless the machine is another.
 */
Inventory *devices_scan(const Scan *scan);

/* Sets the variables, ports and limits of every kind of device on the machine. Touches nothing. */
void devices_expose(const Grant *grant, LaunchSpec *launch);

/* Clears the way on the machine itself. Returns something that the user should hear, or NULL. */
char *devices_prepare(const Grant *grant, LaunchSpec *launch);

/* An empty one for this machine. The environment is the submitter's. */
Passthrough devices_passthrough(const Runtime *runtime, char **env);
/*
 * Fills it in for the rank's devices, and for all of those that are only counted if it has asked
 * for their resource.
 */
bool devices_pass(const Grant *grant, const Inventory *counted, const Resources *asked,
                  Passthrough *pass, Error **err);
/* The same for an agent, which has a Passthrough only once it is on its host. */
void devices_describe(const Grant *grant, const Inventory *counted, const Resources *asked,
                      LaunchDevices *devices);
/* True for a NAME=VALUE of the submitter's that a container with those resources needs. */
bool devices_need_variable(const Resources *asked, const char *entry);

/* The files in /dev that a plain process must be able to open, for any of those resources. */
GStrv devices_nodes(const Inventory *inventory, const Resources *asked, char **env);

/* The rank's devices of one resource, borrowed from the inventory. */
GPtrArray *grant_devices(const Grant *grant, const char *resource);
