# One library for each layer. A layer depends only on those above it here.
headers = include_directories('.')

libc_sources = files(
  'rt/process.c',
  'rt/complaint.c',
  'rt/subprocess.c',
  'rt/shm.c',
  'rt/process_traits.c',
  'rt/storage.c',
  'rt/directory.c',
  'rt/backoff.c',
  'rt/tcp_socket.c',
  'rt/buffer.c',
  'bucket/flush.c',
  'bucket/fuse.c',
  'bucket/mounter.c',
  'container/builder.c',
  'container/image.c',
  'container/passthrough.c',
  'container/runtime.c',
  'container/user.c',
  'facts/capacity.c',
  'facts/device_claim.c',
  'facts/fact.c',
  'facts/libtpu_lock.c',
  'proto/bundle.c',
  'proto/control.c',
  'rt/json_scan.c',
  'proto/line.c',
  'proto/log.c',
  'notice/metadata.c',
  'notice/notice.c',
  'notice/feed.c',
  'proto/outcome.c',
  'proto/own_variables.c',
  'rt/fdpass.c',
  'proto/launch_spec.c',
  'proto/launch_spec_edit.c',
  'proto/auth.c',
  'proto/journal.c',
  'proto/journal_write.c',
  'proto/frame.c',
  'proto/packet.c',
  'proto/port_relay.c',
  'proto/spool.c',
  'proto/slurm_syntax.c',
  'proto/results.c',
  'rt/path.c',
)
libc_layers = declare_dependency(
  link_with: static_library('libc_layers', libc_sources),
  include_directories: headers,
)

subdir('probe')

base_sources = files(
  'base/channel.c',
  'base/csv.c',
  'base/error.c',
  'base/home.c',
  'base/json.c',
  'base/message.c',
  'base/peer.c',
  'base/spawn.c',
  'base/ssh.c',
  'base/tail.c',
  'base/text.c',
  'base/tool.c',
  'base/tree.c',
  'base/units.c',
  'base/yaml.c',
  'base/yaml_json.c',
)
base_needs = [libc_layers, glib, jansson, yaml]
base = declare_dependency(
  link_with: static_library('base', base_sources, dependencies: base_needs),
  dependencies: base_needs,
)

# Apart, so that a program loads only the library that it needs.
net_connection = declare_dependency(
  link_with: static_library('net_connection', 'net/connection.c', dependencies: [base, wslay]),
  dependencies: [base, wslay],
)
net_curl = declare_dependency(
  link_with: static_library('net_curl', 'net/curl.c', dependencies: [base, curl]),
  dependencies: [base, curl],
)

job_sources = files(
  'job/batch_script.c',
  'job/checks.c',
  'job/claim.c',
  'job/code.c',
  'job/container.c',
  'job/draft.c',
  'job/discard.c',
  'job/engines.c',
  'job/env_file.c',
  'job/field_types.c',
  'job/fields.c',
  'job/file_kinds.c',
  'job/file/defaults.c',
  'job/file/print.c',
  'job/file/read.c',
  'job/file/schema.c',
  'job/flags.c',
  'job/git.c',
  'job/gpu_choice.c',
  'job/gpu_model.c',
  'job/grid.c',
  'job/inventory.c',
  'job/job_dir.c',
  'job/node.c',
  'job/launchers.c',
  'job/mount.c',
  'job/task.c',
  'job/origin.c',
  'job/patch.c',
  'job/places.c',
  'job/quoting.c',
  'job/resources.c',
  'job/roles.c',
  'job/sbatch.c',
  'job/shell.c',
  'job/spec.c',
  'job/tpu.c',
  'job/tpu_name.c',
  'job/slice.c',
  'job/sweep_slips.c',
  'job/sweep_table.c',
  'job/validate.c',
  'job/visibility.c',
)
subdir('job/import')
job = declare_dependency(
  link_with: static_library('job', job_sources + import_sources, dependencies: base),
  dependencies: [base, libm],
)

launch_sources = files(
  'device/amd.c',
  'device/cdi.c',
  'device/checks.c',
  'device/device.c',
  'device/holders.c',
  'device/ipu.c',
  'device/kind.c',
  'device/machine.c',
  'device/monitor.c',
  'device/nvidia.c',
  'device/nvidia_smi.c',
  'device/nvml.c',
  'device/tpu.c',
  'launch/batch.c',
  'launch/container.c',
  'launch/cores.c',
  'launch/directories.c',
  'launch/frameworks.c',
  'launch/launch.c',
  'launch/launcher_flags.c',
  'launch/node.c',
  'launch/prerequisites.c',
  'launch/results.c',
)
launch = declare_dependency(
  link_with: static_library('launch', launch_sources, dependencies: job),
  dependencies: [job, dl],
)

subdir('cloud')
subdir('engine')
subdir('doctor')
subdir('worker')

queue_sources = files(
  'queue/explain/explanation.c',
  'queue/explain/hosts.c',
  'queue/explain/wait.c',
  'queue/explain/yielding.c',
  'queue/queue.c',
  'queue/rerun.c',
  'queue/rerun_history.c',
  'queue/update.c',
  'queue/sched/allocator.c',
  'queue/sched/capacity.c',
  'queue/sched/displacement.c',
  'queue/sched/faulty_host.c',
  'queue/sched/fit.c',
  'queue/sched/forecast.c',
  'queue/sched/host_choice.c',
  'queue/sched/offer.c',
  'queue/sched/placement.c',
  'queue/sched/scheduler.c',
  'queue/store/db.c',
  'queue/store/dependencies.c',
  'queue/store/drains.c',
  'queue/store/envfile.c',
  'queue/store/job.c',
  'queue/store/lost_commits.c',
  'queue/store/members.c',
  'queue/store/order.c',
  'queue/store/results.c',
  'queue/store/salvage.c',
  'queue/store/schema.c',
  'queue/store/search.c',
  'queue/store/selection.c',
  'queue/store/store.c',
  'queue/store/update.c',
  'queue/store/writers.c',
  'queue/store/wal_reserve.c',
)
queue = declare_dependency(
  link_with: static_library('queue', queue_sources, dependencies: [job, sqlite]),
  dependencies: [job, sqlite],
)

subdir('diagnosis')
subdir('init')
subdir('server')

subdir('cli')

shared_source = files('proto/spawner.c')
spawner_sources = files(
  'spawner/become.c',
  'spawner/cgroups.c',
  'spawner/requests.c',
  'spawner/main.c',
)

archive_sources = files(
  'archive/fetch.c',
  'archive/carry.c',
  'archive/holdings.c',
  'archive/main.c',
  'archive/originals.c',
  'archive/pack.c',
  'archive/prune.c',
  'archive/restore.c',
  'archive/store.c',
  'archive/unpack.c',
)
