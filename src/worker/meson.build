worker_sources = files(
  'attempt.c',
  'code_check.c',
  'extend.c',
  'tasks.c',
  'main.c',
  'measure.c',
  'scripts.c',
  'version_check.c',
)
