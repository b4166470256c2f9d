# What each target has beyond NAME.c and the job layer: more `parts` of its own, `sources` of
# chipq's with their `flags`, `libraries`, and the functions that are `wrapped` for a STAND_IN.
src = meson.project_source_root() / 'src'
fuzz_targets = {
  'api': {
    'parts': ['api/daemon.c'],
    'sources': [server_sources, shared_source, web_source],
    'flags': ['-Dmain=daemon_main', '-Wno-missing-prototypes'],
    'libraries': [queue, microhttpd, gnutls, wslay],
    'wrapped': [
      'address_listen', 'execve', 'g_main_loop_run', 'main', 'peer_user', 'program_find', 'spawn',
      'workers_ask',
    ],
  },
  'batch_script': {
    'sources': [src / 'init/batch/allocation.c', src / 'init/batch/step.c'],
  },
  'cli': {
    'parts': ['cli/answers.c', 'cli/words.c'],
    'sources': [
      src / 'cli/client/client.c', src / 'cli/args/args.c', src / 'cli/args/job_args.c', src / 'cli/client/follow.c',
      src / 'cli/client/deadline.c',
      src / 'cli/cmd/gcloud.c', src / 'cli/snapshot/ignore.c', src / 'cli/term/job_text.c',
      src / 'cli/term/progress.c', src / 'cli/term/report.c', src / 'cli/term/terminal.c',
    ],
    'wrapped': ['poll'],
  },
  'cluster': {
    'parts': ['cluster/cloud.c', 'cluster/kubernetes.c', 'cluster/ray.c', 'cluster/slurm.c'],
    'sources': [
      src / 'cloud/api.c', src / 'cloud/context.c',
      src / 'cloud/login.c', src / 'cloud/lookup.c', src / 'cloud/workers.c',
      src / 'engine/backends/kubernetes/call.c', src / 'engine/backends/kubernetes/exec.c',
      src / 'engine/backends/kubernetes/limits.c',
      src / 'engine/backends/kubernetes/object.c', src / 'engine/backends/kubernetes/obstacle.c',
      src / 'engine/backends/kubernetes/status.c', src / 'engine/backends/kubernetes/watch.c',
      src / 'engine/backends/ray/observe.c', src / 'engine/backends/ray/tail.c',
      src / 'engine/cluster/ingest.c', src / 'engine/cluster/reconciler.c',
      src / 'engine/cluster/report.c', src / 'engine/cluster/verdict.c',
      src / 'engine/cluster/remote.c',
      src / 'engine/backends/slurm/client.c', src / 'engine/backends/slurm/listing.c',
      src / 'engine/backends/slurm/partition.c', src / 'engine/backends/slurm/pulse.c',
      src / 'engine/backends/slurm/states.c',
    ],
    'libraries': [net_connection],
    'wrapped': ['backoff_ms'],
  },
  'config': {
    'sources': [src / 'server/config/config.c', src / 'server/config/value_types.c'],
  },
  'container': {},
  'env_file': {},
  'job_file': {},
  'metadata': {'sources': [src / 'cloud/context.c', src / 'cloud/vm.c']},
  'node': {
    'parts': ['node/kernel.c', 'node/peers.c'],
    'sources': [
      src / 'init/stall/counters.c',
      src / 'init/gang/gang.c', src / 'init/gang/host.c', src / 'init/gang/link.c',
    ],
    'wrapped': ['accept4', 'connect', 'open64', 'socket', 'token_random'],
  },
  'origin': {},
  'launch_spec': {},
  'quoting': {'sources': [src / 'launch/launcher_flags.c']},
  'ray_request': {'sources': [src / 'server/ray/request.c']},
  'journal': {},
  'results': {
    'sources': [
      src / 'archive/fetch.c', src / 'archive/holdings.c', src / 'init/results/choice.c',
      src / 'init/results/scan.c', src / 'init/results/send.c', src / 'init/results/status.c',
      src / 'init/results/writers.c', src / 'init/transfer.c',
    ],
    'wrapped': ['alarm', 'fdatasync'],
  },
  'spec': {},
  'survey': {
    'sources': [src / 'probe/check.c', src / 'probe/logind.c'],
    'libraries': [launch],
    'wrapped': ['connect', 'open64'],
  },
  'sweep': {},
  'sysfs': {
    'sources': [
      src / 'device/amd.c', src / 'device/cdi.c', src / 'device/device.c', src / 'device/ipu.c',
      src / 'device/machine.c', src / 'device/nvidia.c', src / 'device/nvidia_smi.c',
      src / 'device/nvml.c',
      src / 'device/kind.c', src / 'device/tpu.c',
    ],
  },
  'units': {},
  'proto': {},
}

# Libraries, so that clang-tidy finds their commands in a build that makes no fuzzers.
fuzz_common = static_library('fuzz', 'fuzz.c', dependencies: job, build_by_default: false)
fuzz_diagnosis = static_library(
  'fuzz_diagnosis',
  diagnosis_sources,
  dependencies: job,
  build_by_default: false,
)
fuzzers = []
foreach name, needs : fuzz_targets
  libraries = [job, dl] + needs.get('libraries', [])
  target = static_library(
    'fuzz_' + name,
    [name + '.c', needs.get('parts', [])],
    dependencies: libraries,
    build_by_default: false,
  )
  link_args = ['-fsanitize=fuzzer']
  foreach function : needs.get('wrapped', [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  if get_option('fuzz')
    fuzzers += executable(
      name,
      needs.get('sources', []),
      c_args: needs.get('flags', []),
      dependencies: libraries,
      link_whole: [target, fuzz_common],
      link_with: fuzz_diagnosis,
      link_args: link_args,
    )
  endif
endforeach
if get_option('fuzz')
  alias_target('fuzzers', fuzzers)
endif
