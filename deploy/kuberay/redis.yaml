# First: kubectl create secret generic archwright-store --from-literal=password="$ARCHWRIGHT_STORE_PASSWORD"
apiVersion: v1
kind: Service
metadata:
  name: archwright-redis
spec:
  type: ClusterIP
  selector: {app: archwright-redis}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: archwright-redis
spec:
  serviceName: archwright-redis
  replicas: 1
  selector:
    matchLabels: {app: archwright-redis}
  template:
    metadata:
      labels: {app: archwright-redis}
    spec:
      containers:
        - name: redis
          image: redis:7.4
          args: [--appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: archwright-store, key: password}}
          ports: [{containerPort: 6379}]
          resources:
            requests: {cpu: 250m, memory: 4Gi}
          volumeMounts: [{name: jobs, mountPath: /data}]
  volumeClaimTemplates:
    - metadata:
        name: jobs
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
