from hypothesis import given, settings
from hypothesis import strategies as st

from eccrine.devices.channel_mapping import SignalSource
from eccrine.devices.lsl.stream_info import StreamDescription
from eccrine.stream.daemon.wearer_names import WearerNameResolver


def make_source(uid, host="here", wearer="gsr", kind="eda", kinds=(), **more):
    stream = StreamDescription("gsr", host=host, uid=uid)
    return SignalSource(
        stream, wearer, kind, bundle=f"{uid}/{wearer}", bundle_kinds=frozenset(kinds), **more
    )


def add_and_remove_source(resolver, source):
    name = resolver.add_source(source)
    resolver.remove_source(source)
    return name


def test_reconnected_stream_keeps_its_name():
    resolver, returning = WearerNameResolver(), make_source("b")
    add_and_remove_source(resolver, make_source("a"))
    assert (resolver.add_source(returning), resolver.get_warning(returning)) == ("gsr", None)


def test_reconnected_anonymous_device_gets_warning():
    resolver, returning = WearerNameResolver(), make_source("b", is_anonymous=True)
    add_and_remove_source(resolver, make_source("a", is_anonymous=True))
    assert resolver.add_source(returning) == "gsr"
    assert "another person" in resolver.get_warning(returning)


def test_contested_name_returns_only_to_same_outlet():
    resolver, duplicates = WearerNameResolver(), [make_source("a"), make_source("b")]
    assert [resolver.add_source(duplicate) for duplicate in duplicates] == ["gsr", "gsr-2"]
    for duplicate in duplicates:
        assert "ambiguous" in resolver.get_warning(duplicate)
        resolver.remove_source(duplicate)
    assert [resolver.add_source(make_source(uid)) for uid in "cba"] == ["gsr-3", "gsr-2", "gsr"]


def test_replaced_outlet_that_reconnects_gets_new_name():
    resolver = WearerNameResolver()
    assert [add_and_remove_source(resolver, make_source(uid)) for uid in "aba"] == [
        "gsr",
        "gsr",
        "gsr-2",
    ]


def test_same_name_from_another_host_gets_new_name():
    resolver = WearerNameResolver()
    add_and_remove_source(resolver, make_source("a"))
    assert resolver.add_source(make_source("b", host="there")) == "gsr-2"


def test_generated_name_cannot_be_claimed():
    resolver = WearerNameResolver()
    resolver.add_source(make_source("a"))
    add_and_remove_source(resolver, make_source("b"))
    assert resolver.add_source(make_source("c", wearer="gsr-2")) == "gsr-2-2"


def test_signals_are_grouped_only_when_unambiguous():
    def is_grouped(first, second):
        resolver = WearerNameResolver()
        return resolver.add_source(make_source("a", **first)) == resolver.add_source(
            make_source("b", kind="ecg", **second)
        )

    assert is_grouped({}, {})
    assert is_grouped({"is_named": True}, {"is_named": True, "host": "there"})
    assert not is_grouped({"is_named": True}, {"host": "there"})
    assert not is_grouped({"is_anonymous": True}, {"is_anonymous": True})


def test_signal_reconnects_while_another_is_connected():
    resolver = WearerNameResolver()
    resolver.add_source(make_source("a", is_named=True))
    for uid in "bc":
        assert (
            add_and_remove_source(resolver, make_source(uid, "there", kind="ecg", is_named=True))
            == "gsr"
        )


def test_replays_with_one_name_keep_signals_and_markers_separate():
    resolver = WearerNameResolver()
    order = [("a", "eda"), ("b", "ecg"), ("b", "eda"), ("a", "ecg")]
    names = [
        resolver.add_source(make_source(uid, kind=kind, kinds=["eda", "ecg"]))
        for uid, kind in order
    ]
    assert names == ["gsr", "gsr-2", "gsr-2", "gsr"]
    assert resolver.resolve_names(["gsr"], "b") == ["gsr-2"]
    assert resolver.resolve_names(["gsr"], "") == ["gsr"]


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from(["eda", "ecg"])), max_size=30))
def test_concurrent_identical_streams_never_share_a_name(toggles):
    resolver, present, conflicts, names = WearerNameResolver(), {}, set(), {}
    for uid, kind in toggles:
        if (uid, kind) in present:
            resolver.remove_source(present.pop((uid, kind)))
            continue
        conflicts |= {frozenset((uid, other)) for other, _ in present if other != uid}
        present[uid, kind] = make_source(uid, kind=kind, kinds=["eda", "ecg"])
        names[uid] = resolver.add_source(present[uid, kind])
        for other in names.keys() - {uid}:
            if frozenset((uid, other)) in conflicts:
                assert names[uid] != names[other]
