"""Research on pooled labels: simulation, baselines, statistics and reports."""
