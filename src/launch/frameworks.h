/* The variables by which unmodified programs find the other ranks and form one world. */
#pragma once

#include "device/device.h"
#include "job/spec.h"

void framework_expose(const Spec *spec, const Grant *grant, Plan *plan);
