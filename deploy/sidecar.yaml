# Adds the exporter to a DaemonSet that already runs on every GPU node. Set `image`, then:
#   kubectl patch daemonset NAME --patch-file deploy/sidecar.yaml
spec:
  template:
    spec:
      containers:
        # No readiness probe: the pod's own work should not be taken out of service for metrics.
        - name: nvml-exporter
          image: nvml-exporter
          imagePullPolicy: IfNotPresent
          args: [--kubernetes, --expect-gpus=all]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: NVML_EXPORTER_STATE_DIR, value: /var/lib/nvml-exporter}
          ports:
            - {name: gpu-metrics, containerPort: 9400}
          livenessProbe:
            tcpSocket: {port: gpu-metrics}
            initialDelaySeconds: 30
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 768Mi}
          securityContext:
            runAsUser: 0  # for the kubelet's socket and the state's directory
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            # On Bottlerocket, add SYS_ADMIN and remove allowPrivilegeEscalation, or it gets no driver.
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - name: nvml-exporter-pod-resources
              mountPath: /var/lib/kubelet/pod-resources
              readOnly: true
            - name: nvml-exporter-state
              mountPath: /var/lib/nvml-exporter
      volumes:
        - name: nvml-exporter-pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
        # It keeps the GPUs' faults when the pod is replaced.
        - name: nvml-exporter-state
          hostPath: {path: /var/lib/kubelet/nvml-exporter/sidecar, type: DirectoryOrCreate}
