# Alerts and totals for nvml-exporter, for Prometheus 2.42 or later. docs/alerts.md explains them.
#
# Aggregations say `without`, so that the labels which route your alerts survive. They drop the
# labels that a GPU gains as it starts, because a new label would restart a `for:`.
#
# Descriptions quote the labels of nvml_gpu_advice, so that they say what the exporter's log and page
# say. What follows their `else` is for an exporter without that series. No `expr` may use it: its
# sentences change while a fault lasts, and each change would be a new alert.
groups:
  # One group, in this order: each alert must see the conditions of its own evaluation.
  - name: nvml-exporter.alerts
    rules:
      # Our targets, whatever their job is called: those that answer as we do, those that once
      # did, and those that never have in a job where nothing else answers.
      - record: instance:nvml_exporter:up
        expr: |
          (up and on (job, instance) nvml_driver_up)
          or (up == 0 and last_over_time(instance:nvml_exporter:up[1h]))
          or (
            up == 0 and on (job) nvml_driver_up
            unless on (job) (up == 1 unless on (job, instance) nvml_driver_up)
          )

      # The exporter has had trouble of its own. It lingers, to bridge a state that flaps.
      - record: instance:nvml_exporter:unwatched
        expr: |
          group without (gpu, UUID, uuid, pci_bus_id, device, modelName, state, reason) (
            last_over_time(nvml_gpu_state{state="unwatched"}[5m])
            or last_over_time(nvml_driver_error{reason="unwatched"}[5m])
          )
          and on (job, instance) up

      # It lingers until a GPU works, which bridges a driver that comes and goes, and a restart.
      # During the exporter's own trouble, only an error of the driver's counts.
      - record: instance:nvml_driver:down
        expr: |
          1 - min_over_time(nvml_driver_up[2m]) == 1
          and on (job, instance) up
          unless on (instance) nvml_gpu_up == 1
          unless on (instance) (
            instance:nvml_exporter:unwatched
            unless on (instance) last_over_time(nvml_driver_error{reason!~"unwatched|starting"}[2m])
          )

      # A node whose GPUs all belong to virtual machines needs no driver. Nor does one with no GPU
      # on its bus, none seen before or expected, and no driver installed.
      - record: instance:nvml_driver:failed
        expr: |
          instance:nvml_driver:down
          unless on (instance) last_over_time(nvml_driver_error{reason="released"}[2m])
          unless on (instance) (
            count by (instance) (nvml_gpu_state{state="passthrough"})
            == max by (instance) (nvml_gpus{source="pci"})
          )
          unless on (instance) (
            nvml_driver_error{reason="library_not_found"}
            and on (instance) nvml_gpus{source="pci"}
            unless on (instance) (nvml_gpus > 0 or nvml_gpu_state)
          )

      # The driver flags the whole node, or a switch had a fatal SXid.
      - record: instance:nvml_reboot:needed
        expr: |
          group without (gpu, UUID, uuid, pci_bus_id, device, modelName, action, reason, check) (
            nvml_gpu_action{reason="node_wide_reboot"} or nvml_gpu_health{check="nvswitch"} == 2
          )

      # A GPU that is starting during the exporter's own trouble, and has shown no fault itself.
      - record: gpu:nvml_gpu:waiting_for_exporter
        expr: |
          nvml_gpu_state{state="starting"}
          and on (instance) instance:nvml_exporter:unwatched
          unless on (instance, gpu)
            last_over_time(nvml_gpu_state{state!~"ok|starting|unwatched|released|passthrough"}[2m])

      # A GPU that NVML never counted has no number, and so keeps its address.
      - record: gpu:nvml_gpu:down
        expr: |
          (
            group without (UUID, uuid, pci_bus_id, device, modelName) (nvml_gpu_up{gpu!=""} == 0)
            or group without (UUID, uuid, device, modelName) (nvml_gpu_up{gpu=""} == 0)
          )
          unless on (instance, gpu) gpu:nvml_gpu:waiting_for_exporter

      # The check passes after a recent Xid, and not because a restart has forgotten it: this
      # exporter counted the Xid itself, or keeps its state.
      - record: gpu:nvml_critical_xid:repaired
        expr: |
          group without (UUID, uuid, pci_bus_id, device, modelName, check) (
            nvml_gpu_health{check="xid"} == 0
            and on (instance, gpu)
              increase(nvml_gpu_xids_by_severity_total{severity="critical"}[15m]) > 0
            and on (instance, gpu) (
              nvml_gpu_xids_by_severity_total{severity="critical"} > 0
              or nvml_gpu_state and on (instance) nvml_exporter_source_up{source="state"} == 1
            )
          )

      # The check holds an Xid until a repair, even one from before the first scrape. The counter
      # shows one whose exporter has since gone or forgotten it, unless its fault has already paged,
      # or it is the counter of a replaced pod whose successor holds the Xid or keeps its state.
      - record: gpu:nvml_critical_xid:seen
        expr: |
          group without (UUID, uuid, pci_bus_id, device, modelName, check, severity) (
            nvml_gpu_health{check="xid"} == 2
            or (
              increase(nvml_gpu_xids_by_severity_total{severity="critical"}[15m]) > 0
              unless on (instance, gpu) last_over_time(gpu:nvml_critical_xid:repaired[15m])
              unless on (instance, gpu)
                last_over_time(ALERTS{alertname="NvmlGpuDown", alertstate="firing"}[15m])
              unless on (instance) last_over_time(
                ALERTS{alertname=~"NvmlDriverDown|NvmlNodeNeedsReboot", alertstate="firing"}[15m]
              )
              unless on (instance, pod, gpu) (
                last_over_time(nvml_gpu_xids_by_severity_total{severity="critical"}[15m])
                and on (job, Hostname, hostname, gpu) (
                  nvml_gpu_health{check="xid"} == 2
                  or nvml_gpu_state and on (instance) nvml_exporter_source_up{source="state"} == 1
                )
                unless on (instance, pod) nvml_driver_up
              )
            )
          )

      # The checks that are left out have alerts of their own. No other rule reads the rest, which
      # are a fifth of all our series.
      - record: gpu:nvml_gpu:failed
        expr: |
          group without (UUID, uuid, pci_bus_id, device, modelName, check) (
            nvml_gpu_health{check!~"reachable|xid|nvswitch|fabric"} == 2
          )

      # Any GPU of the node fails the check `fabric`.
      - record: instance:nvml_fabric:failed
        expr: |
          group without (gpu, UUID, uuid, pci_bus_id, device, modelName, check) (
            nvml_gpu_health{check="fabric"} == 2
          )

      # A critical alert whose exporter no longer answers. A new pod has a new `instance` and `pod`,
      # and new labels would end the alert and begin another. So each critical alert has three parts:
      #   1. This alert, with its old labels, while an exporter with its host name shows the cause.
      #   2. Otherwise the cause, if the alert is already firing for it.
      #   3. Otherwise the cause, unless a graver alert covers it.
      # Their descriptions look the node up by its host name for the same reason.
      - record: alert:nvml_exporter:gone
        expr: |
          group without (alertstate) (
            ALERTS{alertname=~"Nvml.+", severity="critical", alertstate="firing", Hostname!=""}
            or ALERTS{alertname=~"Nvml.+", severity="critical", alertstate="firing", hostname!=""}
          )
          unless on (instance, pod, Hostname, hostname) nvml_driver_up

      - alert: NvmlExporterAbsent
        expr: absent(nvml_driver_up) unless on () instance:nvml_exporter:up
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prometheus knows of no nvml-exporter
          description: No GPU is being watched. Check that the exporter runs and is a scrape target.
          runbook_url: docs/runbook.md#nvmlexporterabsent

      # An average, so that an exporter in a restart loop is down too.
      - alert: NvmlExporterDown
        expr: |
          avg_over_time(instance:nvml_exporter:up[5m]) < 0.5
          and instance:nvml_exporter:up
          unless on (instance) ALERTS{alertname="NvmlDriverDown", alertstate="firing"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The exporter at {{ $labels.instance }} does not answer
          description: Most scrapes fail, so this node's GPUs are not being watched.
          runbook_url: docs/runbook.md#nvmlexporterdown

      # One kill is forgotten after 5 minutes, so it cannot last the wait. The restarts show a worker
      # that is killed again and again, but is back so soon that few scrapes see the state.
      - alert: NvmlGpuUnwatched
        expr: |
          instance:nvml_exporter:unwatched
          or group without (gpu, UUID, uuid, pci_bus_id, device, modelName) (
            increase(nvml_exporter_worker_restarts_total[30m]) > 3.5
            and on (instance, gpu) last_over_time(nvml_gpu_state{state="unwatched"}[1h])
            unless on (instance, gpu) last_over_time(
              nvml_gpu_state{state!~"ok|starting|unwatched|released|passthrough"}[30m]
            )
          )
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The exporter on {{ or $labels.hostname $labels.Hostname $labels.instance }} cannot watch every GPU
          description: >-
            The trouble is the exporter's own, such as the OOM killer or a limit on processes, and
            says nothing about the GPUs. The exporter's log names the cause and the fix.
          runbook_url: docs/runbook.md#nvmlgpuunwatched

      - alert: NvmlDriverDown
        expr: |
          alert:nvml_exporter:gone{alertname="NvmlDriverDown"}
          and on (job, Hostname, hostname) instance:nvml_driver:failed
          or on (job, Hostname, hostname) instance:nvml_driver:failed
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The NVIDIA driver on {{ or $labels.hostname $labels.Hostname $labels.instance }} is down
          description: >-
            No GPU can be read.
            {{- $node := printf "job=%q,Hostname=%q,hostname=%q" $labels.job $labels.Hostname $labels.hostname }}
            {{- if not (or $labels.Hostname $labels.hostname) }}{{ $node = printf "instance=%q" $labels.instance }}{{ end }}
            {{- range printf "nvml_driver_error{%s}" $node | query }}
            The reason is {{ .Labels.reason }}.{{ end }}
            {{- $failed := printf "nvml_gpu_advice{%s} == 2" $node }}
            {{- range $advice := printf "group by (cause, jobs, steps) (%s)" $failed | query | sortByLabel "jobs" | sortByLabel "cause" }}
            GPU{{ $comma := "" }}
            {{- range query $failed | sortByLabel "gpu" }}
            {{- if and (eq .Labels.cause $advice.Labels.cause) (eq .Labels.jobs $advice.Labels.jobs) (eq .Labels.steps $advice.Labels.steps) }}
            {{- $comma }} {{ or .Labels.gpu .Labels.pci_bus_id "unknown" }}{{ $comma = "," }}{{ end }}{{ end }}:
            {{ .Labels.cause }}.{{ with .Labels.jobs }} It was running {{ . }}.{{ end }}{{ with .Labels.steps }} {{ . }}{{ end }}
            {{- end }}
          runbook_url: docs/runbook.md#nvmldriverdown

      - alert: NvmlReleaseLeftOn
        expr: |
          last_over_time(nvml_driver_error{reason="released"}[5m])
          and on (instance) instance:nvml_exporter:up
          unless on (instance) nvml_driver_up == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The GPUs of {{ or $labels.hostname $labels.Hostname $labels.instance }} have been released for an hour
          description: >-
            They are not being watched. Once the work is done, run `nvml-exporter resume`, or remove
            the file named by --release-file.
          runbook_url: docs/runbook.md#nvmlreleaselefton

      - alert: NvmlNodeNeedsReboot
        expr: |
          alert:nvml_exporter:gone{alertname="NvmlNodeNeedsReboot"}
          and on (job, Hostname, hostname) instance:nvml_reboot:needed
          or on (job, Hostname, hostname) (
            instance:nvml_reboot:needed
            and on (instance) ALERTS{alertname="NvmlNodeNeedsReboot", alertstate="firing"}
            or instance:nvml_reboot:needed unless on (instance) instance:nvml_driver:down
          )
        for: 90s
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The node {{ or $labels.hostname $labels.Hostname $labels.instance }} needs a reboot
          description: >-
            The fault affects the whole node.
            {{- $node := printf "job=%q,Hostname=%q,hostname=%q" $labels.job $labels.Hostname $labels.hostname }}
            {{- if not (or $labels.Hostname $labels.hostname) }}{{ $node = printf "instance=%q" $labels.instance }}{{ end }}
            {{- $failed := printf "nvml_gpu_advice{%s} == 2" $node }}
            {{- range $advice := printf "group by (cause, jobs, steps) (%s)" $failed | query | sortByLabel "jobs" | sortByLabel "cause" }}
            GPU{{ $comma := "" }}
            {{- range query $failed | sortByLabel "gpu" }}
            {{- if and (eq .Labels.cause $advice.Labels.cause) (eq .Labels.jobs $advice.Labels.jobs) (eq .Labels.steps $advice.Labels.steps) }}
            {{- $comma }} {{ or .Labels.gpu .Labels.pci_bus_id "unknown" }}{{ $comma = "," }}{{ end }}{{ end }}:
            {{ .Labels.cause }}.{{ with .Labels.jobs }} It was running {{ . }}.{{ end }}{{ with .Labels.steps }} {{ . }}{{ end }}
            {{- else }}
            Drain and reboot it.
            {{- range printf "nvml_gpu_xid_errors_total{%s,severity='critical'} or on (gpu) nvml_gpu_action{%s,reason=~'xid_.+'}" $node $node | query }}
            {{ .Labels.pci_bus_id }} had Xid {{ or .Labels.xid (reReplaceAll "xid_" "" .Labels.reason) }}.{{ end }}
            {{- range printf "group by (reason) (nvml_gpu_action{%s,reason=~'sxid_.+'})" $node | query }}
            {{- $sxid := reReplaceAll "sxid_" "" .Labels.reason }}
            NVSwitch
            {{- range printf "group by (pci_bus_id) (last_over_time(nvml_nvswitch_sxid_errors_total{%s,sxid=%q}[7d]))" $node $sxid | query }}
            {{ .Labels.pci_bus_id }}{{ end }}
            had SXid {{ $sxid }}.{{ end }}
            {{- end }}
          runbook_url: docs/runbook.md#nvmlnodeneedsreboot

      # A worker has 60 s to start (--init-timeout), and a scrape may take 30 more to show it.
      # However long a start takes, it is no second fault of a GPU whose fault has paged.
      - alert: NvmlGpuDown
        expr: |
          alert:nvml_exporter:gone{alertname="NvmlGpuDown"}
          and on (job, Hostname, hostname, gpu, pci_bus_id) gpu:nvml_gpu:down
          or on (job, Hostname, hostname, gpu, pci_bus_id) (
            gpu:nvml_gpu:down
            and on (instance, gpu, pci_bus_id) ALERTS{alertname="NvmlGpuDown", alertstate="firing"}
            or gpu:nvml_gpu:down
            unless on (instance) (instance:nvml_driver:down or instance:nvml_reboot:needed)
            unless on (instance, gpu) (
              nvml_gpu_state{state="starting"}
              and on (instance, gpu)
                ALERTS{alertname=~"NvmlGpuCriticalXid|NvmlGpuFailed", alertstate="firing"}
              or nvml_gpu_state{state="starting"}
              and on (job, Hostname, hostname, gpu)
                alert:nvml_exporter:gone{alertname=~"NvmlGpuCriticalXid|NvmlGpuFailed"}
            )
          )
        for: 90s
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ with or $labels.gpu $labels.pci_bus_id }}GPU {{ . }}{{ else }}A GPU{{ end }}
            on {{ or $labels.hostname $labels.Hostname $labels.instance }} is down
          description: >-
            {{- $node := printf "job=%q,Hostname=%q,hostname=%q" $labels.job $labels.Hostname $labels.hostname }}
            {{- if not (or $labels.Hostname $labels.hostname) }}{{ $node = printf "instance=%q" $labels.instance }}{{ end }}
            {{- $gpu := printf "%s,gpu=%q" $node $labels.gpu }}
            {{- if not $labels.gpu }}{{ $gpu = printf "%s,pci_bus_id=%q" $gpu $labels.pci_bus_id }}{{ end }}
            {{- range printf "group by (pci_bus_id, cause, jobs, steps) (nvml_gpu_advice{%s} == 2)" $gpu | query }}
            {{- with .Labels.pci_bus_id }}{{ . }}: {{ end }}
            {{- .Labels.cause }}.{{ with .Labels.jobs }} It was running {{ . }}.{{ end }}{{ with .Labels.steps }} {{ . }}{{ end }}
            {{- else -}}
            It cannot be read.
            {{- range printf "nvml_gpu_state{%s}" $gpu | query }}
            {{ or .Labels.pci_bus_id "It" }} is {{ .Labels.state }}.{{ end }}
            {{- range printf "nvml_gpu_action{%s,reason=~'xid_.+'}" $gpu | query }}
            It had Xid {{ reReplaceAll "xid_" "" .Labels.reason }}.{{ end }}
            {{- range printf "nvml_gpu_action{%s}" $gpu | query | sortByLabel "reason" }}
            For {{ .Labels.reason }}: {{ .Labels.action }}.{{ end }}
            {{- end }}
          runbook_url: docs/runbook.md#nvmlgpudown

      # It waits to see whether the GPU goes down, which the alerts above would then report.
      - alert: NvmlGpuCriticalXid
        expr: |
          alert:nvml_exporter:gone{alertname="NvmlGpuCriticalXid"}
          and on (job, Hostname, hostname, gpu) gpu:nvml_critical_xid:seen
          or on (job, Hostname, hostname, gpu) (
            gpu:nvml_critical_xid:seen
            and on (instance, gpu) ALERTS{alertname="NvmlGpuCriticalXid", alertstate="firing"}
            or gpu:nvml_critical_xid:seen
            unless on (instance, gpu) gpu:nvml_gpu:down
            unless on (instance) (instance:nvml_driver:down or instance:nvml_reboot:needed)
          )
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ or $labels.hostname $labels.Hostname $labels.instance }} had a critical Xid
          description: >-
            {{- $node := printf "job=%q,Hostname=%q,hostname=%q" $labels.job $labels.Hostname $labels.hostname }}
            {{- if not (or $labels.Hostname $labels.hostname) }}{{ $node = printf "instance=%q" $labels.instance }}{{ end }}
            {{- $gpu := printf "%s,gpu=%q" $node $labels.gpu }}
            {{- range printf "group by (pci_bus_id, cause, jobs, steps) (nvml_gpu_advice{%s} == 2)" $gpu | query }}
            {{- with .Labels.pci_bus_id }}{{ . }}: {{ end }}
            {{- .Labels.cause }}.{{ with .Labels.jobs }} It was running {{ . }}.{{ end }}{{ with .Labels.steps }} {{ . }}{{ end }}
            {{- else -}}
            It is not to be trusted until it is repaired.
            {{- range printf "nvml_gpu_xid_errors_total{%s,severity='critical'} or on () nvml_gpu_action{%s,reason=~'xid_.+'}" $gpu $gpu | query }}
            {{ .Labels.pci_bus_id }} had Xid {{ or .Labels.xid (reReplaceAll "xid_" "" .Labels.reason) }}.{{ end }}
            {{- range printf "nvml_gpu_action{%s}" $gpu | query | sortByLabel "reason" }}
            For {{ .Labels.reason }}: {{ .Labels.action }}.{{ end }}
            {{- end }}
          runbook_url: docs/runbook.md#nvmlgpucriticalxid

      # It also waits for a graver alert to end. A link counts as down until it is seen up, which
      # may be 5 minutes after the repair.
      - alert: NvmlGpuFailed
        expr: |
          alert:nvml_exporter:gone{alertname="NvmlGpuFailed"}
          and on (job, Hostname, hostname, gpu) gpu:nvml_gpu:failed
          or on (job, Hostname, hostname, gpu) (
            gpu:nvml_gpu:failed
            and on (instance, gpu) ALERTS{alertname="NvmlGpuFailed", alertstate="firing"}
            or gpu:nvml_gpu:failed
            unless on (instance, gpu) (
              gpu:nvml_gpu:down
              or gpu:nvml_critical_xid:seen
              or ALERTS{alertname=~"NvmlGpuDown|NvmlGpuCriticalXid", alertstate="firing"}
            )
            unless on (job, Hostname, hostname, gpu)
              alert:nvml_exporter:gone{alertname=~"NvmlGpuDown|NvmlGpuCriticalXid"}
            unless on (instance) (
              instance:nvml_driver:down
              or instance:nvml_reboot:needed
              or ALERTS{alertname=~"NvmlDriverDown|NvmlNodeNeedsReboot", alertstate="firing"}
            )
          )
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ or $labels.hostname $labels.Hostname $labels.instance }} has failed
          description: >-
            {{- $node := printf "job=%q,Hostname=%q,hostname=%q" $labels.job $labels.Hostname $labels.hostname }}
            {{- if not (or $labels.Hostname $labels.hostname) }}{{ $node = printf "instance=%q" $labels.instance }}{{ end }}
            {{- $gpu := printf "%s,gpu=%q" $node $labels.gpu }}
            {{- range printf "group by (pci_bus_id, cause, jobs, steps) (nvml_gpu_advice{%s} == 2)" $gpu | query }}
            {{- with .Labels.pci_bus_id }}{{ . }}: {{ end }}
            {{- .Labels.cause }}.{{ with .Labels.jobs }} It was running {{ . }}.{{ end }}{{ with .Labels.steps }} {{ . }}{{ end }}
            {{- else -}}
            It is not to be trusted until it is repaired.
            {{- range printf "nvml_gpu_health{%s} == 2" $gpu | query | sortByLabel "check" }}
            The check {{ .Labels.check }} fails.{{ end }}
            {{- range printf "nvml_gpu_action{%s}" $gpu | query | sortByLabel "reason" }}
            For {{ .Labels.reason }}: {{ .Labels.action }}.{{ end }}
            {{- end }}
          runbook_url: docs/runbook.md#nvmlgpufailed

      # One for the node, since a stopped fabric manager fails every GPU.
      - alert: NvmlFabricFailed
        expr: |
          alert:nvml_exporter:gone{alertname="NvmlFabricFailed"}
          and on (job, Hostname, hostname) instance:nvml_fabric:failed
          or on (job, Hostname, hostname) (
            instance:nvml_fabric:failed
            and on (instance) ALERTS{alertname="NvmlFabricFailed", alertstate="firing"}
            or instance:nvml_fabric:failed
            unless on (instance) (
              instance:nvml_driver:down
              or instance:nvml_reboot:needed
              or gpu:nvml_gpu:down
              or gpu:nvml_critical_xid:seen
              or gpu:nvml_gpu:failed
            )
          )
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The NVLink fabric of {{ or $labels.hostname $labels.Hostname $labels.instance }} has failed
          description: >-
            Jobs cannot rely on its NVLinks.
            {{- $node := printf "job=%q,Hostname=%q,hostname=%q" $labels.job $labels.Hostname $labels.hostname }}
            {{- if not (or $labels.Hostname $labels.hostname) }}{{ $node = printf "instance=%q" $labels.instance }}{{ end }}
            {{- $failed := printf "nvml_gpu_advice{%s} == 2" $node }}
            {{- range $advice := printf "group by (cause, jobs, steps) (%s)" $failed | query | sortByLabel "jobs" | sortByLabel "cause" }}
            GPU{{ $comma := "" }}
            {{- range query $failed | sortByLabel "gpu" }}
            {{- if and (eq .Labels.cause $advice.Labels.cause) (eq .Labels.jobs $advice.Labels.jobs) (eq .Labels.steps $advice.Labels.steps) }}
            {{- $comma }} {{ or .Labels.gpu .Labels.pci_bus_id "unknown" }}{{ $comma = "," }}{{ end }}{{ end }}:
            {{ .Labels.cause }}.{{ with .Labels.jobs }} It was running {{ . }}.{{ end }}{{ with .Labels.steps }} {{ . }}{{ end }}
            {{- else }}
            {{- range printf "group by (reason, action) (nvml_gpu_action{%s,reason=~'fabric_.+'})" $node | query | sortByLabel "reason" }}
            For {{ .Labels.reason }}: {{ .Labels.action }}.{{ end }}
            {{- end }}
          runbook_url: docs/runbook.md#nvmlfabricfailed

      # A check can fail without naming an action.
      - alert: NvmlGpuNeedsAction
        expr: |
          group without (UUID, uuid, pci_bus_id, device, modelName, action, reason, check) (
            nvml_gpu_action or nvml_gpu_health{check="reachable"} == 2
          )
          unless on (instance, gpu) (
            gpu:nvml_gpu:down
            or gpu:nvml_critical_xid:seen
            or gpu:nvml_gpu:failed
            or nvml_gpu_health{check=~"nvswitch|fabric"} == 2
          )
          unless on (instance) (instance:nvml_driver:down or instance:nvml_reboot:needed)
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ or $labels.hostname $labels.Hostname $labels.instance }} needs attention
          description: >-
            {{- $gpu := printf "instance=%q,gpu=%q" $labels.instance $labels.gpu }}
            {{- range printf "group by (pci_bus_id, cause, jobs, steps) (nvml_gpu_advice{%s})" $gpu | query }}
            {{- with .Labels.pci_bus_id }}{{ . }}: {{ end }}
            {{- .Labels.cause }}.{{ with .Labels.jobs }} It was running {{ . }}.{{ end }}{{ with .Labels.steps }} {{ . }}{{ end }}
            {{- else -}}
            A check found a fault.
            {{- range printf "nvml_gpu_health{%s} == 2" $gpu | query | sortByLabel "check" }}
            The check {{ .Labels.check }} fails.{{ end }}
            {{- range printf "nvml_gpu_action{%s}" $gpu | query | sortByLabel "reason" }}
            For {{ .Labels.reason }}: {{ .Labels.action }}.{{ end }}
            {{- end }}
          runbook_url: docs/runbook.md#nvmlgpuneedsaction

      - alert: NvmlKubeletOffersFewerGpus
        expr: |
          count without (gpu, UUID, uuid, pci_bus_id, device, modelName) (
            nvml_gpu_allocatable == 0
            unless on (instance, gpu) (
              gpu:nvml_gpu:down
              or gpu:nvml_critical_xid:seen
              or gpu:nvml_gpu:failed
              or nvml_gpu_action
              or nvml_gpu_health{check=~"reachable|nvswitch|fabric"} == 2
            )
          )
          unless on (instance) (instance:nvml_driver:down or instance:nvml_reboot:needed)
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The kubelet on {{ or $labels.hostname $labels.Hostname $labels.instance }} offers too few GPUs
          description: Pods cannot have {{ $value }} healthy GPU(s). Check the device plugin.
          runbook_url: docs/runbook.md#nvmlkubeletoffersfewergpus

      # Asks whether the time moves, not how old it is, so a node's wrong clock does not matter.
      - alert: NvmlDataStale
        expr: |
          count without (gpu, UUID, uuid, pci_bus_id, device, modelName) (
            changes(nvml_gpu_last_success_timestamp_seconds[5m]) == 0 and nvml_gpu_up == 1
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The readings from {{ or $labels.hostname $labels.Hostname $labels.instance }} have stopped changing
          description: "{{ $value }} GPU(s) claim to be up, with no new reading for 20 minutes."
          runbook_url: docs/runbook.md#nvmldatastale

      # These sources name owners. So does `processes`, but that is 0 by design in a container
      # without privileges.
      - alert: NvmlOwnerMappingDown
        expr: |
          group without (source) (
            nvml_exporter_source_up{source=~"kubelet|kubernetes_api|nomad|container_runtime|hpc_job_mapping"} == 0
          )
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: GPU owners on {{ or $labels.hostname $labels.Hostname $labels.instance }} are unknown
          description: >-
            Series are losing their pod or job labels.
            {{- range printf "nvml_exporter_source_up{instance=%q,source=~'kubelet|kubernetes_api|nomad|container_runtime|hpc_job_mapping'} == 0" $labels.instance | query }}
            The source {{ .Labels.source }} does not answer.{{ end }}
          runbook_url: docs/runbook.md#nvmlownermappingdown

      # A node of newer GPUs may be given an engine's address and need nothing from it.
      - alert: NvmlHostEngineDown
        expr: |
          group without (source) (nvml_exporter_source_up{source="dcgm"} == 0)
          and on (instance) (
            nvml_gpu_field_unavailable{field=~"(?i)DCGM_FI_PROF_.*",reason!="not_supported"}
            or nvml_node_field_unavailable{field=~".*_(NVSWITCH|SXID)_.*",reason!="not_supported"}
          )
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The DCGM host engine on {{ or $labels.hostname $labels.Hostname $labels.instance }} cannot be used
          description: >-
            Profiling or NVSwitch fields are missing. The GPUs and their health are still watched.
            The exporter's log says what is wrong with the engine.
          runbook_url: docs/runbook.md#nvmlhostenginedown

      - alert: NvmlStateNotKept
        expr: group without (source) (nvml_exporter_source_up{source="state"} == 0)
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The exporter on {{ or $labels.hostname $labels.Hostname $labels.instance }} cannot keep its state
          description: >-
            The GPUs are still watched, but a restart would forget their faults. The exporter's log
            says what is wrong with its state directory.
          runbook_url: docs/runbook.md#nvmlstatenotkept

      - alert: NvmlNodeConditionsStale
        expr: group without (source) (nvml_exporter_source_up{source=~"node_conditions|node_events"} == 0)
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The GPU conditions or Events of the node {{ or $labels.hostname $labels.Hostname $labels.instance }} are out of date
          description: >-
            The exporter cannot write them to the Node, so whatever repairs nodes may miss a fault
            or act on one that is over. The exporter's log has the API server's answer.
          runbook_url: docs/runbook.md#nvmlnodeconditionsstale

      - alert: NvmlGpuHeldIdle
        expr: |
          count without (gpu, UUID, uuid, pci_bus_id, device, modelName, GPU_I_ID, GPU_I_PROFILE) (
            rate(nvml_workload_idle_seconds_total[15m])
            > 0.99 * rate(nvml_workload_gpu_seconds_total[15m])
          )
        for: 3h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.workload }} has held idle GPUs for 3 hours"
          description: >-
            It holds {{ $value }} idle GPU(s) or MIG instance(s)
            on {{ or $labels.hostname $labels.Hostname $labels.instance }}.
          runbook_url: docs/runbook.md#nvmlgpuheldidle

  - name: nvml-exporter.totals
    rules:
      - record: state:nvml_gpus:count
        expr: count by (state) (nvml_gpu_state)

      # A GPU's power is repeated for each of its MIG instances, and for each pod that shares it.
      # Only our own targets, since dcgm-exporter may be serving the same GPUs beside us.
      # Each total takes a field by its name in dcgm-exporter 4.8 or in 4.9, and never by both.
      - record: fleet:nvml_power_watts:sum
        expr: |
          sum(
            max by (instance, gpu) (DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS)
            and on (instance) nvml_driver_up
          )

      - record: fleet:nvml_memory_used_bytes:sum
        expr: |
          sum(
            (
              2 ^ 20 * max by (instance, gpu) (DCGM_FI_DEV_FB_USED{GPU_I_ID=""})
              or 2 ^ 20 * sum by (instance, gpu) (max by (instance, gpu, GPU_I_ID) (DCGM_FI_DEV_FB_USED{GPU_I_ID!=""}))
              or max by (instance, gpu) (DCGM_FI_DEV_FB_USED_BYTES{GPU_I_ID=""})
              or sum by (instance, gpu) (max by (instance, gpu, GPU_I_ID) (DCGM_FI_DEV_FB_USED_BYTES{GPU_I_ID!=""}))
            )
            and on (instance) nvml_driver_up
          )

      # The exporter has already split these counters among those who share a GPU.
      - record: fleet:nvml_gpus_held:rate5m
        expr: sum(rate(nvml_workload_gpu_seconds_total[5m]))

      - record: fleet:nvml_gpus_idle:rate5m
        expr: sum(rate(nvml_workload_idle_seconds_total[5m]))

      # Without honorLabels the workload's namespace is exported_namespace. Other schedulers have
      # none, and their series would be counted in the exporter's own.
      - record: namespace:nvml_gpus_held:rate5m
        expr: |
          sum by (namespace) (label_replace(
            rate(nvml_workload_gpu_seconds_total{scheduler=~"kubernetes|nomad"}[5m]),
            "namespace", "$1", "exported_namespace", "(.+)"
          ))

      - record: namespace:nvml_gpus_idle:rate5m
        expr: |
          sum by (namespace) (label_replace(
            rate(nvml_workload_idle_seconds_total{scheduler=~"kubernetes|nomad"}[5m]),
            "namespace", "$1", "exported_namespace", "(.+)"
          ))

      - record: namespace:nvml_power_watts:rate5m
        expr: |
          sum by (namespace) (label_replace(
            rate(nvml_workload_energy_joules_total{scheduler=~"kubernetes|nomad"}[5m]),
            "namespace", "$1", "exported_namespace", "(.+)"
          ))

  # GPUs that something physical slows. docs/jobs.md gives the thresholds.
  - name: nvml-exporter.slow
    rules:
      # One series for each GPU and each job that is on it now, under the job's own namespace.
      - record: job_gpu:nvml_held
        expr: |
          group without (
            workload, pod, exported_pod, container, exported_container, user, task,
            exported_namespace, GPU_I_ID, GPU_I_PROFILE
          ) (label_replace(
            nvml_workload_job_info
            and on (instance, gpu, workload, namespace, exported_namespace) nvml_workload_info,
            "namespace", "$1", "exported_namespace", "(.+)"
          ))

      # This and the next four are steps towards job_gpu:nvml_slow.
      - record: job_gpu:nvml_busy_clock_mhz
        expr: |
          job_gpu:nvml_held * on (instance, gpu) group_left ()
            max by (instance, gpu) (DCGM_FI_DEV_SM_CLOCK or DCGM_FI_DEV_SM_CLOCK_HERTZ / 1e6)
          and on (instance, gpu) (DCGM_FI_DEV_GPU_UTIL >= 90 or DCGM_FI_DEV_GPU_UTIL_RATIO >= 0.9)

      # A median of at least three, so that a GPU which is waking does not count.
      - record: job_gpu:nvml_busy_clock_mhz:median5m
        expr: |
          quantile_over_time(0.5, job_gpu:nvml_busy_clock_mhz[5m])
          and count_over_time(job_gpu:nvml_busy_clock_mhz[5m]) >= 3
          and job_gpu:nvml_held

      # What is usual is a little above the median, so that one of a job's two nodes may be slow.
      - record: job_model:nvml_busy_clock_mhz:usual
        expr: |
          quantile by (scheduler, namespace, job_kind, job_name, modelName)
            (0.6, job_gpu:nvml_busy_clock_mhz:median5m)
          and count by (scheduler, namespace, job_kind, job_name, modelName)
            (job_gpu:nvml_busy_clock_mhz:median5m) >= 4

      - record: job_gpu:nvml_busy_power_limit_watts
        expr: |
          group without () (job_gpu:nvml_busy_clock_mhz:median5m)
          * on (instance, gpu) group_left () max by (instance, gpu) (nvml_gpu_power_limit_watts)
          and on (scheduler, namespace, job_kind, job_name, modelName)
            job_model:nvml_busy_clock_mhz:usual

      - record: job_gpu:nvml_busy_power_capped:rate5m
        expr: |
          group without () (job_gpu:nvml_busy_clock_mhz:median5m)
          * on (instance, gpu) group_left ()
            max by (instance, gpu) (rate(nvml_gpu_throttled_seconds_total{cause="power_cap"}[5m]))

      # Each GPU gets the first of these causes that holds:
      #   1. What its exporter says, with a cause of a low clock before a narrow link.
      #   2. Heat or the power brake, in bursts too far apart for the exporter's window.
      #   3. A lower power limit than the job's other GPUs have.
      #   4. A lower clock, with no heat or brake to explain it. At the power cap that is normal for
      #      a rank with more work, so there it must be much lower, and the others capped too.
      - record: job_gpu:nvml_slow
        expr: |
          (
            job_gpu:nvml_held * on (instance, gpu) group_left (cause)
              topk by (instance, gpu) (1, 2 * nvml_gpu_slow{cause!~"pcie_.+"} or nvml_gpu_slow)
            or ignoring (cause) (
              group without () (job_gpu:nvml_busy_clock_mhz:median5m)
              * on (instance, gpu) group_left (cause) topk by (instance, gpu)
                (1, rate(nvml_gpu_throttled_seconds_total{cause!="power_cap"}[5m]) > 0.05)
            )
            or ignoring (cause) label_replace(
              job_gpu:nvml_busy_power_limit_watts
              < on (scheduler, namespace, job_kind, job_name, modelName) group_left ()
                0.9 * quantile by (scheduler, namespace, job_kind, job_name, modelName)
                  (0.6, job_gpu:nvml_busy_power_limit_watts),
              "cause", "power_limit", "", ""
            )
            or ignoring (cause) label_replace(
              job_gpu:nvml_busy_clock_mhz:median5m
              < on (scheduler, namespace, job_kind, job_name, modelName) group_left ()
                0.85 * job_model:nvml_busy_clock_mhz:usual
              and job_gpu:nvml_busy_power_capped:rate5m < 0.05
              or job_gpu:nvml_busy_clock_mhz:median5m
              < on (scheduler, namespace, job_kind, job_name, modelName) group_left ()
                0.75 * job_model:nvml_busy_clock_mhz:usual
              and on (scheduler, namespace, job_kind, job_name, modelName)
                quantile by (scheduler, namespace, job_kind, job_name, modelName)
                  (0.5, job_gpu:nvml_busy_power_capped:rate5m) > 0.5,
              "cause", "low_clock", "", ""
            )
            unless on (instance, gpu) rate(nvml_gpu_throttled_seconds_total{cause!="power_cap"}[5m]) > 0
          ) > bool 0

      # The job is no label, since one GPU may slow one short job after another. A cause that has
      # an action is left to NvmlGpuNeedsAction.
      - alert: NvmlGpuSlow
        expr: |
          group without (UUID, uuid, pci_bus_id, device, modelName) (nvml_gpu_up == 1)
          * on (instance, gpu) group_left (cause) topk by (instance, gpu) (
            1,
            (
              2 * group by (instance, gpu, cause) (last_over_time(job_gpu:nvml_slow[2m]))
              or group by (instance, gpu, cause) (last_over_time(nvml_gpu_slow[2m]))
            )
            unless on (instance, gpu, cause)
              label_replace(last_over_time(nvml_gpu_action[2m]), "cause", "$1", "reason", "(.+)")
          )
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ or $labels.hostname $labels.Hostname $labels.instance }} is slow ({{ $labels.cause }})
          description: >-
            {{- if eq $labels.cause "thermal" }}Heat holds its clocks down. Check its cooling.
            {{- else if eq $labels.cause "power_brake" }}The power supply holds its clocks down. Check the node's power.
            {{- else if eq $labels.cause "power_limit" }}Its power limit is lower than that of the GPUs like it.
            {{- else if eq $labels.cause "low_clock" }}Under load its clock is lower than that of the GPUs like it.
            {{- else }}Its PCIe link is narrower or slower than that of the GPUs like it.{{ end }}
            {{- range printf "group by (job_kind, job_name) (job_gpu:nvml_held{instance=%q,gpu=%q})" $labels.instance $labels.gpu | query | sortByLabel "job_name" }}
            It is running {{ .Labels.job_kind }} {{ .Labels.job_name }}.{{ end }}
          runbook_url: docs/runbook.md#nvmlgpuslow

  # A job spans nodes, so these say `by`: any label of a target would split it.
  - name: nvml-exporter.stalls
    rules:
      # Each device that a job holds and that answers: 2 stalled, 1 idle, 0 working or unknown.
      # An idle GPU that moves data over PCIe is working, as when it writes a checkpoint.
      # A sharer that runs nothing beside a stalled one is idle. Where some of the time was not
      # read, half of it is enough, so that one late reading does not restart the alert's wait.
      # `namespace` becomes the workload's own, which only Kubernetes and Nomad have.
      - record: job_gpu:nvml_halted
        expr: |
          min by (
            scheduler, namespace, job_kind, job_name,
            instance, Hostname, hostname, gpu, UUID, uuid, GPU_I_ID
          ) (
            label_replace(label_replace(
              nvml_workload_job_info{scheduler!=""}
              * ignoring (job_name, job_kind, team, exported_team) group_left () (
                (
                  1 + (
                    max_over_time(nvml_workload_sm_utilization_ratio[3m]) == 0
                    and rate(nvml_workload_stalled_seconds_total[3m]) == 0
                    and on (instance, gpu) rate(nvml_workload_stalled_seconds_total[3m]) > 0
                  )
                  or (
                    rate(nvml_workload_stalled_seconds_total[3m]) + rate(nvml_workload_idle_seconds_total[3m])
                    > bool (
                      0.5 * rate(nvml_workload_gpu_seconds_total[3m]) and ignoring (of) (
                        nvml_workload_unknown_seconds_total{of="activity"}
                        unless nvml_workload_unknown_seconds_total == nvml_workload_unknown_seconds_total offset 3m
                      )
                      or 0.95 * rate(nvml_workload_gpu_seconds_total[3m])
                    )
                  ) * (
                    1 + (rate(nvml_workload_stalled_seconds_total[3m]) > bool rate(nvml_workload_idle_seconds_total[3m]))
                  )
                  unless on (instance, gpu, GPU_I_ID) (
                    max_over_time(DCGM_FI_PROF_PCIE_TX_BYTES[3m]) > 50 * 2 ^ 20
                    or max_over_time(DCGM_FI_PROF_PCIE_RX_BYTES[3m]) > 50 * 2 ^ 20
                  )
                  or 0 * nvml_workload_info
                )
                and nvml_workload_info
                and on (instance, gpu) nvml_gpu_up == 1
                unless rate(nvml_workload_gpu_seconds_total[3m]) == 0
              ),
              "namespace", "$1", "exported_namespace", "(.+)"),
              "namespace", "", "scheduler", "slurm|container|systemd|hpc"
            )
          )

      # A device that left a job, or stopped answering, just before the job stalled or since.
      # It is not stalled, but neither does it show that the job works.
      - record: job_gpu:nvml_gone
        expr: |
          group without () (last_over_time(job_gpu:nvml_halted[10m]) or job_gpu:nvml_gone)
          and on (scheduler, namespace, job_kind, job_name) job_gpu:nvml_halted == 2
          unless ignoring (instance) job_gpu:nvml_halted

      # The kinds left out are servers, which may spin while they wait for a request.
      - alert: NvmlJobStalled
        expr: |
          count by (scheduler, namespace, job_kind, job_name) (
            job_gpu:nvml_halted{job_kind!~"Deployment|ReplicaSet|StatefulSet|DaemonSet|LeaderWorkerSet|RayService|systemd"} == 2
          )
          unless on (scheduler, namespace, job_kind, job_name) job_gpu:nvml_halted == 0
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_kind }} {{ $labels.job_name }}{{ with $labels.namespace }} in {{ . }}{{ end }} seems to hang"
          description: >-
            {{ $value }} of its GPUs are busy without progress, and none is seen working.
            {{- $job := printf "scheduler=%q,namespace=%q,job_kind=%q,job_name=%q" $labels.scheduler $labels.namespace $labels.job_kind $labels.job_name }}
            {{- range printf "topk(10, job_gpu:nvml_gone{%s})" $job | query | sortByLabel "gpu" | sortByLabel "instance" }}
            Suspect: GPU {{ .Labels.gpu }}{{ with .Labels.GPU_I_ID }} MIG {{ . }}{{ end }}
            on {{ or .Labels.hostname .Labels.Hostname .Labels.instance }} has left the job or does not answer.{{ end }}
            {{- range printf "topk(10, job_gpu:nvml_halted{%s} == 1)" $job | query | sortByLabel "gpu" | sortByLabel "instance" }}
            Suspect: GPU {{ .Labels.gpu }}{{ with .Labels.GPU_I_ID }} MIG {{ . }}{{ end }}
            on {{ or .Labels.hostname .Labels.Hostname .Labels.instance }} is idle.{{ end }}
            {{- if eq $labels.job_kind "Pod" "container" }}
            It was judged alone. If it is one rank of a job, it may be waiting for another.{{ end }}
          runbook_url: docs/runbook.md#nvmljobstalled
