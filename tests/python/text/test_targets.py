import numpy as np
import pytest
from support.comparing import plain
from support.texts import numbered

import einkorn as ek
from einkorn import errors, ops


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("shape", [(2,), (70,), (3, 2, 19)])
@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64"])
def test_it_gives_what_numpy_does(across, shape, dtype):
    rng = np.random.default_rng(0)
    ids, segments, positions, mask = rng.integers(3, size=(4, *shape)).astype(dtype)
    row = {"x": ids, "x_segment_ids": segments, "x_positions": positions, "learn": mask}
    counted = (segments[..., 1:] > 0) & (mask[..., 1:] > 0)
    counted &= across | (segments[..., 1:] == segments[..., :-1])
    wanted = {
        "inputs": ids[..., :-1].astype(np.int32),
        "targets": np.where(counted, ids[..., 1:].astype(np.int32), -7),
        "loss_mask": counted,
        "segment_ids": segments[..., :-1].astype(np.int32),
        "positions": positions[..., :-1].astype(np.int32),
    }
    op = ops.NextTokenTargets("x", mask="learn", across_documents=across, ignore=-7)
    assert plain(op.map(row)) == plain(wanted)


def test_each_token_but_a_documents_first_is_a_target_once():
    lengths = [5, 1, 30, 8, 8, 2, 13]
    rows = numbered(lengths, first=0).pack(9, overlap=1)
    [batch] = rows.map(ops.NextTokenTargets()).batch(100)
    firsts = np.cumsum(lengths) - lengths
    assert batch["targets"][batch["loss_mask"]].tolist() == sorted({*range(67)} - {*firsts})
    assert plain(rows.batch(100).map(ops.NextTokenTargets())[0]) == plain(batch)


def test_it_takes_a_stream_packers_rows():
    rows = ek.experimental.FirstFitPackIterDataset(
        numbered([2, 3], first=0).to_iter_dataset(), length_struct={"tokens": 7}, num_packing_bins=1
    )
    [row] = rows.map(ops.NextTokenTargets())
    assert row["targets"].tolist() == [1, -100, 3, 4, -100, -100]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tokens": np.uint32([1, 2**31])}, "2147483648"),
        ({"tokens": [0.5, 1]}, "integers"),
        ({"tokens": [1]}, "at least 2"),
        ({"tokens_positions": [0, 1, 2]}, "tokens_positions"),
    ],
)
def test_a_wrong_row_is_refused(change, cause):
    row = {"tokens": [1, 2], "tokens_segment_ids": [1, 1], "tokens_positions": [0, 1]}
    with pytest.raises(errors.Error, match=f"NextTokenTargets: .*{cause}"):
        ops.NextTokenTargets().map(row | change)
