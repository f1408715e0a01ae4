# These expect the scrape job to be named flead. The times suit rounds of minutes to hours.
groups:
  - name: flead
    rules:
      - alert: FleadServerDown
        # Kubernetes removes a target together with its pod, and then there is no 0 to see.
        expr: up{job="flead"} == 0 or absent(up{job="flead"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The FLEAD server cannot be scraped. Read its log, and check the monitoring token.

      - alert: FleadRoundStalled
        # A round whose deadline is still to come is meant to wait.
        expr: |
          changes(flead_round_updates[6h]) == 0
          and time() - flead_round_opened_timestamp_seconds > 6 * 3600
          and ignoring (state) flead_state{state=~"training|averaging"} == 1
          unless flead_round_deadline_timestamp_seconds > time()
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The open round has had no update for 6 hours. 'flead status' says whom it is waiting for.

      - alert: FleadNoQuorum
        expr: |
          (
            flead_round_updates + flead_annotators_working < flead_quorum
            and ignoring (state) flead_state{state=~"training|waiting_for_annotators"} == 1
            unless flead_round_deadline_timestamp_seconds > time()
            unless flead_round_waiting_for_holders == 1
          ) or (
            flead_round_updates < flead_quorum
            and flead_round_deadline_timestamp_seconds < time()
            and ignoring (state) flead_state{state="training"} == 1
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The round cannot reach its quorum. Remind or invite annotators, or lower quorum.

      - alert: FleadWaitingForKeyHolders
        # No deadline ends this wait.
        expr: flead_round_waiting_for_holders == 1 and ignoring (state) flead_state{state="training"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The round cannot go on until its key holders connect. 'flead status' says whom to ask.

      - alert: FleadUpdatesRejected
        # Late and repeated answers are the ordinary price of deadlines and restarts.
        expr: increase(flead_rejections_total{reason!~"late|duplicate"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The server dropped an update as {{ $labels.reason }}. The live page says whose it was.

      - alert: FleadCertificateExpiring
        expr: flead_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate has under 14 days left. 'flead status' says how to renew it.

      - alert: FleadStudyHeld
        expr: flead_held == 1
        labels: {severity: critical}
        annotations:
          summary: A restored backup has undone a withdrawal or a revocation. 'flead status' names the command to run.
