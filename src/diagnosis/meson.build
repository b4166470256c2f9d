diagnosis_sources = files(
  'complaints.c',
  'diagnosis.c',
  'failures.c',
  'left_out.c',
  'pattern.c',
)
