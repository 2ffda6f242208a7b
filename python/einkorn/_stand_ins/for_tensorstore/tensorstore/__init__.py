"""einkorn under TensorStore's name. This is imported only if its folder is on the path."""

from einkorn._base.replacing import stand_in

stand_in(__name__, "einkorn.arrays", {})
