/*
 * NVML as nvidia-smi shows it, for a host that has only the static init, which cannot load the
 * library. There is one such view at a time.
 */
#pragma once

#include "device/machine.h"
#include "device/nvml.h"

/* What a result means beside those of NVML. */
enum {
    NVIDIA_SMI_MISSING = 1000, /* so is the driver, for all that is known */
    NVIDIA_SMI_LATE,
    NVIDIA_SMI_FAILED,
};

/*
 * Returns what nvmlInit() would, or one of the above. With NVIDIA_SMI_FAILED, *complaint gets the
 * tool's own words. It is to be closed in any case.
 */
int nvidia_smi_open(Machine *machine, char **complaint);
void nvidia_smi_close(void);

extern const Nvml nvidia_smi;
