# For `promtool test rules`. In each test `a` has the fault, and `b` comes close but must stay quiet.
rule_files: [../alerts.yaml]

tests:
  - name: a server stays down, another only restarts
    interval: 1m
    input_series:
      - {series: 'up{job="lockside", instance="a"}', values: 1 0 0 0}
      - {series: 'up{job="lockside", instance="b"}', values: 1 0 1 0}
      - {series: 'up{job="other", instance="c"}', values: 0 0 0 0}
    alert_rule_test:
      - {alertname: LocksideDown, eval_time: 2m}
      - alertname: LocksideDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: lockside, instance: a}
            exp_annotations: {summary: a does not answer scrapes.}

  - name: an outage of Redis, and a quick failover
    interval: 1m
    input_series:
      - {series: 'lockside_shards{instance="a", state="down"}', values: 0 21 21}
      - {series: 'lockside_shards{instance="b", state="down"}', values: 0 1 0}
      - {series: 'lockside_shards{instance="b", state="open"}', values: 64 63 64}
    alert_rule_test:
      - {alertname: LocksideRedisDown, eval_time: 1m}
      - alertname: LocksideRedisDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, state: down}
            exp_annotations: {summary: a cannot use 21 of its shards in Redis.}

  - name: endless pauses, and a single one
    interval: 1m
    input_series:
      - {series: 'lockside_shards{instance="a", state="paused"}', values: 0 1 1 1}
      - {series: 'lockside_shards{instance="b", state="paused"}', values: 0 1 0 0}
      - {series: 'lockside_shards{instance="b", state="open"}', values: 64 63 64 64}
    alert_rule_test:
      - {alertname: LocksideStuckPaused, eval_time: 2m}
      - alertname: LocksideStuckPaused
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, state: paused}
            exp_annotations: {summary: a keeps pausing grants on 1 of its shards.}

  - name: an hour's wait for a missing server, and two full pauses
    interval: 1m
    input_series:
      - {series: 'lockside_pause_remaining_seconds{job="a", instance="1"}', values: 0 3660 3600 0}
      - {series: 'lockside_pause_remaining_seconds{job="a", instance="2"}', values: 0 3659 3599 0}
      - {series: 'lockside_pause_remaining_seconds{job="b", instance="3"}', values: 0 13 13 0}
    alert_rule_test:
      - {alertname: LocksideLongWait, eval_time: 1m}
      - alertname: LocksideLongWait
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: Some grants are held up for another 1h 0m 0s.}
      - {alertname: LocksideLongWait, eval_time: 3m}

  - name: servers stay missing, and one comes back
    interval: 1m
    input_series:
      - {series: 'lockside_missing_servers{job="a", instance="1"}', values: 0 2 2}
      - {series: 'lockside_missing_servers{job="a", instance="2"}', values: 0 2 2}
      - {series: 'lockside_missing_servers{job="b", instance="3"}', values: 0 1 0}
    alert_rule_test:
      - {alertname: LocksideServersMissing, eval_time: 1m}
      - alertname: LocksideServersMissing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: 2 of the servers have not reported since Redis lost data.}

  - name: one lost lease, and a restart that resets the counter
    interval: 1m
    input_series:
      - {series: 'lockside_lost_leases_total{instance="a"}', values: 0 0 1x15}
      - {series: 'lockside_lost_leases_total{instance="b"}', values: 3 3 0x15}
    alert_rule_test:
      - alertname: LocksideLeasesLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a could not restore leases that Redis forgot.}
      - {alertname: LocksideLeasesLost, eval_time: 13m}

  - name: two servers see a failover, then a rollback, long after the first start
    interval: 1m
    input_series:
      - {series: 'lockside_pauses_total{job="lockside", instance="a", cause="empty"}', values: 1x20}
      - {series: 'lockside_pauses_total{job="lockside", instance="a", cause="history"}', values: 0 1x19}
      - {series: 'lockside_pauses_total{job="lockside", instance="c", cause="history"}', values: 0 1x19}
      - {series: 'lockside_pauses_total{job="lockside", instance="a", cause="rollback"}', values: 0x14 1x5}
      - {series: 'lockside_pauses_total{job="lockside", instance="c", cause="rollback"}', values: 0x14 1x5}
    alert_rule_test:
      - alertname: LocksidePaused
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: info, job: lockside, cause: history}
            exp_annotations: {summary: Grants paused because Redis may have lost data (history).}
      - {alertname: LocksideRedisRolledBack, eval_time: 2m}
      - {alertname: LocksidePaused, eval_time: 16m}
      - alertname: LocksideRedisRolledBack
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: lockside}
            exp_annotations: {summary: An earlier Redis primary came back.}

  - name: refusals, and mere contention
    interval: 1m
    input_series:
      - {series: 'lockside_calls_total{instance="a", method="Acquire", outcome="OVERLOADED"}', values: 0+10x10}
      - {series: 'lockside_calls_total{instance="a", method="Extend", outcome="OK"}', values: 0+90x10}
      - {series: 'lockside_calls_total{instance="b", method="Acquire", outcome="OVERLOADED"}', values: 0+1x10}
      - {series: 'lockside_calls_total{instance="b", method="Acquire", outcome="LOCK_HELD"}', values: 0+200x10}
    alert_rule_test:
      - {alertname: LocksideOverloaded, eval_time: 4m}
      - alertname: LocksideOverloaded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a refuses 10% of its calls as OVERLOADED.}

  - name: 5% of round trips are slow, and 0.5%
    interval: 1m
    input_series:
      - {series: 'lockside_redis_round_trip_seconds_bucket{instance="a", le="0.1"}', values: 0+950x15}
      - {series: 'lockside_redis_round_trip_seconds_bucket{instance="a", le="1"}', values: 0+1000x15}
      - {series: 'lockside_redis_round_trip_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x15}
      - {series: 'lockside_redis_round_trip_seconds_bucket{instance="b", le="0.1"}', values: 0+995x15}
      - {series: 'lockside_redis_round_trip_seconds_bucket{instance="b", le="1"}', values: 0+1000x15}
      - {series: 'lockside_redis_round_trip_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x15}
    alert_rule_test:
      - {alertname: LocksideRedisSlow, eval_time: 9m}
      - alertname: LocksideRedisSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a waits over 100 ms for 1% or more of Redis's replies.}

  - name: steady expiries, and the burst of one crash
    interval: 1m
    input_series:
      - {series: 'lockside_expired_leases_total{job="a", instance="1"}', values: 0+3x25}
      - {series: 'lockside_expired_leases_total{job="a", instance="2"}', values: 0+3x25}
      - {series: 'lockside_expired_leases_total{job="b", instance="3"}', values: 0x21 500x3}
    alert_rule_test:
      - {alertname: LocksideLeasesExpiring, eval_time: 14m}
      - alertname: LocksideLeasesExpiring
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: 6 leases a minute run out without being released.}
