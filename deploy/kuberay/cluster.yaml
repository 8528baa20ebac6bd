# Needs the KubeRay operator 1.7, redis.yaml, and the two images in a registry that your nodes can read.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: archwright
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 120
  headGroupSpec:
    serviceType: ClusterIP
    # Coordinators, shards and replicas run on the head node, so don't use a spot node. With 0 CPUs, it runs no workers.
    rayStartParams: {num-cpus: "0", dashboard-host: 0.0.0.0}
    template:
      spec:
        containers:
          - name: head
            image: archwright:cpu
            env:
              - name: ARCHWRIGHT_STORE_PASSWORD
                valueFrom: {secretKeyRef: {name: archwright-store, key: password}}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
            - {key: kubernetes.azure.com/scalesetpriority, operator: Equal, value: spot, effect: NoSchedule}
            - {key: spot, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: archwright:cuda
              resources:
                requests: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
