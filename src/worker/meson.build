worker_sources = files(
  'attempt.c',
  'chores.c',
  'lookup.c',
  'main.c',
  'scripts.c',
  'tidy.c',
)
