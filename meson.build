project(
  'chipq',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
c_flags = ['-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla']
c_flags += '-Wformat-security'
# The sanitizers need shared libraries, which an image does not have, so such a build has two inits.
sanitized = get_option('b_sanitize') != 'none'
static_init = sanitized ? 'chipq-init-static' : 'chipq-init'
add_project_arguments(
  c_flags,
  '-DCHIPQ_STATIC_INIT="@0@"'.format(static_init),
  '-DCHIPQ_VERSION="@0@"'.format(meson.project_version()),
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_72',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_72',
  language: 'c',
)
if get_option('fuzz')
  add_project_arguments(
    '-fsanitize=fuzzer-no-link',
    '-fno-sanitize-recover=all',
    '-fno-sanitize-coverage=stack-depth', # it differs from run to run
    language: 'c',
  )
endif
# A spare worker then looks its symbols up while it waits, not once it has a job.
add_project_link_arguments('-Wl,-z,now', language: 'c')

static = get_option('static_libraries')
glib = dependency('glib-2.0', version: '>=2.72', static: static, include_type: 'system')
jansson = dependency('jansson', version: '>=2.13', static: static, include_type: 'system')
yaml = dependency('yaml-0.1', static: static, include_type: 'system')
sqlite = dependency('sqlite3', version: '>=3.37', include_type: 'system')
microhttpd = dependency('libmicrohttpd', version: '>=0.9.75', include_type: 'system')
gnutls = dependency('gnutls', include_type: 'system')
libarchive = dependency('libarchive', version: '>=3.6', include_type: 'system')
curl = dependency('libcurl', version: '>=7.81', include_type: 'system')
nettle = dependency('nettle', include_type: 'system')
wslay = cc.find_library('wslay', has_headers: 'wslay/wslay.h')
pam = cc.find_library('pam', has_headers: 'security/pam_appl.h')
dl = cc.find_library('dl')
libm = cc.find_library('m')

subdir('src')
subdir('web')
subdir('completion')

# The programs are made here so that they lie side by side, which is how they find each other.
libexec = get_option('prefix') / 'libexec' / 'chipq'

cli = static_library('cli', [cli_sources, probe_sources, completion_source], dependencies: job)
executable('chipq', 'src/cli/main.c', link_with: cli, dependencies: job, install: true)
subdir('man')
web_source = custom_target(
  input: web_files,
  output: 'web_files.c',
  command: [files('scripts/embed.py'), '@INPUT@'],
  capture: true,
)
executable(
  'chipqd',
  [server_sources, diagnosis_sources, shared_source, web_source],
  dependencies: [queue, microhttpd, gnutls, wslay],
  install: true,
)
configure_file(
  input: 'src/server/ray/pip_env.py',
  output: 'chipq-pip-env',
  copy: true,
  install_dir: libexec,
)
worker = static_library(
  'worker',
  worker_sources + engine_sources + cloud_sources + doctor_sources + probe_sources,
  dependencies: launch,
)
remote = static_library('remote', remote_engine_sources, dependencies: launch)
driver_source = custom_target(
  input: ray_driver_files,
  output: 'driver_files.c',
  command: [files('scripts/embed.py'), '@INPUT@'],
  capture: true,
)
engines = {
  'local': [local_engine_sources, []],
  'kubernetes': [kubernetes_engine_sources, [net_connection]],
  'ssh': [ssh_engine_sources, []],
  'slurm': [slurm_engine_sources, []],
  'ray': [[ray_engine_sources, driver_source], [net_connection, net_curl]],
}
foreach name, parts : engines
  executable(
    'chipq-worker-' + name,
    parts[0],
    dependencies: [launch] + parts[1],
    link_whole: worker,
    link_with: remote,
    install: true,
    install_dir: libexec,
  )
endforeach
executable(
  'chipq-archive',
  archive_sources,
  dependencies: [base, libarchive, nettle],
  install: true,
  install_dir: libexec,
)
executable(
  'chipq-cloud',
  cloud_program_sources,
  dependencies: [job, net_curl, gnutls],
  install: true,
  install_dir: libexec,
)
executable(
  'chipq-spawner',
  spawner_sources + shared_source,
  dependencies: [libc_layers, pam],
  install: true,
  install_dir: libexec,
)
configure_file(
  input: 'service/chipq-spawner.pam',
  output: 'chipq-spawner.pam',
  copy: true,
  install_dir: libexec,
)
configure_file(
  input: 'service/chipq.service.in',
  output: 'chipq.service',
  configuration: {'LIBEXEC': libexec},
  install_dir: 'lib/systemd/system',
)
install_data('service/chipq.conf', install_dir: 'lib/sysusers.d')

# Static, so that it runs in any image. Meson has one C compiler for a build, hence the command.
init_sources += probe_sources
static_inits = {static_init: find_program('musl-gcc')}
if get_option('foreign_compiler') != ''
  foreign_compiler = find_program(get_option('foreign_compiler'))
  machine = run_command(foreign_compiler, '-dumpmachine', check: true).stdout().split('-')[0]
  static_inits += {'chipq-init-' + machine: foreign_compiler}
endif
foreach name, compiler : static_inits
  custom_target(
    name,
    input: init_sources + libc_sources,
    output: name,
    depfile: name + '.d',
    command: [
      files('scripts/compile-static'), compiler, '@DEPFILE@', '@OUTPUT@',
      '-std=gnu11', '-O2', '-static', '-s', '-Wall', '-Wextra', c_flags,
      get_option('werror') ? '-Werror' : [],
      '-I', meson.current_source_dir() / 'src', '@INPUT@',
    ],
    install: true,
    install_dir: libexec,
    install_mode: 'rwxr-xr-x',
  )
endforeach
if sanitized
  executable('chipq-init', init_sources, dependencies: libc_layers, install: true, install_dir: libexec)
endif

if get_option('tests')
  subdir('tests')
endif
