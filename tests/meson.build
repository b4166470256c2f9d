shared_library(
  'nvidia-ml',
  'stand_ins/nvml.c',
  soversion: '1',
  c_args: '-Wno-missing-prototypes',
)
shared_library('clock', 'stand_ins/clock.c', override_options: 'b_sanitize=none')
subdir('stand_ins/runtimes')
shared_library('vfio', 'stand_ins/vfio.c', override_options: 'b_sanitize=none')

seed = '--seed=R02S0123456789abcdef0123456789abcdef'
foreach name : ['base', 'proto', 'container', 'job', 'scheduler', 'hosts', 'placement', 'forecast', 'simulation']
  unit = executable('test_' + name, 'unit/test_@0@.c'.format(name), dependencies: queue)
  test(name, unit, args: seed, protocol: 'tap', timeout: 300)
endforeach

unit = executable('test_diagnosis', ['unit/test_diagnosis.c', diagnosis_sources], dependencies: job)
test('diagnosis', unit, protocol: 'tap', timeout: 300)

unit = executable('test_mirror', ['unit/test_mirror.c', '../src/init/agent/mirror.c'], dependencies: base)
test('mirror', unit, protocol: 'tap', timeout: 300)

unit = executable(
  'test_results_choice',
  ['unit/test_results_choice.c', '../src/init/results/choice.c'],
  dependencies: base,
  c_args: '-Wno-missing-field-initializers',
)
test('results_choice', unit, protocol: 'tap', timeout: 300)

unit = executable('test_host_health', ['unit/test_host_health.c', '../src/server/services/node_state.c'], dependencies: queue)
test('host_health', unit, protocol: 'tap')
unit = executable(
  'test_survey',
  ['unit/test_survey.c', '../src/engine/backends/ssh/findings.c', probe_sources],
  dependencies: launch,
)
test('survey', unit, protocol: 'tap', timeout: 300)

unit = executable('test_net', 'unit/test_net.c', dependencies: net_connection)
test('net', unit, protocol: 'tap', timeout: 300)

unit = executable('test_pulse', ['unit/test_pulse.c', '../src/engine/backends/slurm/pulse.c'], dependencies: job)
test('pulse', unit, protocol: 'tap')

foreach name : ['reconciler', 'cluster_simulation']
  unit = executable('test_' + name, 'unit/test_@0@.c'.format(name), link_with: remote, dependencies: queue)
  test(name, unit, args: seed, protocol: 'tap', timeout: 300)
endforeach

subdir('fuzz')
