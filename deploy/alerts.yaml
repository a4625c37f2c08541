# Prometheus alert rules. docs/monitoring.md says what to do about each.
groups:
  - name: lockside
    rules:
      - alert: LocksideDown
        expr: up{job="lockside"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: LocksideRedisDown
        expr: lockside_shards{state="down"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $value }} of its shards in Redis."

      # One pause lasts at most the grace plus 3 s. Raise `for` if the grace is over a minute.
      - alert: LocksideStuckPaused
        expr: lockside_shards{state="paused"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} keeps pausing grants on {{ $value }} of its shards."

      # Every server awaits the same ones, so these two alert once for the job.
      # A wait for short leases is over within the minute. Raise the 60 if the grace is near that.
      - alert: LocksideLongWait
        expr: max by (job) (lockside_pause_remaining_seconds) > 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Some grants are held up for another {{ $value | humanizeDuration }}."

      - alert: LocksideServersMissing
        expr: max by (job) (lockside_missing_servers) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} of the servers have not reported since Redis lost data."

      - alert: LocksideLeasesLost
        expr: increase(lockside_lost_leases_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} could not restore leases that Redis forgot."

      # Every server sees the same pause, so these two alert once for the job.
      - alert: LocksideRedisRolledBack
        expr: max by (job) (increase(lockside_pauses_total{cause="rollback"}[10m])) > 0
        labels:
          severity: critical
        annotations:
          summary: An earlier Redis primary came back.

      # Most pauses end within a second, between two scrapes, so only the counter shows them.
      - alert: LocksidePaused
        expr: max by (job, cause) (increase(lockside_pauses_total{cause=~"empty|history"}[10m])) > 0
        labels:
          severity: info
        annotations:
          summary: "Grants paused because Redis may have lost data ({{ $labels.cause }})."

      - alert: LocksideOverloaded
        expr: |
          sum without (method, outcome) (rate(lockside_calls_total{outcome="OVERLOADED"}[5m]))
            / sum without (method, outcome) (rate(lockside_calls_total[5m])) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of its calls as OVERLOADED."

      - alert: LocksideRedisSlow
        expr: histogram_quantile(0.99, rate(lockside_redis_round_trip_seconds_bucket[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} waits over 100 ms for 1% or more of Redis's replies."

      - alert: LocksideLeasesExpiring
        expr: sum by (job) (rate(lockside_expired_leases_total[5m])) * 60 > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} leases a minute run out without being released."
