# SPDX-License-Identifier: MIT
# A flight recorder on every node. Build the image from Containerfile, and name it below.
# docs/containers.md says what each setting is for, and how far this has been tested.
apiVersion: v1
kind: Namespace
metadata:
  name: kutap
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kutap
  namespace: kutap
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kutap
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kutap
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: kutap
          image: localhost/kutap:latest
          imagePullPolicy: IfNotPresent
          args:
            - record
            - --snapshot
            - --light
            - --output=/var/lib/kutap/trace.kutap
            - --max-snapshots=100
            - --max-size=4G
            - --trigger=request>1s
          securityContext:
            privileged: true
          # No CPU limit: a recorder that is throttled loses events.
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            limits:
              memory: 1Gi
          volumeMounts:
            - name: snapshots
              mountPath: /var/lib/kutap
            # For nodes without the module.
            - name: tracefs
              mountPath: /sys/kernel/tracing
      volumes:
        - name: snapshots
          hostPath:
            path: /var/lib/kutap
            type: DirectoryOrCreate
        - name: tracefs
          hostPath:
            path: /sys/kernel/tracing
            type: Directory
