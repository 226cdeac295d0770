"""A wearer's calibration in a session: when it applies, and to whom."""

import numpy as np
import pytest

from eccrine import calibrate_model
from eccrine.devices.simulator import Stage, simulate
from eccrine.models.artifact import load_model
from eccrine.stream.events import (
    BaselineReset,
    CalibrationCleared,
    CalibrationLoaded,
    CalibrationRequested,
    Chunk,
    Connected,
    ModelSwapped,
    WearerRemoved,
)
from eccrine.stream.session import Session
from tests.helpers.support import write_csv

EDA = simulate([Stage("rest", 220), Stage("stress", 120), Stage("rest", 140)], rate_hz=4)


def create_chunk(start_s, end_s, wearer="ann", shift_s=0):
    span = slice(4 * start_s, 4 * end_s)
    return Chunk(wearer, "eda", EDA.times_s[span] + shift_s, EDA.values[span])


def apply_events(session, *events):
    return [output for event in events for output in session.apply(event)]


def start_wearer(end_s, wearer="ann"):
    return Connected(wearer, "eda", 4.0), create_chunk(0, end_s, wearer)


def list_statuses(messages):
    return list(dict.fromkeys(x.status for x in messages if x.kind == "calibration"))


def list_personalized(messages, wearer="ann"):
    states = [x for x in messages if x.kind == "state" and x.wearer == wearer and x.probabilities]
    return list(dict.fromkeys(state.is_personalized for state in states))


@pytest.fixture(scope="module")
def personal_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("calibration")
    write_csv(directory / "ann.csv", EDA)
    rows = "subject,file,start_s,end_s,label\nann,ann.csv,100,220,Rest\nann,ann.csv,220,340,stress"
    (directory / "manifest.csv").write_text(rows)
    return calibrate_model("stress", directory / "manifest.csv")


def test_live_calibration_equals_calibration_from_file(personal_model):
    session = Session([load_model("stress")], phi=False)
    messages = apply_events(
        session,
        *start_wearer(100),
        CalibrationRequested("ann", "rest", 120.0),
        create_chunk(100, 220),
        CalibrationRequested("ann", "stress", 120.0),
        create_chunk(220, 345),
    )
    assert list_statuses(messages) == ["collecting", "incomplete", "applied"]
    assert list_personalized(messages) == [False, True]
    (live_model,) = session.list_personal_models("ann")
    np.testing.assert_allclose(
        live_model.header.calibration.weights, personal_model.header.calibration.weights, atol=1e-9
    )


def test_swapped_live_labels_change_no_estimate():
    messages = apply_events(
        Session([load_model("stress")], phi=False),
        *start_wearer(100),
        CalibrationRequested("ann", "stress", 600.0),
        create_chunk(100, 220),
        CalibrationRequested("ann", "rest", 120.0),
        create_chunk(220, 345),
    )
    assert list_statuses(messages)[-1] == "refused" and list_personalized(messages) == [False]


@pytest.mark.parametrize("cause", ["handover", "timeout", "dismissal", "swap", "reset"])
def test_calibration_ends_with_person_or_model(personal_model, cause):
    session = Session([personal_model], phi=False)
    assert list_personalized(apply_events(session, *start_wearer(130))) == [True]
    events = {
        "handover": [BaselineReset("ann")],
        "timeout": [],
        "dismissal": [WearerRemoved("ann", "dismissed"), Connected("ann", "eda", 4.0)],
        "swap": [ModelSwapped("stress", load_model("stress"))],
        "reset": [CalibrationCleared("ann")],
    }[cause]
    apply_events(session, *events)
    messages = apply_events(session, create_chunk(130, 260, shift_s=1000 * (cause == "timeout")))
    assert list_personalized(messages) == [False] and not session.list_personal_models("ann")


@pytest.mark.parametrize(("wearers", "expected"), [(["bob", "ann"], ["ann"]), (["bob", "cy"], [])])
def test_personal_model_goes_by_name_among_several_wearers(personal_model, wearers, expected):
    connections, chunks = zip(*(start_wearer(125, wearer) for wearer in wearers), strict=True)
    messages = apply_events(Session([personal_model], phi=False), *connections, *chunks)
    assert [x for x in wearers if True in list_personalized(messages, x)] == expected


def test_calibration_of_other_model_is_not_loaded(personal_model):
    session = Session([load_model("workload")], phi=False)
    apply_events(session, Connected("ann", "eda", 4.0), CalibrationLoaded("ann", personal_model))
    assert not session.list_personal_models("ann")
