shared_library(
  'nvidia-ml',
  'stand_ins/nvml.c',
  soversion: '1',
  c_args: '-Wno-missing-prototypes',
)
