groups:
  - name: slipway
    rules:
      - alert: SlipwayMachinesWithoutOwner
        expr: max(slipway_machines_unowned) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: Machines are running that no grant holds.
          description: They cost money and Slipway will not delete them. Run "slipway doctor" to find them.
      - alert: SlipwayMachineReleaseOverdue
        expr: max(slipway_machine_releases_overdue) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Machines that should be gone are still there.
          description: A drain is probably blocked. Run "slipway machines list".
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
