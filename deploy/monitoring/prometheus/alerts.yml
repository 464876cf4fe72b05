groups:
  - name: sparkd
    rules:
      - alert: SparkdControllerDown
        expr: up{job="sparkd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The controller does not answer
          remedy: Start it again. Engines serve on meanwhile, but nothing watches them.

      - alert: SparkdNodeDown
        expr: sparkd_node_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} is offline"
          remedy: Check its power, its network and its agent.

      - alert: SparkdDeploymentFailed
        expr: sparkd_deployment_phase{phase="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }} has failed"
          remedy: "`sparkd why` says why."

      - alert: SparkdDeploymentRestarted
        expr: increase(sparkd_deployment_restarts_total{cause!="requested"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }} was restarted after: {{ $labels.cause }}"
          remedy: "`sparkd why` says why."

      # No start takes this long, so the deployment is waiting for a node, for memory or for a port.
      - alert: SparkdRestartWaits
        expr: sparkd_deployment_phase{phase="restarting"} == 1
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }} has not come back"
          remedy: "`sparkd status` says what it waits for."

      - alert: SparkdDeploymentHung
        expr: sparkd_deployment_hung == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }} hangs, and its recipe wants no restart"
          remedy: Run `sparkd restart`.

      - alert: SparkdGuardKilled
        expr: increase(sparkd_guard_kills_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} ran out of memory, and its guard killed a rank"
          remedy: "`sparkd why` names what held the memory."

      - alert: SparkdWebhookDown
        expr: sparkd_webhook_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.webhook }} cannot be reached"
          remedy: Run `sparkd webhook test`.

      - alert: SparkdRestoreUnconfirmed
        expr: sparkd_restore_unconfirmed == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller starts and stops nothing, since a restore is not confirmed
          remedy: Run `sparkd restore`.

      # A serving Spark is often at 90 %, and one that runs out freezes.
      - alert: SparkdMemoryLow
        expr: sparkd_node_memory_available_bytes / sparkd_node_memory_total_bytes < 0.04
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} has under 4 % of its memory left"
          remedy: Lower the memory fraction, the context length or the concurrency.

      # A stuck GPU is busy at 600 to 800 MHz and gives no reason. Most owners who cap the clock stay above 2000 MHz.
      - alert: SparkdGpuStuckAtLowClock
        expr: |
          sparkd_gpu_clock_hertz < 1.4e9 and sparkd_gpu_utilization_ratio > 0.8
          unless on (node) sparkd_gpu_clock_cap_hertz < 1.5e9
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "The GPU of {{ $labels.node }} is busy at under 1400 MHz"
          remedy: Shut the node down and unplug its power supply for a minute. A reboot does not clear this.

      # A loaded GB10 reaches 86 degrees, and the board's sensors 96 once it throttles.
      - alert: SparkdHot
        expr: |
          max by (node) (
            sparkd_gpu_temperature_celsius >= 90
            or sparkd_node_temperature_celsius >= 95
            or sparkd_gpu_throttled{reason=~".*thermal"} == 1
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is too hot"
          remedy: Give it more air, or cap the GPU's clock.

      - alert: SparkdGpuXid
        expr: time() - sparkd_gpu_last_xid_timestamp_seconds < 600
        labels: {severity: warning}
        annotations:
          summary: "The GPU driver of {{ $labels.node }} has reported an error"
          remedy: "`sparkd events` has the line. After Xid 79, 119, 120 or 154, reboot the node."

      - alert: SparkdPcieError
        expr: sparkd_link_pcie_error == 1
        labels: {severity: warning}
        annotations:
          summary: "The ConnectX of {{ $labels.node }} has had a PCIe error"
          remedy: "Nodes have locked up after one. Reboot it soon; `sparkd events` has the line."

      - alert: SparkdGpuUnreadable
        expr: sparkd_gpu_nvml_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "NVML does not work on {{ $labels.node }}"
          remedy: "`sparkd top` says why. After a driver upgrade, reboot the node."

      # Only a port that was up lately counts, since most Sparks have one with no cable. An unplugged port may vanish.
      - alert: SparkdLinkDown
        expr: |
          (max by (node, interface) (max_over_time(sparkd_link_up{device!=""}[6h])) == 1
            unless on (node, interface) sparkd_link_up == 1)
          and on (node) sparkd_node_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.interface }} of {{ $labels.node }} is down"
          remedy: Check the cable, and the node at its other end.

      - alert: SparkdLinkFlapping
        expr: sum by (node, interface) (increase(sparkd_link_errors_total{kind="link_downed"}[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.interface }} of {{ $labels.node }} keeps going down"
          remedy: Reseat or replace the cable.

      # Stopping an engine flushes its queues, which the *_cqe_error counters count.
      - alert: SparkdLinkErrors
        expr: sum by (node, interface) (increase(sparkd_link_errors_total{kind!~".*_cqe_error"}[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.interface }} of {{ $labels.node }} keeps counting errors"
          remedy: Reseat the cable, and check that both ends have the same MTU.

      - alert: SparkdMtuMismatch
        expr: sparkd_fabric_mtu_mismatch == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Large packets cannot pass between {{ $labels.interface }} of {{ $labels.node }} and {{ $labels.peer }}"
          remedy: "`sparkd doctor` says which end to change."

      - alert: SparkdLinkSlow
        expr: sparkd_fabric_test_ok == 0
        labels: {severity: warning}
        annotations:
          summary: "The link from {{ $labels.interface }} of {{ $labels.node }} to {{ $labels.peer }} was slow or broken in its last test"
          remedy: Follow `sparkd doctor`, then run `sparkd fabric test`.

      - alert: SparkdNcclProbeFailed
        expr: sparkd_nccl_probe_ok == 0
        labels: {severity: critical}
        annotations:
          summary: "The last NCCL probe on {{ $labels.nodes }} was slow or has failed"
          remedy: Follow `sparkd doctor`, then run `sparkd fabric test`.

      - alert: SparkdNcclOnSockets
        expr: sparkd_deployment_nccl_on_sockets == 1
        labels: {severity: warning}
        annotations:
          summary: "NCCL uses TCP for {{ $labels.deployment }}, and not RDMA"
          remedy: Follow `sparkd doctor`, then run `sparkd restart`.

      - alert: SparkdDiskNearlyFull
        expr: sparkd_node_filesystem_available_bytes / sparkd_node_filesystem_size_bytes < 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.mountpoint }} of {{ $labels.node }} has under 5 % left"
          remedy: Delete models or images that you no longer use.

      - alert: SparkdModelFileDamaged
        expr: increase(sparkd_model_damaged_files_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has found a model's file damaged, and fetches it again"
          remedy: Run `sparkd model verify`. If it happens again, check the disk.

      - alert: SparkdGatewayFailsRequests
        expr: >-
          sum by (model) (rate(sparkd_gateway_requests_total{code=~"5..|429"}[5m]))
          / sum by (model) (rate(sparkd_gateway_requests_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the requests for {{ $labels.model }} fail"
          remedy: Run `sparkd gateway`. The gateway's dashboard has the errors by reason.

      - alert: SparkdGatewayRequestsWait
        expr: sparkd_gateway_requests_waiting > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Requests have been waiting for {{ $labels.deployment }} for 20 minutes"
          remedy: "`sparkd gateway` says what they wait for."

      - alert: SparkdExperimentFailed
        expr: delta(sparkd_experiments{phase="failed"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run of `sparkd {{ $labels.kind }}` has failed"
          remedy: "`sparkd bench list` says why. `sparkd bench resume NAME` goes on where it ended."
