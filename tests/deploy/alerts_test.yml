rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: a spike alerts only in the best pool
    interval: 1m
    input_series:
      - series: spotcast_best_placement_info{instance_type="p4d.24xlarge",availability_zone_id="use2-az2"}
        values: 1x60
      - series: spotcast_spike_probability{instance_type="p4d.24xlarge",availability_zone_id="use2-az2"}
        values: 0.6x60
      - series: spotcast_spike_probability{instance_type="p4d.24xlarge",availability_zone_id="use1-az1"}
        values: 0.9x60
    alert_rule_test:
      - {alertname: SpotcastSpikeLikely, eval_time: 20m}
      - alertname: SpotcastSpikeLikely
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance_type: p4d.24xlarge, availability_zone_id: use2-az2}
            exp_annotations:
              summary: p4d.24xlarge in use2-az2 has a 60% chance of rising 10% or more within 72 hours.
              action: Run `forecast best-window` for the safest alternative.

  - name: one region keeps failing, one fails once, and the prices are not stale
    interval: 1m
    input_series:
      - {series: 'up{job="spotcast"}', values: 1x200}
      - {series: 'spotcast_collect_last_success_timestamp_seconds{job="spotcast",region="good"}', values: 0+60x200}
      - {series: 'spotcast_collect_errors_total{job="spotcast",region="good"}', values: 0x120 1x80}
      - {series: 'spotcast_collect_errors_total{job="spotcast",region="bad"}', values: 0+1x200}
    alert_rule_test:
      - {alertname: SpotcastPricesStale, eval_time: 170m}
      - {alertname: SpotcastDown, eval_time: 170m}
      - alertname: SpotcastRegionFailing
        eval_time: 170m
        exp_alerts:
          - exp_labels: {severity: warning, job: spotcast, region: bad}
            exp_annotations:
              summary: Collecting bad keeps failing, so the advice may miss it.
              action: Run `forecast status` for the cause.

  - name: collecting stops, and then the daemon does
    interval: 1m
    input_series:
      - {series: 'up{job="spotcast",instance="host:9754"}', values: 1x180 0x30}
      - {series: 'spotcast_collect_last_success_timestamp_seconds{job="spotcast",instance="host:9754"}', values: 0x180}
    alert_rule_test:
      - {alertname: SpotcastPricesStale, eval_time: 140m}
      - alertname: SpotcastPricesStale
        eval_time: 160m
        exp_alerts:
          - exp_labels: {severity: critical, job: spotcast, instance: "host:9754"}
            exp_annotations:
              summary: host:9754 has collected no region for two hours, or ever.
              action: Run `forecast status`, and read the daemon's log.
      - alertname: SpotcastDown
        eval_time: 200m
        exp_alerts:
          - exp_labels: {severity: critical, job: spotcast, instance: "host:9754"}
            exp_annotations:
              summary: spotcast can't be scraped.
              action: Check the daemon, and that Prometheus has its token.

  - name: the budget is used up step by step, and a job loses its price
    interval: 1m
    input_series:
      - {series: spotcast_month_budget_usd, values: 1000x90}
      - {series: spotcast_month_estimated_spend_usd, values: 499x19 750x19 1000x50}
      - {series: 'spotcast_job_priced{job_name="llama"}', values: 1x9 0x80}
    alert_rule_test:
      - {alertname: SpotcastBudgetUsed, eval_time: 19m}
      - alertname: SpotcastBudgetUsed
        eval_time: 39m
        exp_alerts:
          - exp_labels: {severity: warning, threshold: "75"}
            exp_annotations:
              summary: Watched jobs have used 75% of the month's budget, as estimated from list prices.
              action: Run `forecast jobs` for each job's share, and what a move would save.
      - alertname: SpotcastBudgetUsed
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical, threshold: "100"}
            exp_annotations:
              summary: Watched jobs have used 100% of the month's budget, as estimated from list prices.
              action: Run `forecast jobs` for each job's share, and what a move would save.
      - alertname: SpotcastJobUnpriced
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: llama}
            exp_annotations:
              summary: llama has no current price, so the month's estimate may be too low.
              action: Run `forecast jobs` for the cause.

  - name: one provider of two goes stale
    interval: 1m
    input_series:
      - {series: 'spotcast_provider_last_success_timestamp_seconds{instance="a",provider="aws"}', values: 0+60x240}
      - {series: 'spotcast_provider_last_success_timestamp_seconds{instance="a",provider="azure"}', values: 0x240}
      - {series: 'spotcast_provider_last_success_timestamp_seconds{instance="alone",provider="aws"}', values: 0x240}
    alert_rule_test:
      - {alertname: SpotcastProviderStale, eval_time: 200m}
      - alertname: SpotcastProviderStale
        eval_time: 220m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, provider: azure}
            exp_annotations:
              summary: No prices have come from azure for three hours, or ever.
              action: Run `forecast doctor --provider azure`.

  - name: a refit fails once and then for good, and a reload fails
    interval: 1m
    input_series:
      - {series: 'spotcast_step_failing{step="refit"}', values: 1x5 0x20 1x30}
      - {series: 'spotcast_step_failing{step="reload"}', values: 0x30 1x26}
      - {series: 'spotcast_step_failing{step="collect"}', values: 1x56}
    alert_rule_test:
      - {alertname: SpotcastRefitFailing, eval_time: 20m}
      - {alertname: SpotcastStepFailing, eval_time: 20m}
      - alertname: SpotcastRefitFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, step: refit}
            exp_annotations:
              summary: Refits keep failing, so the advice rests on ever older prices.
              action: Read the daemon's log. If the refit is being killed, give it more memory.
      - alertname: SpotcastStepFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, step: reload}
            exp_annotations:
              summary: The daemon's step "reload" is failing.
              action: Read the daemon's log for the cause.

  - name: backups go on, stop, and never begin
    interval: 1m
    input_series:
      - {series: 'spotcast_backup_interval_seconds{instance="good"}', values: 3600x200}
      - {series: 'spotcast_backup_last_success_timestamp_seconds{instance="good"}', values: 0x69 4200x69 8400x60}
      - {series: 'spotcast_backup_interval_seconds{instance="stopped"}', values: 3600x200}
      - {series: 'spotcast_backup_last_success_timestamp_seconds{instance="stopped"}', values: 0x200}
      - {series: 'spotcast_backup_interval_seconds{instance="never"}', values: 3600x200}
    alert_rule_test:
      - {alertname: SpotcastBackupOverdue, eval_time: 110m}
      - alertname: SpotcastBackupOverdue
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stopped}
            exp_annotations: &overdue
              summary: A backup has been due for over two hours.
              action: Read the daemon's log, and check the space in its backup folder.
          - exp_labels: {severity: warning, instance: never}
            exp_annotations: *overdue

  - name: the month is on course to go over, until it has
    interval: 1m
    input_series:
      - {series: spotcast_month_budget_usd, values: 1000x120}
      - {series: spotcast_month_projected_spend_usd, values: 900x9 1200x110}
      - {series: spotcast_month_estimated_spend_usd, values: 100x99 1000x20}
    alert_rule_test:
      - {alertname: SpotcastBudgetProjectedOver, eval_time: 65m}
      - alertname: SpotcastBudgetProjectedOver
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Watched jobs are on course for 120% of the month's budget.
              action: Run `forecast jobs` for each job's share, and what a move would save.
      - {alertname: SpotcastBudgetProjectedOver, eval_time: 110m}

  - name: one job is at risk and worth moving, and another is neither
    interval: 1m
    input_series:
      - {series: 'spotcast_job_spike_probability{job_name="llama"}', values: 0.7x90}
      - {series: 'spotcast_job_estimated_move_saving_usd{job_name="llama"}', values: 310.4x90}
      - {series: 'spotcast_job_move_info{job_name="llama",region="us-east-2",availability_zone_id="use2-az2"}', values: 1x90}
      - {series: 'spotcast_job_spike_probability{job_name="small"}', values: 0.1x90}
      - {series: 'spotcast_job_estimated_move_saving_usd{job_name="small"}', values: 2x90}
      - {series: 'spotcast_job_move_info{job_name="small",region="us-east-2"}', values: 1x90}
    alert_rule_test:
      - alertname: SpotcastJobSpikeLikely
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: llama}
            exp_annotations:
              summary: The price of llama has a 70% chance of rising 10% or more within 72 hours.
              action: Run `forecast jobs` to see whether it should move.
      - alertname: SpotcastJobWorthMoving
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: info, job_name: llama, region: us-east-2, availability_zone_id: use2-az2}
            exp_annotations:
              summary: Moving llama to use2-az2 would save about $310.
              action: Run `forecast jobs` for the details.

  - name: a job that is relaunched soon is no news, and one that stays down is
    interval: 1m
    input_series:
      - {series: 'spotcast_job_running{job_name="back"}', values: 1x9 0x15 1x40}
      - {series: 'spotcast_job_running{job_name="down"}', values: 1x9 0x55}
      - {series: 'spotcast_job_must_go_on_demand{job_name="down"}', values: 0x49 1x15}
      - {series: 'spotcast_job_finish_probability{job_name="back"}', values: 0.9x60}
      - {series: 'spotcast_job_finish_probability{job_name="down"}', values: 0.2x60}
    alert_rule_test:
      - {alertname: SpotcastJobNotRunning, eval_time: 25m}
      - {alertname: SpotcastJobMustGoOnDemand, eval_time: 49m}
      - alertname: SpotcastJobNotRunning
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: down}
            exp_annotations:
              summary: down is not running.
              action: Run `forecast jobs`, and `forecast next` for where to launch it. If it has finished, give its [[job]] an end.
      - alertname: SpotcastJobMustGoOnDemand
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job_name: down}
            exp_annotations:
              summary: down has no time left to wait for spot before its deadline.
              action: Launch it on demand now, unless spot can be had at once. `forecast jobs` says where.
      - alertname: SpotcastJobLikelyLate
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: down}
            exp_annotations:
              summary: down has a 20% chance of meeting its deadline.
              action: Run `forecast jobs` for how late it will be. Give it more nodes, a faster type or a later deadline.

  - name: a job has fallen back to on-demand
    interval: 1m
    input_series:
      - {series: 'spotcast_job_on_demand_info{job_name="a",instance_type="p4d.24xlarge",region="us-east-1"}', values: 1x60}
    alert_rule_test:
      - {alertname: SpotcastJobOnDemand, eval_time: 20m}
      - alertname: SpotcastJobOnDemand
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: a, instance_type: p4d.24xlarge, region: us-east-1}
            exp_annotations:
              summary: a is running on demand in us-east-1.
              action: >-
                Run `forecast next p4d.24xlarge --on-demand-in us-east-1`, with its --nodes, --remaining and --deadline,
                to see whether it should return to spot.

  - name: usage stays part read for over a day
    interval: 5m
    input_series:
      - {series: 'spotcast_month_spend_incomplete{cause="usage_incomplete"}', values: 1x300}
      - {series: 'spotcast_month_spend_incomplete{cause="end_not_seen"}', values: 1x300}
    alert_rule_test:
      - {alertname: SpotcastSpendIncomplete, eval_time: 23h}
      - alertname: SpotcastSpendIncomplete
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: warning, cause: usage_incomplete}
            exp_annotations:
              summary: The account's usage is only part read, so the month's spend may be higher than the budget alerts know.
              action: Run `forecast doctor` for a missing permission, and `forecast jobs` for the regions.
