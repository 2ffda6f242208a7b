import grain
import pytest

import einkorn as ek


@pytest.mark.parametrize(
    "name",
    [
        "py_dataset_visualization_output_dir",
        "py_debug_mode",
        "py_relay_sigterm_to_main",
        "py_traceback_filtering",
        "tf_interleaved_shuffle",
        "tf_lookup_batch_size",
    ],
)
def test_the_defaults_are_grains(name):
    assert getattr(ek.config, name) == grain.config.get_or_default(name)
    assert ek.config.get_or_default(name) == grain.config.get_or_default(name)


def test_debug_mode_needs_no_flags_and_logs_the_stages(caplog):
    ek.config.update("py_debug_mode", True)
    try:
        assert ek.python.config.py_debug_mode is True
        list(ek.MapDataset.range(3).map(hex))
    finally:
        ek.config.update("py_debug_mode", False)
    assert "hex" in caplog.text
    caplog.clear()
    list(ek.MapDataset.range(3).map(hex))
    assert not caplog.text


def test_unknown_options_and_assignments_are_refused():
    with pytest.raises(ValueError, match="py_debug"):
        ek.config.update("py_debug", True)
    assert not hasattr(ek.config, "py_debug")
    with pytest.raises(ValueError, match="update"):
        ek.config.py_debug_mode = True
