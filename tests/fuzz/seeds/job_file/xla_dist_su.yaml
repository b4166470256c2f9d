apiVersion: batch/v1
kind: Job
metadata: {name: t}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: t
          image: img
          command: [bash, -c]
          args:
            - |
              NAME=trainer && ID=5001 && GID=$ID && groupadd --gid $GID $NAME && useradd -s /bin/bash --uid $ID --gid $GID -m $NAME &&
              apt-get update && apt-get install -y sudo && echo $NAME ALL=\(root\) NOPASSWD:ALL > /etc/sudoers.d/$NAME &&
              echo PATH="$PATH" >> /etc/environment && su - $NAME -c "sudo chown $NAME /root && source /etc/environment &&
              python -m torch_xla.distributed.xla_dist --tpu=made-by-hand --conda-env=pytorch --env XLA_USE_BF16=1 -- python train.py"
