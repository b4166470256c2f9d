engine_sources = files(
  'directories.c',
  'links.c',
  'tool_context.c',
)

local_engine_sources = files(
  'buckets/buckets.c',
  'local/cgroup.c',
  'local/container_runner.c',
  'local/doctor.c',
  'local/image.c',
  'local/job_cgroup.c',
  'local/local.c',
  'local/local_gang.c',
  'local/preflight.c',
  'local/process_runner.c',
  'local/runner.c',
  'local/runtime.c',
)

remote_engine_sources = files(
  'cluster/ingest.c',
  'cluster/reader.c',
  'cluster/reconciler.c',
  'cluster/remote.c',
  'cluster/report.c',
  'cluster/results.c',
  'cluster/run.c',
  'cluster/verdict.c',
)

slurm_engine_sources = files(
  'backends/slurm/answer.c',
  'backends/slurm/client.c',
  'backends/slurm/doctor.c',
  'backends/slurm/listing.c',
  'backends/slurm/observe.c',
  'backends/slurm/partition.c',
  'backends/slurm/pulse.c',
  'backends/slurm/remote_exec.c',
  'backends/slurm/request.c',
  'backends/slurm/slurm.c',
  'backends/slurm/states.c',
)

ray_engine_sources = files(
  'backends/ray/api.c',
  'backends/ray/doctor.c',
  'backends/ray/driver.c',
  'backends/ray/observe.c',
  'backends/ray/payload.c',
  'backends/ray/ray.c',
  'backends/ray/remote_exec.c',
  'backends/ray/tail.c',
)

ssh_engine_sources = files(
  'backends/ssh/call.c',
  'backends/ssh/delivery.c',
  'backends/ssh/doctor.c',
  'backends/ssh/findings.c',
  'backends/ssh/link.c',
  'backends/ssh/monitor.c',
  'backends/ssh/observe.c',
  'backends/ssh/plan.c',
  'backends/ssh/rank.c',
  'backends/ssh/remote_exec.c',
  'backends/ssh/roster.c',
  'backends/ssh/slice.c',
  'backends/ssh/slice_keys.c',
  'backends/ssh/slice_watch.c',
  'backends/ssh/ssh.c',
  'backends/ssh/survey.c',
)

# Each comes after those that it imports.
ray_driver_files = files(
  'backends/ray/driver/chipq_link.py',
  'backends/ray/driver/chipq_log.py',
  'backends/ray/driver/chipq_placement.py',
  'backends/ray/driver/chipq_rank.py',
  'backends/ray/driver/chipq_gang.py',
  'backends/ray/driver/chipq_exec.py',
)

kubernetes_engine_sources = files(
  'backends/kubernetes/call.c',
  'backends/kubernetes/delivery.c',
  'backends/kubernetes/doctor.c',
  'backends/kubernetes/exec.c',
  'backends/kubernetes/gpu_nodes.c',
  'backends/kubernetes/image.c',
  'backends/kubernetes/kubernetes.c',
  'backends/kubernetes/limits.c',
  'backends/kubernetes/manifests.c',
  'backends/kubernetes/object.c',
  'backends/kubernetes/observe.c',
  'backends/kubernetes/obstacle.c',
  'backends/kubernetes/pod.c',
  'backends/kubernetes/proxy.c',
  'backends/kubernetes/proxy_process.c',
  'backends/kubernetes/relay.c',
  'backends/kubernetes/status.c',
  'backends/kubernetes/submit.c',
  'backends/kubernetes/target.c',
  'backends/kubernetes/watch.c',
)
