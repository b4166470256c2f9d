/* `chipq-init survey MS`: answers as in facts/fact.h, and gives nvidia-smi that long. */
#pragma once

#include <stdint.h>

int survey_serve(int64_t limit_ms);
