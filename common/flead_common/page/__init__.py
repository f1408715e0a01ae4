"""The annotator's page, and what its two servers share: `flead join` on their own computer, and a study's links."""
