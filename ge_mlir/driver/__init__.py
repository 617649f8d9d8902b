"""Running passes and stages: pipelines, workers, the cache and the dumps."""
