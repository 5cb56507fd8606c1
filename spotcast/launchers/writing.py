"""Turns an answer into the chosen launcher's document, with what the user must know about it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from forecast.advice.choice import Advice, Choice
from forecast.advice.estimate import Estimate
from forecast.offers.offer import Purchase
from spotcast.launchers import fleet, karpenter, skypilot
from spotcast.launchers.order import Rules, launch_order
from spotcast.render.answer import Answer
from spotcast.render.costs import total_with_basis
from storage.domain.clouds import PROVIDERS, traits
from storage.domain.clouds.aws import AWS
from storage.domain.errors import BadInput, Notice, some_of
from storage.domain.hardware import SAGEMAKER_PREFIX
from storage.domain.products import LINUX
from storage.domain.times import iso


def with_document(
    answer: Answer, choices: Sequence[Choice], launcher: str, template: str | None, rules: Rules
) -> Answer:
    """`choices` has everything that meets the job's limits, the advice first."""
    obstacle = _why_not_launchable(choices[0].to_buy, launcher)
    choices = [choice for choice in choices if not _why_not_launchable(choice.to_buy, launcher)]
    if not choices:
        raise BadInput(f"{obstacle}, and there is no other offer. Leave out --launch, or change the types or launcher.")
    best = choices[0].to_buy
    product = best.offer.place.product or LINUX
    if launcher == "skypilot":
        if product != LINUX:
            raise BadInput(f"SkyPilot launches Linux, and these are {product} prices. Leave out --product.")
        # Once SkyPilot has an account's credentials it refuses zone ids, so a zone goes by its name or not at all.
        order = launch_order(choices, replace(rules, takes_zone_ids=False))
        document = skypilot.document(order)
    else:
        order = launch_order(choices, replace(rules, one_region=True))
        document = fleet.document(order, template) if template else karpenter.document(order)

    notes = [*order.notes, *document.notes]
    if product != LINUX:
        notes.append(f"The document names no operating system. These prices hold for an image of {product}.")
    if len(types := {target.instance_type for target in order.targets}) > 1:
        notes.append(f"The launcher may take any of {some_of(types)}.")
    if best.job.deadline is not None and best.is_spot:
        notes.append("No launcher's document holds a deadline, so watch the job's progress yourself.")
    notices = [*_about_the_advice(choices[0], obstacle), *answer.notices, *(Notice("launcher", note) for note in notes)]
    return replace(answer, document=document.text, notices=notices)


def _why_not_launchable(estimate: Estimate, launcher: str) -> str:
    offer, (cloud, region) = estimate.offer, estimate.offer.site
    name = offer.place.instance_type
    if offer.block or name.startswith(SAGEMAKER_PREFIX):
        return f"No launcher's document can {'reserve a Capacity Block' if offer.block else 'start SageMaker HyperPod'}"
    if cloud not in PROVIDERS:
        return f"--launch writes for {', '.join(PROVIDERS)}, and not for {cloud!r}"
    if launcher != "skypilot" and cloud != AWS:
        return f"--launch {launcher} is for AWS, and the advice is for {traits(cloud).title}"
    is_known = region in traits(cloud).places and (
        name in traits(cloud).known_types or offer.stands_in_for == (cloud, name)
    )
    if offer.purchase is Purchase.FIXED and not is_known:
        return f"The rate card's row for {name} names no region or no type of {traits(cloud).title}"
    return ""


def _about_the_advice(first: Choice, obstacle: str) -> Iterator[Notice]:
    """Where the document does something else than the advice says."""
    best = first.to_buy
    if obstacle:
        way = "on spot" if best.is_spot else "on demand"
        message = (
            f"{obstacle}. So the document is for the next best: {best.offer.place.instance_type} {way} in "
            f"{best.offer.place.label}, at {total_with_basis(best)}."
        )
        yield Notice("launch_differs", message)
    if first.advice is Advice.WAIT:
        message = (
            f"The advice is to wait until {iso(best.start)}, and a launcher starts at once. "
            "Launch it then, or add `--within 0h` for the best place now."
        )
        yield Notice("launch_early", message)
    if first.advice is Advice.STAY:
        yield Notice("launch_needless", "The advice is to stay. This document is for a restart after a loss.")
