"""Writes the chosen launcher's document, with notes on what its format can't express."""

from collections.abc import Sequence

from forecast.advice.unattended import Sketch
from spotcast.launchers import fleet, karpenter, skypilot
from spotcast.launchers.order import Rules, launch_order
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, some_of
from storage.domain.products import LINUX


def write(sketch: Sketch, rules: Rules, header: Sequence[str]) -> tuple[str, list[Notice]]:
    """`header` has the sentences of the quote, for a format that has comments."""
    product = sketch.estimates[0].offer.place.product or LINUX
    order = launch_order(sketch, rules, header)
    if rules.launcher == "skypilot":
        if product != LINUX:
            raise BadInput(f"SkyPilot launches Linux, and these are {product} prices. Leave out --product.")
        document = skypilot.document(order)
    else:
        document = fleet.document(order, rules.template) if rules.template else karpenter.document(order, rules)

    notes = list(document.notes)
    if product != LINUX:
        notes.append(f"The document names no operating system. These prices hold for an image of {product}.")
    if len(types := {target.instance_type for target in order.targets}) > 1:
        notes.append(f"The launcher may take any of {some_of(types)}.")
    if len({target.region for target in order.targets}) > 1:
        notes.append("After a move to another region, the job needs its checkpoint from a bucket.")
    return document.text, [Notice(Code.LAUNCHER, note) for note in notes]
