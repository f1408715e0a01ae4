# promtool test rules alerts.test.yml
# Time starts at 0, so a timestamp is the seconds since the test began. Each instance is one case.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a server that stays down alerts, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="flead", instance="down"}', values: 1 0x10}
      - {series: 'up{job="flead", instance="restarted"}', values: 1 1 1 1 1 0 0 0 1x3}
      - {series: 'up{job="other", instance="down"}', values: 0x11}
    alert_rule_test:
      - {alertname: FleadServerDown, eval_time: 4m}
      - alertname: FleadServerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: flead, instance: down}
            exp_annotations: &down
              summary: The FLEAD server cannot be scraped. Read its log, and check the monitoring token.

  - name: a target that has vanished alerts
    interval: 1m
    input_series:
      - {series: 'up{job="flead", instance="gone"}', values: 1 1 stale}
    alert_rule_test:
      - alertname: FleadServerDown
        eval_time: 8m
        exp_alerts:
          - {exp_labels: {severity: critical, job: flead}, exp_annotations: *down}

  - name: a round stalls only if it is running, gets no updates and has no deadline ahead
    interval: 5m
    input_series:
      - {series: 'flead_state{instance="stalled", state="training"}', values: 1x90}
      - {series: 'flead_state{instance="stalled", state="averaging"}', values: 0x90}
      - {series: 'flead_round_opened_timestamp_seconds{instance="stalled"}', values: 0x90}
      - {series: 'flead_round_updates{instance="stalled"}', values: 1x90}
      - {series: 'flead_state{instance="trickling", state="training"}', values: 1x90}
      - {series: 'flead_round_opened_timestamp_seconds{instance="trickling"}', values: 0x90}
      - {series: 'flead_round_updates{instance="trickling"}', values: 1x45 2x45}
      - {series: 'flead_state{instance="paused", state="training"}', values: 0x90}
      - {series: 'flead_state{instance="paused", state="paused"}', values: 1x90}
      - {series: 'flead_round_opened_timestamp_seconds{instance="paused"}', values: 0x90}
      - {series: 'flead_round_updates{instance="paused"}', values: 1x90}
      - {series: 'flead_state{instance="patient", state="training"}', values: 1x90}
      - {series: 'flead_round_opened_timestamp_seconds{instance="patient"}', values: 0x90}
      - {series: 'flead_round_deadline_timestamp_seconds{instance="patient"}', values: 86400x90}
      - {series: 'flead_round_updates{instance="patient"}', values: 1x90}
    alert_rule_test:
      - {alertname: FleadRoundStalled, eval_time: 6h}
      - alertname: FleadRoundStalled
        eval_time: 7h
        exp_alerts:
          - exp_labels: {severity: warning, instance: stalled}
            exp_annotations:
              summary: The open round has had no update for 6 hours. 'flead status' says whom it is waiting for.

  - name: a quorum is missing if too few are at work, too few are invited, or the deadline has passed
    interval: 5m
    input_series:
      - {series: 'flead_state{instance="deserted", state="training"}', values: 1x20}
      - {series: 'flead_quorum{instance="deserted"}', values: 2x20}
      - {series: 'flead_round_updates{instance="deserted"}', values: 1x20}
      - {series: 'flead_annotators_working{instance="deserted"}', values: 0x20}
      - {series: 'flead_state{instance="uninvited", state="waiting_for_annotators"}', values: 1x20}
      - {series: 'flead_quorum{instance="uninvited"}', values: 2x20}
      - {series: 'flead_round_updates{instance="uninvited"}', values: 0x20}
      - {series: 'flead_annotators_working{instance="uninvited"}', values: 0x20}
      - {series: 'flead_state{instance="overdue", state="training"}', values: 1x20}
      - {series: 'flead_quorum{instance="overdue"}', values: 2x20}
      - {series: 'flead_round_updates{instance="overdue"}', values: 1x20}
      - {series: 'flead_annotators_working{instance="overdue"}', values: 1x20}
      - {series: 'flead_round_deadline_timestamp_seconds{instance="overdue"}', values: 300x20}
      - {series: 'flead_state{instance="working", state="training"}', values: 1x20}
      - {series: 'flead_quorum{instance="working"}', values: 2x20}
      - {series: 'flead_round_updates{instance="working"}', values: 1x20}
      - {series: 'flead_annotators_working{instance="working"}', values: 1x20}
      - {series: 'flead_state{instance="patient", state="training"}', values: 1x20}
      - {series: 'flead_quorum{instance="patient"}', values: 2x20}
      - {series: 'flead_round_updates{instance="patient"}', values: 0x20}
      - {series: 'flead_annotators_working{instance="patient"}', values: 0x20}
      - {series: 'flead_round_deadline_timestamp_seconds{instance="patient"}', values: 86400x20}
      - {series: 'flead_state{instance="finished", state="training"}', values: 0x20}
      - {series: 'flead_quorum{instance="finished"}', values: 2x20}
      - {series: 'flead_round_updates{instance="finished"}', values: 0x20}
      - {series: 'flead_annotators_working{instance="finished"}', values: 0x20}
    alert_rule_test:
      - {alertname: FleadNoQuorum, eval_time: 55m}
      - alertname: FleadNoQuorum
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, instance: deserted}
            exp_annotations: &quorum
              summary: The round cannot reach its quorum. Remind or invite annotators, or lower quorum.
          - {exp_labels: {severity: warning, instance: uninvited}, exp_annotations: *quorum}
          - {exp_labels: {severity: warning, instance: overdue}, exp_annotations: *quorum}

  - name: a round that waits for key holders alerts after an hour, unless it is paused, and not for its quorum
    interval: 5m
    input_series:
      - {series: 'flead_state{instance="waiting", state="training"}', values: 1x20}
      - {series: 'flead_round_waiting_for_holders{instance="waiting"}', values: 1x20}
      - {series: 'flead_quorum{instance="waiting"}', values: 3x20}
      - {series: 'flead_round_updates{instance="waiting"}', values: 0x20}
      - {series: 'flead_annotators_working{instance="waiting"}', values: 0x20}
      - {series: 'flead_state{instance="opened", state="training"}', values: 1x20}
      - {series: 'flead_round_waiting_for_holders{instance="opened"}', values: 1x10 0x10}
      - {series: 'flead_state{instance="paused", state="training"}', values: 0x20}
      - {series: 'flead_round_waiting_for_holders{instance="paused"}', values: 1x20}
    alert_rule_test:
      - {alertname: FleadWaitingForKeyHolders, eval_time: 55m}
      - {alertname: FleadNoQuorum, eval_time: 70m}
      - alertname: FleadWaitingForKeyHolders
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, instance: waiting}
            exp_annotations:
              summary: The round cannot go on until its key holders connect. 'flead status' says whom to ask.

  - name: a new rejection alerts for a while, and an old or a late one does not
    interval: 1m
    input_series:
      - {series: 'flead_rejections_total{reason="not_finite"}', values: 0x9 1x50}
      - {series: 'flead_rejections_total{reason="malformed"}', values: 3x60}
      - {series: 'flead_rejections_total{reason="late"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: FleadUpdatesRejected, eval_time: 9m}
      - alertname: FleadUpdatesRejected
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, reason: not_finite}
            exp_annotations:
              summary: The server dropped an update as not_finite. The live page says whose it was.
      - {alertname: FleadUpdatesRejected, eval_time: 45m}

  - name: a certificate alerts 14 days ahead
    interval: 1m
    input_series:
      # 14 days and 10 minutes, and a year.
      - {series: 'flead_certificate_expiry_timestamp_seconds{certificate="kit"}', values: 1210200x20}
      - {series: 'flead_certificate_expiry_timestamp_seconds{certificate="server"}', values: 31536000x20}
    alert_rule_test:
      - {alertname: FleadCertificateExpiring, eval_time: 9m}
      - alertname: FleadCertificateExpiring
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, certificate: kit}
            exp_annotations:
              summary: The kit certificate has under 14 days left. 'flead status' says how to renew it.

  - name: a held study alerts at once
    interval: 1m
    input_series:
      - {series: 'flead_held{instance="restored"}', values: 0 1}
      - {series: 'flead_held{instance="well"}', values: 0 0}
    alert_rule_test:
      - alertname: FleadStudyHeld
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: restored}
            exp_annotations:
              summary: A restored backup has undone a withdrawal or a revocation. 'flead status' names the command to run.
