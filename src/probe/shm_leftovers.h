/* The segments of NCCL's and PyTorch's that dead processes have left in /dev/shm. */
#pragma once

#include "probe/check.h"

/* Returns false, and leaves the check alone, if there are none. */
bool probe_shm_leftovers(bool in_image, Check *check);
