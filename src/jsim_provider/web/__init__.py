"""The web console and the metrics for Prometheus."""
