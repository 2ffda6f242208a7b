"""Plans the conversion of one array to a multiscale image."""

from typing import Any

import einkorn.arrays as ts
from einkorn._cli.convert import array_meaning
from einkorn._cli.convert.array_copy import PyramidCopy
from einkorn._cli.convert.conversion import Conversion
from einkorn._cli.convert.formats import OWN_FILES, PRECOMPUTED
from einkorn._cli.terminal import UsageError
from einkorn.arrays._images import ome
from einkorn.arrays._images.pyramid import Pyramid


def plan(conversion: Conversion, source: Any) -> type:
    """Returns the kind of the target. The array's attributes become the image's."""
    arguments, driver = conversion.arguments, conversion.driver
    if isinstance(source, ts.Group):
        raise UsageError("--levels takes one array, such as the first level of an image")
    if driver == "n5":
        raise UsageError("--levels makes OME-Zarr or precomputed, and not N5")
    sizes = {
        name: given[0] if given and len(given) == 1 else given
        for name, given in (("chunks", arguments.chunks), ("shards", arguments.shards))
    }
    pyramid = Pyramid(
        source,
        driver,
        levels=None if arguments.levels == "auto" else arguments.levels,
        method=arguments.method or "mean",
        codec=arguments.codec,
        **sizes,
    )
    conversion.copies.append(PyramidCopy(pyramid, conversion.metadata, arguments.memory))
    form, attributes = array_meaning.stored_form(source)[0], array_meaning.other_attributes(source)
    if driver == PRECOMPUTED:
        conversion.lose("", *(f"the attribute {name}" for name in attributes))
        conversion.lose("", *(f"the translation in {it.name}" for it in pyramid.axes if it.shift))
    else:
        group = ts.open_group(conversion.metadata, driver, create=True)
        group.attrs.update(attributes | ome.attributes_for(pyramid.attributes(), driver))
    if form not in ("", PRECOMPUTED):
        conversion.add_files({"": source}, [""], OWN_FILES[form])
    return ts.TensorStore if driver == PRECOMPUTED else ts.Group
