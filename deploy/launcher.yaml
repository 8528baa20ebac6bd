# Ray's cluster launcher, on AWS with spot GPUs. Run Redis on another host, so that jobs survive the head node.
# Put the token in ~/.ray/auth_token and Redis's password in ~/.archwright-password, then:
#   ray up deploy/launcher.yaml && ray dashboard deploy/launcher.yaml
# The launcher's security group opens only SSH; `ray dashboard` tunnels through it.
cluster_name: archwright
max_workers: 8
idle_timeout_minutes: 2
provider: {type: aws, region: us-west-2, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu}

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]

docker:
  image: rayproject/ray:2.61.0-py314-gpu
  container_name: ray
  run_options: [--ulimit nofile=65536:65536, --env RAY_AUTH_MODE=token, --env RAY_USAGE_STATS_ENABLED=0]
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
  ~/.archwright-password: ~/.archwright-password
# `submit` uploads Archwright, and installs the dependencies that the image lacks.
setup_commands: []
head_setup_commands: [pip install boto3]
head_start_ray_commands:
  - ray stop
  - ARCHWRIGHT_STORE_PASSWORD="$(cat ~/.archwright-password)" ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
