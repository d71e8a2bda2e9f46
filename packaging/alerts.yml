# Prometheus alert rules for peerstream. Name this file under rule_files, and scrape every member.
# They use only the totals, so they also work with --no-peer-metrics.
groups:
  - name: peerstream
    rules:
      - alert: PeerstreamLinkDown
        expr: peerstream_peerings{state="FAILING"} > 0 and ignoring (state) peerstream_leader == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} peerings of {{ $labels.instance }} are failing"
          action: Run "peerstream peering list", and then "peering diagnose".

      - alert: PeerstreamStaleImports
        expr: peerstream_oldest_stale_seconds > 600 and peerstream_leader == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} serves imports that are {{ $value | humanizeDuration }} old"
          action: Mend the link, or have such imports read as critical with "peering update --stale-after".

      - alert: PeerstreamRejections
        # Totals fall when a peering is deleted, which increase() would take for a reset.
        expr: >
          peerstream_nacks_received_total + peerstream_nacks_sent_total
          > peerstream_nacks_received_total offset 15m + peerstream_nacks_sent_total offset 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} or a peer of it has refused an update"
          action: '"peerstream peering read" shows what was refused, and why.'

      - alert: PeerstreamCertificateExpiring
        # The built-in authority renews its 72-hour certificates well before this.
        expr: peerstream_certificate_expiry_timestamp_seconds - time() < 12 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.listener }} certificate of {{ $labels.instance }} has less than 12 hours left"
          action: Replace its files and reload. With the built-in authority, see the log.

      - alert: PeerstreamFailingFlows
        expr: sum by (job, instance) (rate(peerstream_tunnel_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tunnelled connections keep failing at {{ $labels.instance }}"
          action: '"peerstream tunnels list" shows the cause.'

      - alert: PeerstreamLongTurns
        expr: >
          increase(peerstream_loop_turn_seconds_count[10m])
          - ignoring (le) increase(peerstream_loop_turn_seconds_bucket{le="0.05"}[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} often holds its loop for more than 50 ms"
          action: The log's warnings name the work.

      - alert: PeerstreamNoLeader
        expr: peerstream_leader_known == 0 or peerstream_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} knows of no leader"
          action: Check that it can reach etcd, and see its log.
