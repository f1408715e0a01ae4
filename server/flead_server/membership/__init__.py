"""Who belongs to a study: invitations, certificates, samples and departures."""
