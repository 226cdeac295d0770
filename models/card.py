"""The model card: a model's data, scores and limits."""

import msgspec


class OtherLabelScore(msgspec.Struct, kw_only=True):
    """How the model classifies spans whose label it was not trained on."""

    windows: int
    coverage: float
    predicted: dict[str, float]  # by the model's label, as a fraction of all those windows


class FallbackScore(msgspec.Struct, kw_only=True):
    """Results on the same windows with the optional signals removed."""

    coverage: float
    balanced_accuracy: float
    auc: float
    calibration_error: float


class Score(msgspec.Struct, kw_only=True):
    """Results on one manifest. A field that the manifest cannot measure is None."""

    data: str
    target: str | None = None  # its name, unless the manifest has a plain label column
    model: str
    method: str
    subjects: int
    windows: int  # including those that the pipeline or the model withheld
    coverage: float
    balanced_accuracy: float
    accuracy: float
    sensitivity: float  # for the second of two labels; with more, the mean over labels
    specificity: float
    auc: float
    calibration_error: float  # with the labels weighted to be equally likely
    recall: dict[str, float]
    intervals: dict[str, tuple[float, float]]  # 95%, by resampling subjects
    clock_control: float | None  # the balanced accuracy of elapsed time alone
    transition_accuracy: float | None = None  # balanced, from 15 to 60 s after a change of label
    opening_false_alarms: float | None = None  # the error rate in a subject's first row, at rest
    other_labels: dict[str, OtherLabelScore] = {}
    without_optional_signals: FallbackScore | None = None


class Card(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """`data` and `scores` come from training, and the rest from the `card` file."""

    description: str = ""
    credit: list[str] = []
    limits: list[str] = []
    data: list[str] = []
    scores: list[Score] = []
