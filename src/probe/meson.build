# Part of the init too, and so written against libc alone.
probe_sources = files(
  'check.c',
  'locate.c',
  'host.c',
  'logind.c',
  'probe.c',
  'program.c',
)
