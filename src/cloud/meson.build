# For workers, which run chipq-cloud so that they need not load libcurl.
cloud_sources = files('cloud.c')

cloud_program_sources = files(
  'api.c',
  'credentials.c',
  'doctor.c',
  'gcloud.c',
  'http.c',
  'context.c',
  'lookup.c',
  'main.c',
  'location.c',
  'login.c',
  'vm.c',
  'workers.c',
)
