"""Calibrate a model to one person from a manifest. `eccrine calibrate` calls this."""

import os
from collections.abc import Iterator
from pathlib import Path

from eccrine.core.errors import InputError
from eccrine.core.labels import normalize_label
from eccrine.models.aivae import VaeModel
from eccrine.models.artifact import AnyModel, load_model
from eccrine.models.base import ModelInput
from eccrine.models.calibration.calibrator import Calibrator
from eccrine.models.calibration.classifiers import remove_calibration
from eccrine.models.feature_config import FeatureConfig
from eccrine.stream.calibration import LabelledSpan, describe_labels, find_labelled_outputs
from eccrine.stream.offline import RecordingPlayer
from eccrine.training.dataset import read_validated_recording
from eccrine.training.manifest import Manifest, ManifestRow, read_manifest


def calibrate_model(
    model: AnyModel | str | os.PathLike[str],
    manifest: str | os.PathLike[str],
    *,
    subject: str | None = None,
) -> AnyModel:
    """Adapt a model's weights to one person, shrunk towards the population's.

    Parameters
    ----------
    model : GpModel, VaeModel, path or str
        A model, an artifact file, or the name of a shipped model. An earlier calibration is
        replaced.
    manifest : path
        A CSV file with the columns subject, file, start_s, end_s and label. Each of the model's
        labels needs a span that is 30 s longer than the model's window.
    subject : str, optional
        The subject whose rows are used. It is required if the manifest has several.

    Returns
    -------
    GpModel or VaeModel
        The personalized model, under the same name. `save_model` writes it to a file.

    Raises
    ------
    InputError
        If a file cannot be used, or if the labels are too few or contradict the model.
    """
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    parsed_manifest = _select_subject(read_manifest(Path(manifest)), subject)
    calibrator = Calibrator(remove_calibration(model), parsed_manifest.rows[0].subject)
    spans = {row.line: _list_spans(model, parsed_manifest, row) for row in parsed_manifest.rows}
    config = model.header.feature_config
    for row, model_input in iter_labelled_inputs(parsed_manifest, config):
        for span in spans[row.line]:
            calibrator.add_window(model_input, span.output_index, span.label, config.hop_s)
    for index in sorted({span.output_index for row_spans in spans.values() for span in row_spans}):
        try:
            personal_model = calibrator.update_weights(index)
        except InputError as error:
            raise InputError(f"{parsed_manifest.path}: {error}") from error
    return personal_model


def iter_labelled_inputs(
    manifest: Manifest, feature_config: FeatureConfig
) -> Iterator[tuple[ManifestRow, ModelInput]]:
    """Play one subject's recordings, and yield each hop whose window is wholly inside a row."""
    player, (sources,) = RecordingPlayer(feature_config), manifest.group_by_subject().values()
    for index, rows in enumerate(sources.values(), 1):
        recording = read_validated_recording(manifest, rows, feature_config)
        model_inputs, start_s = player.play(recording), player.start_s
        spans = [LabelledSpan(0, "", start_s + row.start_s, start_s + row.end_s) for row in rows]
        end_s = max(span.end_s for span in spans) + feature_config.hop_s
        for model_input in model_inputs:
            # An earlier recording is played to its end, since the baseline continues from there.
            if index == len(sources) and model_input.elapsed_s > end_s:
                return
            for row, span in zip(rows, spans, strict=True):
                if span.contains_window(model_input):
                    yield row, model_input


def _select_subject(manifest: Manifest, subject: str | None) -> Manifest:
    names = list(manifest.group_by_subject())
    selected = [x for x in names if subject is None or x.casefold() == subject.casefold()]
    if len(selected) != 1:
        available = ", ".join(names[:20]) + ", ..." * (len(names) > 20) or "none"
        raise InputError(
            f"a calibration is for one person; choose with `subject` among those of "
            f"{manifest.path} ({available})"
        )
    rows = [row for row in manifest.rows if row.subject in selected]
    return Manifest(manifest.path, manifest.targets, manifest.attributes, rows)


def _list_spans(model: AnyModel, manifest: Manifest, row: ManifestRow) -> list[LabelledSpan]:
    """Match each label column to the output of that name, or else to the only possible one."""
    spans = []
    for target, label in zip(manifest.targets, row.labels, strict=True):
        outputs = find_labelled_outputs(model, label)
        if isinstance(model, VaeModel) and len(targets := model.header.targets) > 1:
            key = normalize_label(target)
            outputs = [x for x in outputs if normalize_label(targets[x[0]].name) == key]
        elif len(manifest.targets) > 1:
            raise InputError(f"{manifest.path} has several label columns, and the model one target")
        if label and not outputs:
            error_message = f"the model has no {target} {label!r} ({describe_labels([model])})"
            raise manifest.create_error(row, error_message)
        spans += [LabelledSpan(*output, row.start_s, row.end_s) for output in outputs]
    return spans
