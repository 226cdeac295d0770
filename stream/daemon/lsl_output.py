"""Publish each wearer's values as LSL streams. docs/study.md lists their channels."""

import math
from collections import defaultdict
from collections.abc import Sequence

import pylsl

from eccrine.models.phgp.model import GpModel
from eccrine.stream.daemon.outputs import OutputMessage, build_output_name
from eccrine.stream.daemon.session_pool import SessionPool
from eccrine.stream.messages import Arousal, Heart, Phi, Scr, State

_NOW = 0.0  # as a timestamp, LSL replaces it with the current time
# The channels of the streams that need no model, by LSL type.
_CHANNELS = {
    "Arousal": ["index", "eda", "phasic"],
    "SCR": ["amplitude"],
    "Heart": ["bpm", "rmssd_ms", "quality"],
    "Beats": ["interval_s", "is_normal"],
}


class LslOutput:
    """Opens each outlet before its first value is due, so that a recorder can select it."""

    def __init__(self, pool: SessionPool) -> None:
        self._pool, self._session = pool, pool.session
        # By wearer, and then by (LSL type, model name): the channel labels and the outlet.
        self._outlets: defaultdict[str, dict[tuple[str, str], tuple[list[str], pylsl.StreamOutlet]]]
        self._outlets = defaultdict(dict)

    def send(self, message: OutputMessage) -> None:
        """Push the samples of `message`. A null value becomes NaN."""
        wearer, t = message.wearer, message.t
        match message:
            case State():
                self._send_state(message)
            case Phi():
                labels = _build_phi_labels(len(message.phi), [*message.feature_phi])
                outlet = self._get_outlet(wearer, "Phi", message.model, labels)
                outlet.push_sample([*message.phi, *message.feature_phi.values()], t)
            case Arousal():
                self._push_values(
                    wearer, "Arousal", [message.index, message.eda, message.phasic], t
                )
                self._get_outlet(wearer, "SCR")
            case Scr():
                onset_t = self._get_origin(message) + message.onset_s
                self._push_values(wearer, "SCR", [message.amplitude], onset_t)
            case Heart():
                values = [message.bpm, message.rmssd_ms, message.quality]
                self._push_values(wearer, "Heart", values, t)
                self._get_outlet(wearer, "Beats")
                origin_s = self._get_origin(message)
                beats = zip(message.beats_s, message.intervals_s, message.is_normal, strict=True)
                for beat_s, interval_s, is_normal in beats:
                    self._push_values(wearer, "Beats", [interval_s, is_normal], origin_s + beat_s)

    def remove_wearer(self, wearer: str) -> None:
        """Close the outlets of `wearer`."""
        self._outlets.pop(wearer, None)

    def _get_origin(self, message: OutputMessage) -> float:
        """Return the LSL time at which the wearer's `elapsed_s` is 0."""
        pipeline = self._pool.get_pipeline(message.wearer)
        origin_s = pipeline.timeline.origin_s if pipeline else None
        return message.t - message.elapsed_s if origin_s is None else origin_s

    def _send_state(self, state: State) -> None:
        if state.probabilities:
            labels = [*state.probabilities, "uncertainty"]
            outlet = self._get_outlet(state.wearer, "State", state.model, labels)
            outlet.push_sample([*state.probabilities.values(), state.uncertainty], state.t)
            return
        outlets, key = self._outlets[state.wearer], ("State", state.model)
        if key not in outlets:
            self._open_model_outlets(state.wearer, state.model)
        if key in outlets:
            labels, outlet = outlets[key]
            # The `t` of a stale state is that of the last sample, or 0 if there was none.
            outlet.push_sample(
                [math.nan] * len(labels), _NOW if state.status == "stale" else state.t
            )

    def _open_model_outlets(self, wearer: str, output_name: str) -> None:
        for model in self._session.models:
            for output in (output for output in model.outputs if output.name == output_name):
                self._get_outlet(wearer, "State", output_name, [*output.labels, "uncertainty"])
                if isinstance(model, GpModel) and self._session.phi:
                    feature_names = model.header.feature_config.feature_names
                    labels = _build_phi_labels(model.header.patches, feature_names)
                    self._get_outlet(wearer, "Phi", output_name, labels)

    def _push_values(
        self, wearer: str, stream_type: str, values: Sequence[float | None], timestamp_s: float
    ) -> None:
        sample = [math.nan if value is None else value for value in values]
        self._get_outlet(wearer, stream_type).push_sample(sample, timestamp_s)

    def _get_outlet(
        self, wearer: str, stream_type: str, model_name: str = "", labels: list[str] | None = None
    ) -> pylsl.StreamOutlet:
        """Return the outlet, which is created if it is new or its `labels` have changed."""
        outlets, key = self._outlets[wearer], (stream_type, model_name)
        labels = _CHANNELS[stream_type] if labels is None else labels
        if key not in outlets or outlets[key][0] != labels:
            name = build_output_name(*filter(None, (wearer, model_name, stream_type.lower())))
            info = pylsl.StreamInfo(name, stream_type, len(labels), 0, pylsl.cf_float32, name)
            info.set_channel_labels(labels)
            description = info.desc().append_child("eccrine_output")
            description.append_child_value("wearer", wearer)
            description.append_child_value("model", model_name)
            outlets[key] = labels, pylsl.StreamOutlet(info)
        return outlets[key][1]


def _build_phi_labels(patch_count: int, feature_names: Sequence[str]) -> list[str]:
    return [*(f"patch_{number}" for number in range(1, patch_count + 1)), *feature_names]
