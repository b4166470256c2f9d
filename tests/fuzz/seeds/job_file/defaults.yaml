image: trainer
gpus: A100:2
timeout: 1-00:00:00
env_file: .env
link: [data]
max_running: 2
job_dir: runs/{{name}}/{{job_id}}
secret: TOKEN
