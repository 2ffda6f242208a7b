import grain
import numpy as np
import pytest

import einkorn as ek


def picked(g, **limits):
    elements = [{"image": np.zeros(2**20, np.uint8)}] * 12
    batches = g.MapDataset.source(elements).to_iter_dataset().batch(2)
    config = g.experimental.pick_performance_config(batches, **limits)
    return config.multiprocessing_options.num_workers, config.read_options.prefetch_buffer_size


@pytest.mark.parametrize(
    ("budget", "workers", "buffer"), [(7, 8, 99), (101, 1, 3), (1, 8, 99), (101, 64, 99)]
)
def test_the_counts_equal_grain(budget, workers, buffer):
    limits = {"ram_budget_mb": budget, "max_workers": workers, "max_buffer_size": buffer}
    assert picked(ek, **limits) == picked(grain, **limits)


def test_no_limits_mean_the_machines():
    workers, buffer = picked(ek, ram_budget_mb=None, max_workers=None, max_buffer_size=None)
    assert workers >= 1 and 1 <= buffer <= 1000


def test_an_empty_dataset_gets_the_limits():
    config = ek.experimental.pick_performance_config(
        ek.MapDataset.range(0).to_iter_dataset(), ram_budget_mb=1, max_workers=3, max_buffer_size=5
    )
    assert config.multiprocessing_options.num_workers == 3
    assert config.read_options.prefetch_buffer_size == 5
