"""The default output of `analyze`: a line for each minute and marker."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from eccrine.output.text import describe_evoked, escape_unprintable
from eccrine.stream import Eda, Evoked, Heart, Message, Scr, State


def print_summary(recordings: Iterable[tuple[str, Iterable[Message]]]) -> None:
    """Print the lines of each person in each (recording name, messages) pair."""
    lines: dict[tuple[str, str, int], list[str]] = {}
    for recording, messages in recordings:
        groups: defaultdict[tuple[str, str, int], list[Message]] = defaultdict(list)
        for message in messages:
            if isinstance(message, State | Eda | Scr | Heart | Evoked):
                groups[message.wearer, recording, message.person].append(message)
        lines |= {key: list(_format_summary(group)) for key, group in groups.items()}
    person_counts = Counter((wearer, recording) for wearer, recording, _ in lines)
    recording_counts = Counter(wearer for wearer, _ in person_counts)
    for (wearer, recording, person), person_lines in lines.items():
        qualifiers = [recording] * (recording_counts[wearer] > 1)
        qualifiers += [f"person {person}"] * (person_counts[wearer, recording] > 1)
        title = f"{wearer} ({', '.join(qualifiers)})" if qualifiers else wearer
        for line in person_lines:
            print(escape_unprintable(f"{title}  {line}"))


def _format_summary(messages: list[Message]) -> Iterator[str]:
    states: defaultdict[tuple[str, int], list[State]] = defaultdict(list)
    others: defaultdict[int, list[Message]] = defaultdict(list)
    for message in messages:
        minute = int(-(-message.elapsed_s // 60))
        if isinstance(message, State):
            states[message.model, minute].append(message)
        else:
            others[minute].append(message)
    for (model, minute), minute_states in sorted(states.items()):
        yield f"{model}  minute {minute:3}  {_format_mean_state(minute_states)}"
    for minute, minute_messages in sorted(others.items()):
        if text := "  ".join(_format_measurements(minute_messages)):
            yield f"signals  minute {minute:3}  {text}"
    yield from (describe_evoked(x) for x in messages if isinstance(x, Evoked))


def _format_mean_state(states: list[State]) -> str:
    estimates = [state.probabilities for state in states if state.probabilities]
    if not estimates:
        return f"{states[-1].status}: {states[-1].reason}"
    estimates = [
        p for p in estimates if p.keys() == estimates[-1].keys()
    ]  # a swap may change the labels
    means = (f"{label} {fmean(p[label] for p in estimates):.2f}" for label in estimates[0])
    coverage = f"  ({len(estimates)} of {len(states)} hops)" if len(estimates) < len(states) else ""
    return "  ".join(means) + coverage


def _format_measurements(messages: list[Message]) -> Iterator[str]:
    if levels := [x.tonic for x in messages if isinstance(x, Eda)]:
        yield f"tonic {fmean(levels):.2f} µS  responses {sum(isinstance(x, Scr) for x in messages)}"
    heart_messages = [x for x in messages if isinstance(x, Heart)]
    if rates := [x.bpm for x in heart_messages if x.bpm is not None]:
        yield f"{fmean(rates):.0f} bpm"
    elif heart_messages:
        yield f"no heart rate: {heart_messages[-1].reason}"
