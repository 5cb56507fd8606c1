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
          - exp_labels: {severity: info, threshold: "50"}
            exp_annotations:
              summary: Watched jobs have used 75% of the month's budget, as estimated from list prices.
              action: Run `forecast jobs` for each job's share, and what a move would save.
          - exp_labels: {severity: warning, threshold: "75"}
            exp_annotations:
              summary: Watched jobs have used 75% of the month's budget, as estimated from list prices.
              action: Run `forecast jobs` for each job's share, and what a move would save.
      - alertname: SpotcastBudgetUsed
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: info, threshold: "50"}
            exp_annotations:
              summary: Watched jobs have used 100% of the month's budget, as estimated from list prices.
              action: Run `forecast jobs` for each job's share, and what a move would save.
          - exp_labels: {severity: warning, threshold: "75"}
            exp_annotations:
              summary: Watched jobs have used 100% of the month's budget, as estimated from list prices.
              action: Run `forecast jobs` for each job's share, and what a move would save.
          - exp_labels: {severity: warning, threshold: "90"}
            exp_annotations:
              summary: Watched jobs have used 100% of the month's budget, as estimated from list prices.
              action: Run `forecast jobs` for each job's share, and what a move would save.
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
