# Example Prometheus rules for gateways that are scraped under the job name "surelink".
groups:
  - name: surelink
    rules:
      - alert: SurelinkDown
        expr: up{job="surelink"} == 0 or surelink_router_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The gateway at {{ $labels.instance }} does not answer"
      - alert: SurelinkPeerUnreachable
        expr: max by (instance, peer) (surelink_path_up * on (instance, path) group_left (peer) surelink_path_info) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No path from {{ $labels.instance }} to {{ $labels.peer }} works"
      - alert: SurelinkPathBad
        expr: surelink_path_verdict{verdict=~"lossy|slow|throttled|silent"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} is {{ $labels.verdict }}"
      - alert: SurelinkMissesSlots
        expr: rate(surelink_path_missed_slots_total[10m]) > 0.01 * rate(surelink_path_slots_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} misses over 1% of its slots, so load may show on the WAN"
      - alert: SurelinkForgeries
        expr: sum by (instance) (rate(surelink_drops_total{reason=~"bad_icv|bad_mac|replayed_handshake|source_not_allowed"}[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets forged or replayed packets"
      - alert: SurelinkCapNearlyUsed
        expr: surelink_cap_used_bytes > 0.9 * surelink_cap_bytes
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.element }} has used 90% of the month's data"
