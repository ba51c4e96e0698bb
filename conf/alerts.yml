# Alert rules for Prometheus. Name this file in `rule_files`, and set the thresholds to suit your site.
# They expect [controller] metrics_file to be stagger.prom in the node exporter's textfile folder.

groups:
  - name: stagger
    rules:
      # These two leave out the instance, since one of a primary and a backup controller is enough.
      - alert: StaggerDown
        expr: max without (instance) (stagger_up) == 0 or absent(stagger_up)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: stagger is not at work, or its metrics are not collected.
          action: Run `stagger doctor` on the controller, and read slurmctld's log.

      - alert: StaggerMetricsStale
        expr: |
          time() - max without (instance) (
            node_textfile_mtime_seconds{file=~"(.*/)?stagger[.]prom"} and on (instance) stagger_up == 1
          ) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: stagger has stopped writing its metrics.
          action: Check that slurmctld runs and that the file's disk answers, and run `stagger doctor`.

      - alert: StaggerConfigRejected
        expr: stagger_config_rejected == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: stagger rejected its files when it last loaded them.
          action: Run `stagger doctor`, correct what it names, and run `scontrol reconfigure`.

      # The metric is a record that never falls, so this fires for an hour after each new one.
      - alert: StaggerLongLockHold
        expr: |
          stagger_longest_sync_seconds > 0.1
            unless stagger_longest_sync_seconds == stagger_longest_sync_seconds offset 1h
        labels: { severity: warning }
        annotations:
          summary: stagger held Slurm's job lock for {{ $value | humanizeDuration }}.
          action: Check whether the controller is short of CPU or memory, and run `stagger doctor`.

      - alert: StaggerPortCountersMissing
        expr: stagger_traffic_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: stagger has no fresh port counters.
          action: Check stagger-collect.timer, and run `stagger collect` as SlurmUser to see the error.

      - alert: StaggerSlowPart
        expr: stagger_slow == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} is slow.
          action: Run `stagger report --since 1d` for the evidence, and check its ports and cables.

      - alert: StaggerNetworkLoss
        expr: |
          sum without (cause) (rate(stagger_lost_gpu_seconds_total{cause=~"shared|slow|order|narrow"}[6h]))
            / (rate(stagger_measured_gpu_seconds_total[6h]) > 0) > 0.1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: The network costs {{ $value | humanizePercentage }} of the measured GPU time.
          action: Run `stagger report --since 1d` for the causes.

      - alert: StaggerPredictionsOff
        expr: |
          abs(
            stagger_iteration_seconds{source="predicted"}
              / ignoring (source) (stagger_iteration_seconds{source="measured"} > 0) - 1
          ) > 0.25
        for: 1h
        labels: { severity: info }
        annotations:
          summary: Predicted iteration times are {{ $value | humanizePercentage }} off the measured ones.
          action: Find the jobs with `stagger status`, and check their models and [fabric] in stagger.toml.

      - alert: StaggerUplinkSaturated
        expr: stagger_link_load > 0.9
        for: 30m
        labels: { severity: info }
        annotations:
          summary: The uplink {{ $labels.link }} carries {{ $value | humanizePercentage }} of its capacity.
          action: Run `stagger status` for the jobs on it, and `stagger report --since 1d` for the cost.
