# Defaults for every job that is submitted in this project.
gpus: 1
