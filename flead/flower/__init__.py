"""FLEAD as a stock Flower App, for a SuperLink or Flower's simulation. deploy/flower is its bundle."""

import flead_common  # noqa: F401 (it turns Flower's telemetry off)
