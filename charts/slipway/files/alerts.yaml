groups:
  - name: slipway
    rules:
      - alert: SlipwayMachinesWithoutOwner
        expr: max(slipway_machines_unowned) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: Machines are running that no claim records.
          description: They cost money and Slipway will not delete them. Run "slipway doctor" to find them.
      - alert: SlipwayMachineReleaseOverdue
        expr: max(slipway_machine_releases_overdue) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Machines that should be gone are still there.
          description: A drain is probably blocked. Run "slipway machines list".
      - alert: SlipwayBootStuck
        expr: max by (namespace) (slipway_machine_phase_longest_seconds{phase="Booting"}) > 600
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A machine of namespace {{ $labels.namespace }} has been booting for over ten minutes.
          description: Run "slipway machines list -A" for what the cloud says.
      - alert: SlipwayMachineDoesNoWork
        expr: max by (namespace) (slipway_machine_phase_longest_seconds{phase=~"Idle|Unhealthy"}) > 900 or max by (namespace) (slipway_machine_phase_longest_seconds{phase="GpusIdle"}) > 3600
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Namespace {{ $labels.namespace }} holds a machine that does no work.
          description: Run "slipway cost -A" and "slipway machines list -A".
      - alert: SlipwayStockOut
        expr: sum by (type) (increase(slipway_machine_purchase_failures_total[20m])) > 0 unless sum by (type) (increase(slipway_machine_boot_seconds_count[20m])) > 0
        for: 22m
        labels: { severity: warning }
        annotations:
          summary: Purchases of {{ $labels.type }} keep failing.
          description: Run "slipway machines types" for the zones, and offer another zone or type.
      - alert: SlipwayBudgetNearlySpent
        expr: max by (scope, measure) (slipway_capacity_used{measure=~"cost|gpuHours"} / slipway_capacity_limit) >= 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The budget of {{ $labels.scope }} is over 80% spent.
          description: Once it is all spent, no more machines are bought there. Run "slipway limits -A".
      - alert: SlipwayWorkloadStuck
        expr: max(slipway_queue_oldest_wait_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An AppWrapper has waited for over an hour.
          description: Run "slipway queue list -A" for the reason.
      - alert: SlipwayNimKeyInvalid
        expr: max by (namespace, account) (slipway_nim_account_condition{condition="APIKeyValidation",status="False"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: NVIDIA rejects the key of Account {{ $labels.namespace }}/{{ $labels.account }}.
          description: Its catalog and pull Secret are gone until the key is replaced.
      - alert: SlipwayRayIdleUnknown
        expr: max by (namespace) (slipway_ray_idle_unknown) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A Ray cluster in {{ $labels.namespace }} cannot be asked whether it is idle.
          description: It keeps its machines past its idle timeout. `slipway ray status` shows which one it is.
      - alert: SlipwayWatchDead
        expr: min by (resource) (slipway_watch_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The operator cannot watch {{ $labels.resource }}.
          description: Controllers that read it see no change. The operator's log has the server's answer.
      - alert: SlipwayNoLeader
        expr: absent(leader_election_master_status{name="slipway"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Slipway operator is leading.
          description: Nothing is dispatched and no machine is returned.
      - alert: SlipwaySettingsInvalid
        expr: min(slipway_settings_valid) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The operator's settings are wrong.
          description: It runs on the last good ones, but would not start again. Its log names the field.
