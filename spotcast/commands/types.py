"""`forecast types`, which needs the catalogue and no prices."""

from spotcast.request import shared


@shared.request
class Request(shared.Hardware, shared.Regions, shared.Offline, shared.Served):
    """Specs, and the regions that offer each type. By default, every accelerator type."""

    examples = ("types h100 --area eu",)

    types: tuple[str, ...] = shared.types_argument(required=False, or_hardware=True)
