default_pool: gke
pools:
  local:
    resources: {tpu: 1, memory: 64G}
    cgroups: false
    lease: 1m
    container_runtime: [podman, --runtime, runc]
    snapshot_limit: 10G
    project: my-project
    zone: us-central2-b
    recover: ./recover.sh
  gke:
    engine: kubernetes
    kubectl: kubectl --v=0
    job_dir: pvc://results/{{job_id}}
    pod_patch: &patch {spec: {priority: 1, mode: 0644, hostIPC: true, x: [1.5, null, "a"]}}
    max_unplaced: 4
  lab: {engine: ssh, hosts: [ws1, "me@ws2, ssh://me@[::1]:22"], resources: {gpu: 2}}
  hpc: {engine: slurm, partition: gpu, sbatch_args: [--time 10], job_dir: /scratch}
  ray: {engine: ray, address: "http://localhost:8265", token_file: ~/token, tpu_name: a}
