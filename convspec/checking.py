"""The work behind `check`, `shapes`, `sizes` and `verify`."""

from __future__ import annotations

from typing import Literal

from convspec.analysis.broadcasts import needed_accidents
from convspec.analysis.flukes import without_echoes
from convspec.analysis.report import Claim, Report, in_order
from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import certain_failures, decide
from convspec.analysis.weights import WithWeights
from convspec.analysis.wording import Wording
from convspec.diagnostics import Diagnostic, NetworkError, fault, has_errors
from convspec.diagnostics.words import listed, quoted
from convspec.fixes import explain
from convspec.graph import Graph
from convspec.graph.network import STATEFUL, Network
from convspec.limits import Budget
from convspec.readers.importing.errors import require_supported


def check(network: Network) -> Report:
    """Decide the shapes for every claimed size, and apply the lint rules."""
    return _checked(network, with_lint=True)[0]


def shapes(network: Network) -> Report:
    """Solve every layer's shape. `report.graph` holds them."""
    return _checked(network, with_lint=False)[0]


def sizes(network: Network) -> Report:
    """Work out exactly which input sizes work, whatever is claimed. `report.sizes` holds them."""
    from convspec.analysis.sizes import valid_sizes

    try:
        network = for_sizes(network)
    except NetworkError as error:
        return failed(network, error)
    report, space = _checked(network, with_lint=False)
    if space is None:
        return report
    found = valid_sizes(space)
    if has_errors(report.diagnostics):
        found = found._replace(together=False)
    unsolved = tuple(f"`{condition}` could not be solved" for condition in found.undecided if len(condition.names) == 1)
    return report._replace(sizes=found, unchecked=report.unchecked or unsolved)


def for_sizes(network: Network) -> Network:
    """Without its claims, and with its height and width freed if nothing but the batch is free or set.

    Its weights then keep the shapes that they have at the size in the file.
    """
    network = network.unclaimed() if network.mode.claims else network
    graph = network.with_sizes_unset().graph
    if set(graph.sizes) - graph.batch_sizes:
        return network
    return WithWeights(network) if network.is_spec else network.freed()


def verify(network: Network) -> Report:
    """`check`, then run the network in NumPy and compare every layer's real shape with the solved one."""
    report, space = _checked(network, with_lint=True)
    return report if space is None or has_errors(report.diagnostics) else confirmed(report, network, space)


def confirmed(report: Report, network: Network, space: SizeSpace) -> Report:
    """`report`, with the outcome of running the network in NumPy at a few sizes that should work."""
    from convspec.analysis.samples import samples, without_tiny_sizes
    from convspec.execute.confirm import confirm

    if network.graph.unknowns:
        return report
    agreed = []
    missing: dict[str, None] = {}
    try:
        chosen = samples(space, may_be_empty=network.allows_empty)
        if chosen and _can_run(network) and not _can_run(network.with_settings(chosen[0])):
            # Only the least sizes lack a forward pass, as where onnxruntime pools an input shorter than the window.
            chosen = samples(without_tiny_sizes(space), may_be_empty=network.allows_empty) or chosen
        for sample in chosen:
            fixed = network.with_settings(sample)
            if not report.unchecked or _works(fixed):
                confirm(network, fixed, sample)
                missing |= dict.fromkeys(node.shape_only for node in fixed.graph.nodes if node.shape_only)
                agreed.append(sample)
    except NetworkError as error:
        if not agreed or error.diagnostics[0].rule != "limit-exceeded":  # a smaller sample has already run
            report = report.with_diagnostics(*error.diagnostics)
    unrun: tuple[str, ...] = (
        () if agreed or has_errors(report.diagnostics) else ("no size was found at which to run it in NumPy",)
    )
    if missing:
        unrun += (f"there is no NumPy forward pass for {listed(missing)}",)
    return report._replace(confirmed_at=tuple(agreed), unchecked=report.unchecked + unrun)


def _can_run(network: Network) -> bool:
    return not any(node.shape_only for node in network.graph.nodes)


def _works(fixed: Network) -> bool:
    """Sizes chosen for a network that is only partly worked out may fail in the rest of it."""
    return all(node.solved for node in fixed.graph.nodes) and not certain_failures(fixed)


def require_sound(report: Report) -> None:
    """Raise `NetworkError` unless the network has no errors and no unknowns, for work that needs all its values."""
    if errors := [found for found in report.diagnostics if found.severity == "error"]:
        raise NetworkError(*errors)
    assert report.graph is not None
    require_solved(report.graph)
    require_supported(report.graph)


def require_solved(graph: Graph) -> None:
    if graph.unknowns:
        message = f"the network has open unknowns ({quoted(graph.unknowns)})"
        raise fault("unsolvable", message, None, "run `convspec solve --write` first, or give them values with `--set`")


def failed(network: Network, error: NetworkError) -> Report:
    """The report on a network that gave no graph."""
    return Report(network.path, error.diagnostics, source=network.source)


def _disagreement(network: Network, space: SizeSpace) -> Diagnostic | None:
    from convspec.analysis.samples import witness_sizes

    return network.disagreement(*witness_sizes(space, is_complete=not network.graph.unchecked))


def _overruled(network: Network, found: Diagnostic) -> Report:
    """If the framework's own model does not do as the graph says, nothing that the graph says can stand."""
    is_error = found.severity == "error"
    claims = tuple(Claim(name, claim.members, "undecided") for name, claim in network.graph.claims.items())
    unchecked = () if is_error else ("the real model does not do as convspec worked out",)
    found = found._replace(severity="error") if claims else found
    return Report(network.path, (found,), network, network.source, unchecked=unchecked, claims=claims)


def _checked(network: Network, *, with_lint: bool) -> tuple[Report, SizeSpace | None]:
    try:
        graph = network.graph
    except NetworkError as error:
        return failed(network, error), None
    space = SizeSpace(graph)
    if with_lint and not network.mode.strict_merges and (merges := needed_accidents(space)):
        # A residual with its padding forgotten runs at the one size that shrinks to 1, which nobody means.
        return _checked(network.changed(mode=network.mode._replace(strict_merges=merges)), with_lint=True)
    differs = _disagreement(network, space) if network.has_witness and not network.mode.strict_merges else None
    if differs and differs.rule != STATEFUL:
        return _overruled(network, differs), None
    verdict = decide(network, space)
    budget = Budget()
    found = explain(network, space, verdict, budget)
    diagnostics = [*found, *graph.findings]
    unchecked = list(dict.fromkeys(graph.unchecked))
    if differs:
        diagnostics.append(differs._replace(severity="error") if graph.claims else differs)
        unchecked.append("only a first call was checked, and calls change it")
    if any(each.rule == "undecided" for each in found):
        unchecked.append("a condition on its sizes is undecided")
    if graph.unknowns:
        unchecked.append(f"it has open unknowns ({quoted(graph.unknowns)}): run `convspec solve`")
    elif with_lint:
        from convspec.rules.running import findings

        diagnostics += findings(network, space, budget)
    # The claim is that the whole network works.
    refuted = has_errors(each for each in found if each.rule != "undecided")
    result: Literal["proved", "refuted", "undecided"] = "refuted" if refuted else "undecided" if unchecked else "proved"
    claims = tuple(Claim(name, claim.members, result) for name, claim in graph.claims.items())
    diagnostics = without_echoes(diagnostics) if network.is_code else diagnostics
    wording = Wording([graph, *(failure.network.graph for failure in verdict.failures)])
    report = Report(network.path, in_order([*map(wording, diagnostics)]), network, network.source)
    return report._replace(unchecked=tuple(map(wording.text, unchecked)), claims=claims), space
