worker_sources = files(
  'attempt.c',
  'code_check.c',
  'extend.c',
  'tasks.c',
  'main.c',
  'measure.c',
  'read_code.c',
  'scripts.c',
  'version_check.c',
)
