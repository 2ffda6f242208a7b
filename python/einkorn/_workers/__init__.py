"""Worker processes: the executor behind `mp_prefetch` and `worker_count`."""
