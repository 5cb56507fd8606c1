# These expect the scrape job to be named spotcast, and an interval of 30 minutes or less.
groups:
  - name: spotcast
    rules:
      # Some pool spikes on most days, so only each type's best one is watched.
      - alert: SpotcastSpikeLikely
        expr: |
          spotcast_spike_probability >= 0.5
          and on (job, instance, provider, instance_type, product, region, availability_zone, availability_zone_id)
          spotcast_best_placement_info
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance_type }} in {{ or $labels.availability_zone $labels.availability_zone_id $labels.region }}
            has a {{ $value | humanizePercentage }} chance of rising 10% or more within 72 hours.
          action: Run `forecast best-window` for the safest alternative.

      - alert: SpotcastPricesStale
        expr: |
          up{job="spotcast"} == 1
          unless on (job, instance) time() - spotcast_collect_last_success_timestamp_seconds < 2 * 3600
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has collected no region for two hours, or ever."
          action: Run `forecast status`, and read the daemon's log.

      # For one cloud among several. The alert above is for all of them.
      - alert: SpotcastProviderStale
        expr: |
          time() - spotcast_provider_last_success_timestamp_seconds > 3 * 3600
          and on (job, instance) time() - spotcast_provider_last_success_timestamp_seconds < 2 * 3600
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: No prices have come from {{ $labels.provider }} for three hours, or ever.
          action: Run `forecast doctor --provider {{ $labels.provider }}`.

      - alert: SpotcastRefitFailing
        expr: spotcast_step_failing{step="refit"} == 1
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: Refits keep failing, so the advice rests on ever older prices.
          action: Read the daemon's log. If the refit is being killed, give it more memory.

      - alert: SpotcastStepFailing
        expr: spotcast_step_failing{step=~"reload|render|jobs"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The daemon's step "{{ $labels.step }}" is failing.
          action: Read the daemon's log for the cause.

      - alert: SpotcastBackupOverdue
        expr: |
          spotcast_backup_interval_seconds
          unless time() - spotcast_backup_last_success_timestamp_seconds < spotcast_backup_interval_seconds
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: A backup has been due for over two hours.
          action: Read the daemon's log, and check the space in its backup folder.

      - alert: SpotcastRegionFailing
        expr: |
          increase(spotcast_collect_errors_total[1h]) > 0
          unless time() - spotcast_collect_last_success_timestamp_seconds < 3600
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Collecting {{ or $labels.region "any region" }} keeps failing, so the advice may miss it.
          action: Run `forecast status` for the cause.

      - alert: SpotcastDown
        expr: up{job="spotcast"} == 0 or absent(up{job="spotcast"})
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: spotcast can't be scraped.
          action: Check the daemon, and that Prometheus has its token.

  # These need `own_usage`, but for a job's deadline.
  - name: spotcast-jobs
    rules:
      # A launcher gets this long to bring the job back by itself.
      - alert: SpotcastJobNotRunning
        expr: spotcast_job_running == 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} is not running."
          action: Run `forecast jobs`, and `forecast next` for where to launch it. If it has finished, give its [[job]] an end.

      - alert: SpotcastJobMustGoOnDemand
        expr: spotcast_job_must_go_on_demand == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job_name }} has no time left to wait for spot before its deadline."
          action: Launch it on demand now, unless spot can be had at once. `forecast jobs` says where.

      - alert: SpotcastJobOnDemand
        expr: spotcast_job_on_demand_info
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} is running on demand in {{ $labels.region }}."
          action: >-
            Run `forecast next {{ $labels.instance_type }} --on-demand-in {{ $labels.region }}`, with its --nodes,
            --remaining and --deadline, to see whether it should return to spot.

      - alert: SpotcastJobLikelyLate
        expr: spotcast_job_finish_probability < 0.5
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} has a {{ $value | humanizePercentage }} chance of meeting its deadline."
          action: Run `forecast jobs` for how late it will be. Give it more nodes, a faster type or a later deadline.

  - name: spotcast-budget
    rules:
      # Only the highest threshold that has been reached fires.
      - alert: SpotcastBudgetUsed
        expr: spotcast_month_estimated_spend_usd / spotcast_month_budget_usd >= 0.5 < 0.75
        for: 5m
        labels:
          severity: info
          threshold: "50"
        annotations: &budget
          summary: Watched jobs have used {{ $value | humanizePercentage }} of the month's budget, as estimated from list prices.
          action: Run `forecast jobs` for each job's share, and what a move would save.

      - alert: SpotcastBudgetUsed
        expr: spotcast_month_estimated_spend_usd / spotcast_month_budget_usd >= 0.75 < 0.9
        for: 5m
        labels:
          severity: warning
          threshold: "75"
        annotations: *budget

      - alert: SpotcastBudgetUsed
        expr: spotcast_month_estimated_spend_usd / spotcast_month_budget_usd >= 0.9 < 1
        for: 5m
        labels:
          severity: warning
          threshold: "90"
        annotations: *budget

      - alert: SpotcastBudgetUsed
        expr: spotcast_month_estimated_spend_usd / spotcast_month_budget_usd >= 1
        for: 5m
        labels:
          severity: critical
          threshold: "100"
        annotations: *budget

      - alert: SpotcastBudgetProjectedOver
        expr: |
          spotcast_month_projected_spend_usd / spotcast_month_budget_usd > 1
          unless spotcast_month_estimated_spend_usd >= spotcast_month_budget_usd
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Watched jobs are on course for {{ $value | humanizePercentage }} of the month's budget.
          action: Run `forecast jobs` for each job's share, and what a move would save.

      # A first reading of a busy account takes up to a day.
      - alert: SpotcastSpendIncomplete
        expr: spotcast_month_spend_incomplete{cause="usage_incomplete"} == 1
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: The account's usage is only part read, so the month's spend may be higher than the budget alerts know.
          action: Run `forecast doctor` for a missing permission, and `forecast jobs` for the regions.

      - alert: SpotcastJobSpikeLikely
        expr: spotcast_job_spike_probability >= 0.5
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The price of {{ $labels.job_name }} has a {{ $value | humanizePercentage }} chance of rising 10% or more within 72 hours.
          action: Run `forecast jobs` to see whether it should move.

      # A move takes someone's time, so a few dollars are not worth an alert.
      - alert: SpotcastJobWorthMoving
        expr: |
          (spotcast_job_estimated_move_saving_usd >= 20)
          * on (job, instance, job_name) group_left (region, availability_zone, availability_zone_id) spotcast_job_move_info
        for: 1h
        labels:
          severity: info
        annotations:
          summary: >-
            Moving {{ $labels.job_name }} to {{ or $labels.availability_zone $labels.availability_zone_id $labels.region }}
            would save about ${{ $value | printf "%.0f" }}.
          action: Run `forecast jobs` for the details.

      - alert: SpotcastJobUnpriced
        expr: spotcast_job_priced == 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} has no current price, so the month's estimate may be too low."
          action: Run `forecast jobs` for the cause.
