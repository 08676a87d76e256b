"""Lets engines take turns, so that a change in the machine's load hits all alike."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from .machine import machine, others_cpu_seconds
from .processes import Failure
from .report import figure
from .session import Session, progress

Speeds = dict[str, float]  # by test; more is better
Rounds = dict[str, list[float]]  # by test, the speed in each round


@dataclass(frozen=True)
class Contender:
    label: str
    # Takes all its tests at once, to load the model once. It leaves out those that it cannot run.
    measure: Callable[[list[str]], Speeds]


def one_by_one(label: str, measure: Callable[[str], float]) -> Contender:
    return Contender(label, lambda tests: {test: measure(test) for test in tests})


def timed(session: Session, stage: str, contender: Contender, tests: list[str]) -> Speeds:
    start, others = time.monotonic(), others_cpu_seconds()
    speeds = contender.measure(tests)
    seconds, others = time.monotonic() - start, others_cpu_seconds() - others
    figures = ", ".join(f"{test} {figure([speed])}" for test, speed in speeds.items())
    line = f"{stage}: {contender.label}: {figures}"
    spare_cpus = max(0, (os.cpu_count() or 0) - session.threads)
    if others > 0.1 + (spare_cpus + 0.1) * seconds:
        line += f"; other programs used {others / seconds:.1f} CPUs"
        session.report.disturbed.append(line)
    progress(line)
    return speeds


def take_turns(
    session: Session, model: str, entries: dict[Contender, list[str]]
) -> dict[Contender, Rounds]:
    results: dict[Contender, Rounds] = {contender: {} for contender in entries}
    order = list(entries)
    for number in range(session.rounds):
        for contender in order:
            speeds = timed(session, f"{model}, round {number + 1}", contender, entries[contender])
            for test, speed in speeds.items():
                results[contender].setdefault(test, []).append(speed)
        order.append(order.pop(0))
    return results


def fastest_peers(
    session: Session, model: str, tests: list[str], peers: list[Contender]
) -> dict[str, str]:
    """The label of each test's fastest peer. Each peer has one trial, which is remembered."""

    def key(peer: Contender, test: str) -> str:
        return f"{machine()}, -t {session.threads}, {model}, {test}, {peer.label}"

    known = session.recall()
    for peer in peers:
        if untried := [test for test in tests if key(peer, test) not in known]:
            try:
                speeds = timed(session, f"{model}, trial", peer, untried)
                session.remember({key(peer, test): speeds.get(test, 0) for test in untried})
            except Failure as failure:
                session.missing(f"{peer.label} on {model}: {failure}")
    known = session.recall()
    fastest = {}
    for test in tests:
        trials = [(known.get(key(peer, test), 0), peer.label) for peer in peers]
        speed, label = max(trials, default=(0, ""))
        if speed:
            fastest[test] = label
    return fastest


def race(
    session: Session,
    model: str,
    tests: list[str],
    ours: Contender,
    peers: list[Contender],
    *,
    fastest: dict[str, str] | None = None,
    show: Callable[[list[float]], str] = figure,
) -> None:
    """Prints a row for each test, in which Puna takes turns with that test's fastest peer."""
    if fastest is None:
        fastest = fastest_peers(session, model, tests, peers)
    entries = {peer: [test for test in tests if fastest.get(test) == peer.label] for peer in peers}
    entries = {ours: tests} | {peer: own for peer, own in entries.items() if own}
    results = {each.label: own for each, own in take_turns(session, model, entries).items()}
    for test in tests:
        speeds = results[ours.label][test]
        row = {"model": model, "test": test, "Puna": show(speeds)}
        if label := fastest.get(test):
            theirs = results[label][test]
            ratio = session.report.ratio(f"{model}, {test}", label, speeds, theirs)
            session.report.row(row | {"peer": show(theirs), "which": label, "ratio": ratio})
        else:
            session.report.row(row | {"peer": "", "which": "none", "ratio": ""})


def compare_with_first(
    session: Session, model: str, tests: list[str], contenders: list[Contender], unit: str
) -> None:
    """Prints each of Puna's own ways of running a test as a ratio to the first way."""
    if not (tests := session.wanted(model, tests)):
        return
    results = take_turns(session, model, dict.fromkeys(contenders, tests))
    first, *others = contenders
    for test in tests:
        base = results[first][test]
        for other in others:
            own = results[other][test]
            ratio = session.report.ratio(f"{model}, {test}, {other.label}", first.label, own, base)
            row = {"model": model, "test": test, "how": other.label, unit: figure(own)}
            session.report.row(row | {first.label: figure(base), "ratio": ratio})
