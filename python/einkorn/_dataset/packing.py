"""Packs documents of unlike lengths into rows of one length."""

from __future__ import annotations

import dataclasses
import enum
import operator
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._dataset.iter_dataset import IterDataset
from einkorn._dataset.stream_stages import NativeIterDataset
from einkorn.errors import InvalidArgumentError, WrongTypeError

# What row_layout's leaves mean: see RowLayout in row_builder.h.
VALUES, SEGMENT_IDS, POSITIONS = range(3)


@dataclasses.dataclass
class _Feature:
    name: str
    path: list[str | int]
    length: int
    is_meta: bool
    alignment: int
    padding: Any
    first_token: Any = None


class Features:
    """The leaves of a `length_struct`, with their settings."""

    def __init__(
        self, lengths: Any, meta: Collection[str] = (), alignments: Any = None, paddings: Any = None
    ) -> None:
        self.all: list[_Feature] = []
        self._meta = meta
        self._numbers = self._add(lengths, [], alignments, paddings)

    def _add(self, lengths: Any, path: list[str | int], alignments: Any, paddings: Any) -> Any:
        """Returns the tree of the new features' numbers."""

        def child(key: Any) -> Any:
            return self._add(
                lengths[key], [*path, key], _part(alignments, key), _part(paddings, key)
            )

        if isinstance(lengths, Mapping):
            return {key: child(key) for key in lengths}
        if isinstance(lengths, list | tuple):
            return (list if isinstance(lengths, list) else tuple)(map(child, range(len(lengths))))
        self.all.append(
            _Feature(
                "/".join(map(str, path)),
                path,
                operator.index(lengths),
                bool(path) and path[0] in self._meta,
                1 if alignments is None else operator.index(alignments),
                None if type(paddings) is int and paddings == 0 else paddings,
            )
        )
        return len(self.all) - 1

    def form(self, kind: int, numbers: Any = ...) -> Any:
        """The tree of the features, or a part of it, with leaves that stand for `kind`."""
        numbers = self._numbers if numbers is ... else numbers
        if isinstance(numbers, dict):
            return {key: self.form(kind, child) for key, child in numbers.items()}
        if isinstance(numbers, int):
            return 3 * numbers + kind
        return type(numbers)(self.form(kind, child) for child in numbers)

    def dict_layout(self, listed: list[str]) -> _core.RowLayout:
        """Rows that are dicts, with the segment ids and positions beside each feature."""
        if not isinstance(self._numbers, dict):
            raise WrongTypeError("packing: length_struct must be a dict from features to lengths")
        form = {}
        for name, numbers in self._numbers.items():
            form[name] = self.form(VALUES, numbers)
            if name in self._meta:
                continue
            if not isinstance(numbers, int):
                raise InvalidArgumentError(
                    f"packing: {name!r} is nested, so it must be among the meta_features"
                )
            form[f"{name}_segment_ids"] = self.form(SEGMENT_IDS, numbers)
            form[f"{name}_positions"] = self.form(POSITIONS, numbers)
        form.update({name: -1 - i for i, name in enumerate(listed)})
        return _core.row_layout(self.all, listed, form)


def _part(settings: Any, key: Any) -> Any:
    if isinstance(settings, Mapping):
        return settings.get(key)
    return settings[key] if isinstance(settings, list | tuple) else settings


class _PackedIterDataset(NativeIterDataset[dict[str, Any]]):
    @property
    def _element_spec(self) -> Any:
        raise NotImplementedError(
            f"`element_spec` inference is not implemented for {type(self).__name__}"
        )


class _BinPackIterDataset(_PackedIterDataset):
    _best_fit = False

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
        super().__init__(parent)
        self._features = Features(
            length_struct, tuple(meta_features), pack_alignment_struct, padding_struct
        )
        self._listed = [name for name in meta_features if name not in length_struct]
        self._bins = operator.index(num_packing_bins)
        if not 0 <= seed < 2**63:
            raise InvalidArgumentError(
                f"packing: the seed must be from 0 to 2**63 - 1, but is {seed}"
            )
        self._seed = int(seed) if shuffle_bins else None
        self._most_documents = None if max_sequences_per_bin is None else int(max_sequences_per_bin)
        names = [feature.name for feature in self._features.all]
        group = shuffle_bins_group_by_feature
        if group is not None and group not in names:
            raise InvalidArgumentError(
                f"packing: shuffle_bins_group_by_feature {group!r} is not among {names}"
            )
        self._group_feature = None if group is None else names.index(group)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.bin_packing_stream(
            self._lower_parent(kept),
            self._features.dict_layout(self._listed),
            self._bins,
            self._best_fit,
            self._most_documents,
            self._seed,
            self._group_feature,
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


class BestFitPackIterDataset(_BinPackIterDataset):
    """Like `FirstFitPackIterDataset`, but puts each document in the fullest row that has room."""

    _best_fit = True


class BOSHandling(enum.Enum):
    """What concat-then-split does to the first token of each piece of a document."""

    DO_NOTHING = 1
    REPLACE_FIRST_TOKEN_WITH_BOS = 2


class ConcatThenSplitIterDataset(_PackedIterDataset):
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
        super().__init__(parent)
        if bos_handling is BOSHandling.DO_NOTHING and (bos_features or bos_token_id is not None):
            raise InvalidArgumentError(
                f"{bos_handling=!s} means no BOS, so bos_token_id and bos_features should not be "
                "set."
            )
        if bos_handling is not BOSHandling.DO_NOTHING and (
            not bos_features or bos_token_id is None
        ):
            raise InvalidArgumentError(
                f"bos_token_id and bos_features must be set if bos_handling is {bos_handling}."
            )
        self._features = Features(length_struct, tuple(meta_features))
        for feature in self._features.all:
            feature.first_token = bos_token_id if feature.name in bos_features else None
        self._splits_full_length = bool(split_full_length_features)
        self._lower()

    def _make_stage(self, kept: list[Any]) -> _core.StreamStage:
        return _core.concat_then_split_stream(
            self._lower_parent(kept), self._features.dict_layout([]), self._splits_full_length
        )
