# promtool test rules alerts-test.yml
# Each series has a sample a minute. A case without exp_alerts expects silence.

rule_files: [alerts.yml]

tests:
  - name: the primary stops beside an idle backup
    interval: 1m
    input_series:
      - { series: 'stagger_up{instance="ctl"}', values: 1x10 0x10 }
      - { series: 'stagger_up{instance="backup"}', values: 0x21 }
    alert_rule_test:
      - { alertname: StaggerDown, eval_time: 14m }
      - alertname: StaggerDown
        eval_time: 20m
        exp_alerts: &down
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: stagger is not at work, or its metrics are not collected.
              action: Run `stagger doctor` on the controller, and read slurmctld's log.

  - name: nothing is collected
    interval: 1m
    alert_rule_test:
      - { alertname: StaggerDown, eval_time: 10m, exp_alerts: *down }
      - { alertname: StaggerPortCountersMissing, eval_time: 20m }

  - name: the controller is killed, and leaves its file
    interval: 1m
    input_series:
      - { series: 'stagger_up{instance="ctl"}', values: 1x40 }
      - { series: 'node_textfile_mtime_seconds{instance="ctl",file="/a/stagger.prom"}', values: 0+60x20 1200x20 }
      - { series: 'node_textfile_mtime_seconds{instance="ctl",file="/a/apt.prom"}', values: 0x40 }
      - { series: 'stagger_up{instance="backup"}', values: 0x40 }
      - { series: 'node_textfile_mtime_seconds{instance="backup",file="/b/stagger.prom"}', values: 0x40 }
    alert_rule_test:
      - { alertname: StaggerMetricsStale, eval_time: 25m }
      - alertname: StaggerMetricsStale
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, file: /a/stagger.prom }
            exp_annotations:
              summary: stagger has stopped writing its metrics.
              action: Check that slurmctld runs and that the file's disk answers, and run `stagger doctor`.

  - name: a mistake is corrected at once, and a second one is not
    interval: 1m
    input_series:
      - { series: stagger_config_rejected, values: 1x2 0x10 1x10 }
    alert_rule_test:
      - { alertname: StaggerConfigRejected, eval_time: 2m }
      - { alertname: StaggerConfigRejected, eval_time: 10m }
      - alertname: StaggerConfigRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: stagger rejected its files when it last loaded them.
              action: Run `stagger doctor`, correct what it names, and run `scontrol reconfigure`.

  - name: one long hold
    interval: 1m
    input_series:
      - { series: stagger_longest_sync_seconds, values: 0.009x10 0.25x80 }
    alert_rule_test:
      - { alertname: StaggerLongLockHold, eval_time: 10m }
      - alertname: StaggerLongLockHold
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: stagger held Slurm's job lock for 250ms.
              action: Check whether the controller is short of CPU or memory, and run `stagger doctor`.
      - { alertname: StaggerLongLockHold, eval_time: 80m }

  - name: the counters stop coming
    interval: 1m
    input_series:
      - { series: stagger_traffic_up, values: 1x15 0x15 }
    alert_rule_test:
      - { alertname: StaggerPortCountersMissing, eval_time: 20m }
      - alertname: StaggerPortCountersMissing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: stagger has no fresh port counters.
              action: Check stagger-collect.timer, and run `stagger collect` as SlurmUser to see the error.

  - name: a node stays slow, and a link recovers
    interval: 1m
    input_series:
      - { series: 'stagger_slow{kind="node",name="n3"}', values: 1x20 }
      - { series: 'stagger_slow{kind="link",name="a-root"}', values: 1x10 stale }
    alert_rule_test:
      - { alertname: StaggerSlowPart, eval_time: 10m }
      - alertname: StaggerSlowPart
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, kind: node, name: n3 }
            exp_annotations:
              summary: The node n3 is slow.
              action: Run `stagger report --since 1d` for the evidence, and check its ports and cables.

  - name: the network's causes add up, and the others do not count
    interval: 1m
    input_series:
      - { series: 'stagger_measured_gpu_seconds_total{instance="bad"}', values: 0+100x480 }
      - { series: 'stagger_lost_gpu_seconds_total{instance="bad",cause="shared"}', values: 0+3x480 }
      - { series: 'stagger_lost_gpu_seconds_total{instance="bad",cause="slow"}', values: 0+3x480 }
      - { series: 'stagger_lost_gpu_seconds_total{instance="bad",cause="order"}', values: 0+3x480 }
      - { series: 'stagger_lost_gpu_seconds_total{instance="bad",cause="narrow"}', values: 0+3x480 }
      - { series: 'stagger_measured_gpu_seconds_total{instance="good"}', values: 0+100x480 }
      - { series: 'stagger_lost_gpu_seconds_total{instance="good",cause="shared"}', values: 0+9x480 }
      - { series: 'stagger_lost_gpu_seconds_total{instance="good",cause="computing"}', values: 0+20x480 }
      - { series: 'stagger_lost_gpu_seconds_total{instance="good",cause="unexplained"}', values: 0+20x480 }
    alert_rule_test:
      - { alertname: StaggerNetworkLoss, eval_time: 1h }
      - alertname: StaggerNetworkLoss
        eval_time: 8h
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: The network costs 12% of the measured GPU time.
              action: Run `stagger report --since 1d` for the causes.

  - name: predictions are too low, too high, close, or of no job
    interval: 1m
    input_series:
      - { series: 'stagger_iteration_seconds{instance="low",source="measured"}', values: 2x70 }
      - { series: 'stagger_iteration_seconds{instance="low",source="predicted"}', values: 1.4x70 }
      - { series: 'stagger_iteration_seconds{instance="high",source="measured"}', values: 2x70 }
      - { series: 'stagger_iteration_seconds{instance="high",source="predicted"}', values: 2.6x70 }
      - { series: 'stagger_iteration_seconds{instance="close",source="measured"}', values: 2x70 }
      - { series: 'stagger_iteration_seconds{instance="close",source="predicted"}', values: 1.6x70 }
      - { series: 'stagger_iteration_seconds{instance="idle",source="measured"}', values: 0x70 }
      - { series: 'stagger_iteration_seconds{instance="idle",source="predicted"}', values: 0x70 }
    alert_rule_test:
      - { alertname: StaggerPredictionsOff, eval_time: 50m }
      - alertname: StaggerPredictionsOff
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: info, instance: low }
            exp_annotations: &off
              summary: Predicted iteration times are 30% off the measured ones.
              action: Find the jobs with `stagger status`, and check their models and [fabric] in stagger.toml.
          - exp_labels: { severity: info, instance: high }
            exp_annotations: *off

  - name: one uplink is full, and one is busy
    interval: 1m
    input_series:
      - { series: 'stagger_link_load{link="a-root"}', values: 0.95x40 }
      - { series: 'stagger_link_load{link="b-root"}', values: 0.85x40 }
    alert_rule_test:
      - { alertname: StaggerUplinkSaturated, eval_time: 20m }
      - alertname: StaggerUplinkSaturated
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: info, link: a-root }
            exp_annotations:
              summary: The uplink a-root carries 95% of its capacity.
              action: Run `stagger status` for the jobs on it, and `stagger report --since 1d` for the cost.
