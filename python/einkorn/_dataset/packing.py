"""Packs documents of unlike lengths into rows of one length."""

from __future__ import annotations

import enum
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from einkorn._dataset.iter_dataset import IterDataset, IterStage
from einkorn.errors import InvalidArgumentError


class _BinPackIterDataset(IterStage[dict[str, Any]]):
    def __init__(
        self,
        parent: IterDataset[Any],
        *,
        length_struct: Any,
        num_packing_bins: int,
        seed: int = 0,
        shuffle_bins: bool = True,
        shuffle_bins_group_by_feature: str | None = None,
        meta_features: Collection[str] = (),
        pack_alignment_struct: Any = None,
        padding_struct: Any = None,
        max_sequences_per_bin: int | None = None,
    ) -> None:
        super().__init__(
            self._stage,
            parent,
            length_struct=length_struct,
            num_packing_bins=num_packing_bins,
            seed=seed,
            shuffle_bins=shuffle_bins,
            shuffle_bins_group_by_feature=shuffle_bins_group_by_feature,
            meta_features=list(meta_features),
            pack_alignment_struct=pack_alignment_struct,
            padding_struct=padding_struct,
            max_sequences_per_bin=max_sequences_per_bin,
        )


class FirstFitPackIterDataset(_BinPackIterDataset):
    """Puts each document, whole, in the first of `num_packing_bins` rows that has room.

    When one fits in none, all the rows come out, shuffled unless `shuffle_bins` is off. Each
    feature gains `<name>_segment_ids` (from 1; 0 is padding) and `<name>_positions`, unless it is
    among the `meta_features`. A meta feature with no length comes out as a list, with an entry for
    each document.

    >>> import einkorn as ek, numpy as np
    >>> documents = ek.MapDataset.source([{"x": np.array(x)} for x in ([1, 2], [3, 4, 5], [6])])
    >>> rows = ek.experimental.FirstFitPackIterDataset(
    ...     documents, length_struct={"x": 4}, num_packing_bins=2, shuffle_bins=False
    ... )
    >>> [(row["x"].tolist(), row["x_segment_ids"].tolist()) for row in rows]
    [([1, 2, 6, 0], [1, 1, 2, 0]), ([3, 4, 5, 0], [1, 1, 1, 0])]
    """

    _stage = "first_fit_pack"


class BestFitPackIterDataset(_BinPackIterDataset):
    """Like `FirstFitPackIterDataset`, but puts each document in the fullest row that has room."""

    _stage = "best_fit_pack"


class BOSHandling(enum.Enum):
    """What concat-then-split does to the first token of each piece of a document."""

    DO_NOTHING = 1
    REPLACE_FIRST_TOKEN_WITH_BOS = 2


class ConcatThenSplitIterDataset(IterStage[dict[str, Any]]):
    """Joins documents end to end, and cuts them into rows with no padding.

    Meta features are never cut, and go with each piece of their document. Without
    `split_full_length_features`, a document that is exactly as long as a row gets a row of its own.

    >>> import einkorn as ek
    >>> documents = ek.MapDataset.source([{"x": [1, 2, 3]}, {"x": [4, 5, 6]}]).to_iter_dataset()
    >>> rows = ek.experimental.ConcatThenSplitIterDataset(documents, length_struct={"x": 4})
    >>> [row["x"].tolist() for row in rows]
    [[1, 2, 3, 4], [5, 6, 0, 0]]
    """

    def __init__(
        self,
        parent: IterDataset[Any],
        *,
        length_struct: Mapping[str, int],
        meta_features: Collection[str] = (),
        split_full_length_features: bool = True,
        bos_handling: BOSHandling = BOSHandling.DO_NOTHING,
        bos_features: Collection[str] = (),
        bos_token_id: int | np.integer | None = None,
    ) -> None:
        if bos_handling is BOSHandling.DO_NOTHING and (bos_features or bos_token_id is not None):
            raise InvalidArgumentError(
                f"{bos_handling=!s} means no BOS, so bos_token_id and bos_features should not be "
                "set."
            )
        if bos_features and bos_token_id is None:
            raise InvalidArgumentError(
                f"bos_token_id must be set if bos_handling is {bos_handling}."
            )
        super().__init__(
            "concat_then_split",
            parent,
            length_struct=length_struct,
            meta_features=list(meta_features),
            split_full_length_features=split_full_length_features,
            bos_features=list(bos_features),
            bos_token_id=bos_token_id if bos_features else None,
        )
